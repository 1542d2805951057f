"""What the engine costs: its share of a run's CPU time."""

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import cv2
import psutil

from benchmarks.runs import OPTIONS, distinct_cohort, score_command, simulated_scans
from benchmarks.targets import report
from rnfl_ray.core.geometry import Stated
from rnfl_ray.engine.decoding import Decoder
from rnfl_ray.engine.models import resolve_models
from rnfl_ray.engine.scoring.workers import prepare_files
from rnfl_ray.engine.streaming import block_size
from rnfl_ray.results.tasks import Task
from rnfl_ray.sources.inputs import list_inputs
from rnfl_ray.steps.chain import Steps
from rnfl_ray.steps.predictor import Predictor
from tests.faults import VICTIMS, family, parts_in, wait_until


def cpu_seconds(root: psutil.Process) -> Counter[str]:
    """Of a process and all below it, by role."""
    used: Counter[str] = Counter()
    for process in family(root):
        with suppress(psutil.Error):
            line = " ".join(process.cmdline())
            role = next((role for role, sign in VICTIMS.items() if sign in line), "Ray itself")
            used[role] += sum(process.cpu_times()[:2])
    return used


def useful_ms(scans: list[Path]) -> tuple[float, float]:
    """CPU time for a scan in one plain process, and what handing it to a child process adds."""
    cv2.setNumThreads(1)
    steps, stated = Steps(resolve_models(())), (Stated(), Stated.parse(**OPTIONS))
    predictor = Predictor(steps.models.values())
    whole = float("inf")
    for _ in range(4):  # The quickest counts: a slow round would flatter the engine.
        started = time.process_time()
        images = [image for scan in scans for image in steps.prepare(scan.read_bytes(), *stated)]
        predictions = predictor.predict([image.inputs for image in images])
        for image, found in zip(images, predictions, strict=True):
            steps.results(image.record, found)
        whole = min(whole, time.process_time() - started)

    stored = [image.file for image in list_inputs(scans)]
    files = [(Task(number, file, Stated(), ()), None) for number, file in enumerate(stored)]
    with closing(Decoder(steps)) as decoder:
        for _ in range(2):
            started = time.process_time()
            list(prepare_files(files, decoder, stated[1]))
            # The child copies and pickles as much as its parent does.
            handover = 2 * (time.process_time() - started)
    return 1000 * whole / len(scans), 1000 * handover / len(scans)


def total_ms(cohort: Path, out: Path, count: int) -> float:
    """CPU time of all the command's processes for a scan, over the middle half of the run."""
    run = psutil.Popen(score_command(cohort, out), stdout=subprocess.DEVNULL)
    marks, block = [], block_size(count, len(os.sched_getaffinity(0)))
    for parts in (count // block // 8, count // block * 5 // 8):
        wait_until(lambda parts=parts: parts_in(out) >= parts, 3600)
        marks.append((parts_in(out) * block, cpu_seconds(run)))
    assert run.wait() == 0
    (first, before), (last, after) = marks
    for name, seconds in (after - before).most_common():
        print(f"{1000 * seconds / (last - first):6.2f} ms  {name}")
    return 1000 * (after - before).total() / (last - first)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=8000)
    count = parser.parse_args().scans
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        scans = simulated_scans(work, 128)
        useful, handover = useful_ms(scans)
        total = total_ms(distinct_cohort(scans, work / "cohort", count), work / "out", count)
    print(f"CPU for a scan: {useful:.1f} ms in a plain process, {total:.1f} ms in the command")
    report(
        [
            ("share of CPU time that is useful work", useful / total, "at least", 0.85),
            ("the decoder's isolation, share of it", handover / useful, "at most", 0.05),
        ]
    )


if __name__ == "__main__":
    main()
