"""A nightly rerun: time and the driver's memory for a large unchanged cohort and 100 new scans.

Scoring the cohort would take most of an hour, so its parts are filled with copies of real results.
"""

import argparse
import json
import multiprocessing
import tempfile
from dataclasses import replace
from pathlib import Path

import rnfl_ray
from benchmarks.runs import OPTIONS, linked_cohort, simulated_scans, timed_score
from benchmarks.targets import report
from rnfl_ray.core.geometry import Stated
from rnfl_ray.engine.models import resolve_models
from rnfl_ray.engine.scoring.score import Run
from rnfl_ray.engine.scoring.workers import Predict, Prepare, plan_blocks
from rnfl_ray.engine.streaming import block_size
from rnfl_ray.results.store import Store
from rnfl_ray.sources.inputs import list_inputs
from rnfl_ray.steps.chain import Steps

NEW_SCANS = 100


def fill_output(cohort: Path, out: Path, distinct: int) -> None:
    """Leave `out` as a whole run would, in parts of the usual size."""
    models, options, store = resolve_models(()), Stated.parse(**OPTIONS), Store(out)
    images = list_inputs([cohort])
    run, steps = Run(models, options), Steps(models)
    tasks = run.tasks(images, set())
    work = Predict(models)(Prepare(models, options)(tasks[:distinct]))
    real = [{name: steps.measure(case, name) for name in task.keys} for task, (case,) in work]
    store.check_writable()
    for block in plan_blocks(tasks, block_size(len(tasks), 2)):
        store.write_part(
            [
                replace(result, row=result.row | {"result_key": task.keys[name]})
                for task in block
                for name, result in real[task.number % distinct].items()
            ]
        )
    store.assemble(run.listing(images), set())


def rerun(scans: list[Path], work: Path, count: int) -> tuple[float, float]:
    """Seconds, and the driver's peak resident memory in GB."""
    cohort, out = linked_cohort(scans, work / "cohort", count), work / "out"
    filler = multiprocessing.get_context("spawn").Process(
        target=fill_output, args=(cohort, out, len(scans))
    )
    filler.start()
    filler.join()
    rnfl_ray.simulate(work / "night", NEW_SCANS, lines="all", seed=count)
    (work / "night/scans").rename(cohort / "new")

    timed = timed_score(cohort, out)
    seconds, peak = timed.seconds, timed.gb
    run = json.loads((out / "run.json").read_text())
    assert (run["scored"], run["reused"]) == (NEW_SCANS, count), run
    profiles = (out / "profiles.parquet").stat().st_size / 1e9
    print(f"{count} unchanged: {seconds:.1f} s, {peak:.2f} GB; {profiles:.1f} GB of profiles")
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=200_000, help="the small run has a tenth")
    count = parser.parse_args().scans
    figures = []
    for size in (count // 10, count):
        with tempfile.TemporaryDirectory() as work:
            figures.append(rerun(simulated_scans(Path(work), 64), Path(work), size))
    (small_s, small_gb), (seconds, gb) = figures
    scale = max(count / 200_000, 1)
    report(
        [
            ("seconds", seconds, "at most", 60 * scale),
            ("the driver's memory, GB", gb, "at most", 1.5 * scale),
            ("time at ten times the scans, ratio", seconds / small_s, "at most", 10),
            ("memory at ten times the scans, ratio", gb / small_gb, "at most", 10),
        ]
    )


if __name__ == "__main__":
    main()
