"""Scoring from S3 with 50 ms added to each request, against local disk, and the bytes fetched.

The server is SeaweedFS (`weed`, from conda-forge), since moto would itself fill a core.
"""

import argparse
import os
import tempfile
import zipfile
from pathlib import Path

import s3fs

from benchmarks.runs import distinct_cohort, simulated_scans, timed_score
from benchmarks.targets import report
from tests.s3 import s3_server

# Enough to start every actor that the large run has.
_FEW = 200


def seaweedfs(folder: Path, port: int) -> list[str]:
    folder.mkdir()
    return [
        *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-s3", f"-s3.port={port}", "-s3.port.grpc=18333", "-s3.port.iceberg=0"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024"),
    ]


def write_inputs(scans: list[Path], work: Path, count: int) -> None:
    """A folder and a zip of that many scans, on disk and in the bucket, named by their count."""
    cohort = distinct_cohort(scans, work / str(count), count)
    with zipfile.ZipFile(work / f"{count}.zip", "w") as archive:
        for scan in cohort.iterdir():
            archive.write(scan, scan.name)
    bucket = s3fs.S3FileSystem()
    bucket.put(str(cohort), f"bucket/{count}", recursive=True, batch_size=8)
    bucket.put(f"{cohort}.zip", f"bucket/{count}.zip")


def speeds(inputs: str, out: str, count: int) -> tuple[float, float]:
    """Scans a second over the whole command, and in steady state. `inputs` has {} for the count."""
    small, large = (timed_score(inputs.format(n), f"{out}-{n}") for n in (_FEW, count))
    whole, steady = count / large.seconds, large.steady_rate(small)
    print(f"{inputs.format(count)}: {whole:.1f} a second in all, {steady:.1f} steady", flush=True)
    return whole, steady


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=6000)
    count = parser.parse_args().scans
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        scans = simulated_scans(work, 100)
        with s3_server(lambda port: seaweedfs(work / "server", port)) as link:
            for size in (_FEW, count):
                write_inputs(scans, work, size)
            os.sync()
            link.delay_s = 0.05
            disk = speeds(f"{work}/{{}}", f"{work}/out", count)
            files = speeds("s3://bucket/{}", "s3://bucket/out", count)
            link.bytes_fetched = 0
            zipped = speeds("s3://bucket/{}.zip", f"{work}/out-zip", count)
            fetched = link.bytes_fetched / sum(file.stat().st_size for file in work.glob("*.zip"))

    report(
        [
            ("files on S3 against disk, whole command", files[0] / disk[0], "at least", 0.8),
            ("files on S3 against disk, steady", files[1] / disk[1], "at least", 0.8),
            ("a zip on S3 against disk, whole command", zipped[0] / disk[0], "at least", 0.8),
            ("a zip on S3 against disk, steady", zipped[1] / disk[1], "at least", 0.8),
            ("bytes fetched for the zip, over its size", fetched, "at most", 1.2),
        ]
    )


if __name__ == "__main__":
    main()
