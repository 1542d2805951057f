"""A nightly rerun: time and memory for a large unchanged cohort and 100 new scans.

It is timed against release 0.2.0 on the same files. With `--tenfold` it is timed against itself
on ten times as many.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.earlier import unpack_earlier
from benchmarks.filled_output import fill_output, write_cohort
from benchmarks.runs import Timed, simulated_scans, timed_score
from benchmarks.targets import report

NEW_SCANS, _REAL_SCANS = 100, 64
_FILL_EARLIER = """import pathlib, sys, benchmarks.rerun as own
own.fill_output(pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]), int(sys.argv[3]))"""


def rerun(cohort: Path, out: Path, new: list[Path], count: int) -> Timed:
    (cohort / "new").mkdir()
    for scan in new:
        shutil.copy(scan, cohort / "new")
    os.sync()  # Or the run would wait for the disk to take what filling has written.
    timed = timed_score(cohort, out)
    run = json.loads((out / "run.json").read_text())
    assert (run["scored"], run["reused"]) == (NEW_SCANS, count), run
    profiles = (out / "profiles.parquet").stat().st_size / 1e9
    figures = f"{timed.seconds:.1f} s, {timed.gb:.2f} GB; {profiles:.1f} GB of profiles"
    print(f"{count} unchanged: {figures}")
    shutil.rmtree(cohort / "new")
    shutil.rmtree(out)
    return timed


def rerun_now(cohort: Path, scans: list[Path], count: int, thinning: int) -> Timed:
    out = cohort.with_name("out")
    filler = multiprocessing.get_context("spawn").Process(
        target=fill_output, args=(cohort, out, scans[:_REAL_SCANS], thinning)
    )
    filler.start()
    filler.join()
    return rerun(cohort, out, scans[_REAL_SCANS:], count)


def rerun_earlier(cohort: Path, scans: list[Path], count: int) -> Timed:
    """The earlier release fills its output with its own benchmark's code."""
    out = cohort.with_name("out")
    with chdir(unpack_earlier(cohort.with_name("earlier"))):
        subprocess.run(
            [sys.executable, "-c", _FILL_EARLIER, cohort, out, str(_REAL_SCANS)], check=True
        )
        return rerun(cohort, out, scans[_REAL_SCANS:], count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=200_000)
    parser.add_argument("--tenfold", action="store_true")
    parser.add_argument(
        "--thinning",
        type=int,
        default=1,
        help="with --tenfold, keep one in so many columns of each profile: "
        "2,000,000 whole ones need 100 GB of disk",
    )
    options = parser.parse_args()
    count, thinning = options.scans, options.thinning if options.tenfold else 1
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        scans = simulated_scans(work, _REAL_SCANS + NEW_SCANS)
        cohort = write_cohort(work / "cohort", scans[:_REAL_SCANS], count)
        now = rerun_now(cohort, scans, count, thinning)
        targets = [("seconds", now.seconds, "at most", 60), ("memory, GB", now.gb, "at most", 1.5)]
        if options.tenfold:
            cohort = write_cohort(work / "tenfold", scans[:_REAL_SCANS], 10 * count)
            large = rerun_now(cohort, scans, 10 * count, thinning)
            targets += [
                ("time at ten times the scans, ratio", large.seconds / now.seconds, "at most", 10),
                ("memory at ten times the scans, ratio", large.gb / now.gb, "at most", 10),
                ("memory at ten times the scans, GB", large.gb, "at most", 2),
            ]
        else:
            earlier = rerun_earlier(cohort, scans, count)
            targets += [
                ("time, as a share of 0.2.0's", now.seconds / earlier.seconds, "at most", 0.5),
            ]
    report(targets)


if __name__ == "__main__":
    main()
