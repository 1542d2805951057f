"""Score files in this process if they are few, and on Ray otherwise."""

import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.progress import Progress, no_progress
from rnfl_ray.engine.scoring.workers import MeasureAndStore, Predict, Prepare, Unpack, plan_blocks
from rnfl_ray.methods.model import Model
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
    models = [steps.models[name] for name in steps.names]
    done = 0
    progress("Scoring", done, len(tasks))
    if len(tasks) <= _HANDFUL and not address and not _caller_has_ray():
        blocks = _score_here(list(tasks), models, options, writer)
    else:
        from rnfl_ray.engine.scoring.pipeline import score_on_ray  # Ray takes seconds to load.

        blocks = score_on_ray(list(tasks), models, options, writer, address, log)
    with closing(blocks):
        for numbers in blocks:
            done += len(numbers)
            progress("Scoring", done, len(tasks))
    return ()


def _score_here(
    tasks: list[Task], models: list[Model], options: Stated, writer: PartWriter
) -> Generator[list[int], None, None]:
    """As `score_on_ray`, with the same workers one after another."""
    with closing(Prepare(models, options)) as prepare, ThreadPoolExecutor(1) as thread:
        loading = thread.submit(Predict, models)  # Importing torch takes as long as decoding.
        unpack, finish = Unpack(_FILES_PER_PART), MeasureAndStore(models, writer)
        blocks = (block for plan in plan_blocks(tasks, _FILES_PER_PART) for block in unpack(plan))
        for work in list(map(prepare, blocks)):
            yield finish(loading.result()(work))


def _caller_has_ray() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()
