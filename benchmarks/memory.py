"""The memory of `rnfl score` on a small and a large cohort."""

import argparse
import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from benchmarks.runs import distinct_cohort, score_command, simulated_scans
from benchmarks.targets import report

DISTINCT_SCANS = 200


def memory_gb(root: psutil.Process) -> float:
    """Proportional set size, so that shared libraries and the object store count once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total / 1e9


def peak_gb(folder: Path, *options: str) -> float:
    out = folder.with_suffix(".out")
    started, peak = time.perf_counter(), 0.0
    run = psutil.Popen([*score_command(folder, out), *options], stdout=subprocess.DEVNULL)
    while run.poll() is None:
        peak = max(peak, memory_gb(run))
        with contextlib.suppress(psutil.TimeoutExpired):
            run.wait(0.5)
    seconds = time.perf_counter() - started

    status = pq.read_table(out / "results.parquet")["status"].to_pylist()
    measured = status.count("ok") + status.count("review")
    print(f"{measured} of {len(status)} scans: {seconds:.0f} s, {peak:.2f} GB")
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=20_000, help="the small run has a tenth")
    parser.add_argument("--model", default="boundary-net")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        scans = simulated_scans(work, DISTINCT_SCANS)

        small_gb, large_gb = (
            peak_gb(distinct_cohort(scans, work / str(count), count), "--model", arguments.model)
            for count in (arguments.scans // 10, arguments.scans)
        )

    report(
        [
            ("peak memory, GB", large_gb, "at most", 2),
            ("memory at ten times the scans, ratio", large_gb / small_gb, "at most", 1.15),
        ]
    )


if __name__ == "__main__":
    main()
