"""Score files in this process if they are few, and on Ray otherwise."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.progress import Progress, no_progress
from rnfl_ray.engine.children import end_spare_child
from rnfl_ray.engine.decoding import Decoder
from rnfl_ray.engine.in_process import local_predictor
from rnfl_ray.engine.scoring.workers import measure_and_write, plan_blocks, prepare_files, unpack
from rnfl_ray.methods.runtimes import check_can_run, has_usable_gpu, unusable_gpu_note
from rnfl_ray.results.part_writer import PartWriter
from rnfl_ray.results.tasks import Task
from rnfl_ray.steps.chain import Steps

# This many files are done before Ray would have started.
_HANDFUL = 100
_FILES_PER_PART = 20


def score_files(
    tasks: Sequence[Task],
    steps: Steps,
    options: Stated,
    writer: PartWriter,
    *,
    log: str,
    address: str | None = None,
    gpus: int | None = None,
    progress: Progress = no_progress,
) -> tuple[str, ...]:
    """Give every task's results to the writer. Returns notes for the user.

    `log` is the file that gets Ray's log, if Ray is used.
    """

    def show(done: int) -> None:
        progress("Scoring", done, len(tasks))

    if gpus is not None and gpus < 0:
        raise UsageError("--gpus must be 0 or more.")
    notes: set[str | None] = set()
    if not _uses_a_cluster(address):
        _check_this_machine(steps, gpus)
        notes.add(None if gpus == 0 else unusable_gpu_note())
    show(0)
    if len(tasks) <= _HANDFUL and not (address or gpus or _caller_has_ray()):
        _score_here(tasks, steps, options, writer, gpus, show)
    else:
        end_spare_child()
        from rnfl_ray.engine.scoring.pipeline import score_on_ray  # Ray takes seconds to load.

        notes |= score_on_ray(tasks, steps, options, writer, address, gpus, log, show)
    return tuple(sorted(filter(None, notes)))


def _check_this_machine(steps: Steps, gpus: int | None) -> None:
    for model in steps.models.values():
        check_can_run(model)
    if gpus and not has_usable_gpu():
        raise UsageError(unusable_gpu_note() or "This machine has no GPU. Leave out --gpus.")


def _score_here(
    tasks: Sequence[Task],
    steps: Steps,
    options: Stated,
    writer: PartWriter,
    gpus: int | None,
    show: Callable[[int], None],
) -> None:
    with closing(Decoder(steps)) as decoder:
        # With a graph, the CPU has finished so few files before torch has even been imported.
        needs_torch = not all(model.has_graph for model in steps.models.values())
        predictor = local_predictor(steps, None if needs_torch and gpus != 0 else False)
        done = 0
        for block in plan_blocks(tasks, _FILES_PER_PART):
            for files in unpack(block, _FILES_PER_PART):
                origins, images = zip(*prepare_files(files, decoder, options), strict=True)
                records, inputs = zip(*images, strict=True)
                scored = zip(origins, records, predictor.predict(inputs), strict=True)
                done += len(measure_and_write(scored, steps, writer))
                show(done)


def _uses_a_cluster(address: str | None) -> bool:
    """Then it is the cluster's machines that need a GPU or torch, and not this one."""
    return address not in (None, "local") or _caller_has_ray()


def _caller_has_ray() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()
