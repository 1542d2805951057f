"""Time and memory of `rnfl report` and `rnfl compare` on a large output folder.

A few simulated scans are scored, and their rows and full-size profiles repeated.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.filled_output import fill_output, write_cohort
from benchmarks.runs import simulated_scans
from benchmarks.targets import report

_SCANS = 200


def write_large_output(folder: Path, rows: int) -> None:
    scans = simulated_scans(folder, _SCANS)
    # The worst cases lie all over the files, as they would.
    cohort = write_cohort(folder / "cohort", scans, rows, spacing=rows // _SCANS)
    fill_output(cohort, folder / "large", scans)


def measure(*arguments: object) -> tuple[float, float]:
    """The command's seconds and its peak memory in GB."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "rnfl_ray", *map(str, arguments)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    with tempfile.TemporaryDirectory() as folder:
        write_large_output(Path(folder), parser.parse_args().rows)
        large = Path(folder) / "large"
        seconds, memory = measure("report", large)
        assert (large / "report/index.html").read_text().count('class="marks"') > 0.9 * _SCANS
        megabytes = (large / "report/index.html").stat().st_size / 2**20
        compare_seconds, _ = measure("compare", large, large)
    report(
        [
            ("report, seconds", seconds, "at most", 60),
            ("report, peak GB", memory, "at most", 1.5),
            ("report, page MB", megabytes, "at most", 30),
            ("compare, seconds", compare_seconds, "at most", 30),
        ]
    )


if __name__ == "__main__":
    main()
