"""What the benchmarks of `rnfl score` share."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import rnfl_ray
from rnfl_ray.fundus.variation import vary_colour
from rnfl_ray.oct.lines import draw_lines
from rnfl_ray.sources.stored import read_bytes
from tests.photos import left_eye
from tests.scans import decode_scan, distinct_copies, encode

OPTIONS = {"device": "spectralis"}


def simulated_scans(work: Path, count: int, lines: str = "all") -> list[Path]:
    rnfl_ray.simulate(work, count, lines=lines, seed=404)
    return sorted((work / "scans").iterdir())


def large_photos(folder: Path, real: Path | None) -> list[Path]:
    """Copies of real ones, or else 3504 x 2336 JPEGs of one eye, with noise for a real size."""
    if real:
        return sorted(shutil.copytree(real, folder).iterdir())
    rng, field = np.random.default_rng(404), cv2.resize(left_eye(), (3270, 3270))[467:2803]
    folder.mkdir()
    for number in range(16):
        photo = vary_colour(field[:, :: rng.choice([1, -1])].copy(), rng, red_free_share=0)
        photo = cv2.add(photo, rng.integers(8, size=photo.shape, dtype=np.uint8))
        photo = np.pad(photo, ((0, 0), (117, 117), (0, 0)))
        (folder / f"{number}.jpg").write_bytes(encode(photo, "JPEG", quality=94))
    return sorted(folder.iterdir())


def circles_with_lines(data: Path, folder: Path) -> list[Path]:
    """The real circles as the device exports them: PNGs with its lines drawn in."""
    folder.mkdir()
    for file in (data / "oct-circles").glob("*.vol"):
        scan = decode_scan(file.read_bytes())
        drawn = draw_lines(scan.pixels, scan.device_lines)
        (folder / f"{file.stem}.png").write_bytes(encode(drawn))
    return sorted(folder.iterdir())


def distinct_cohort(files: list[Path], folder: Path, count: int) -> Path:
    """Copies of a few files. No two have the same content, so that each must be scored."""
    folder.mkdir()
    for number, data in enumerate(distinct_copies(files, count)):
        (folder / f"{number}{files[0].suffix}").write_bytes(data)
    os.sync()  # Or the run would share its cores with the writing.
    return folder


def score_command(inputs: Path | str, out: Path | str) -> list[str]:
    options = [f"--{name}={value}" for name, value in OPTIONS.items()]
    return [sys.executable, "-m", "rnfl_ray", "score", str(inputs), "-o", str(out), *options]


@dataclass(frozen=True)
class Timed:
    """One whole `rnfl score`."""

    images: int
    seconds: float
    gb: float
    """The peak resident memory of its largest process."""

    def steady_rate(self, smaller: "Timed") -> float:
        """Images a second, with the start-up taken out by a smaller run's time.

        The times of the written parts would flatter: images are decoded while the network loads.
        """
        assert self.seconds > smaller.seconds, "The large run is too small to time."
        return (self.images - smaller.images) / (self.seconds - smaller.seconds)


def timed_score(inputs: Path | str, out: Path | str, *options: str) -> Timed:
    started = time.perf_counter()
    with tempfile.TemporaryFile() as printed:
        run = subprocess.Popen(
            [*score_command(inputs, out), *options], stdout=printed, stderr=printed
        )
        _, status, usage = os.wait4(run.pid, 0)
        seconds = time.perf_counter() - started
        printed.seek(0)
        assert status == 0, printed.read().decode()
    facts = json.loads(read_bytes(f"{out}/run.json"))
    # Refusing an image early is quicker. Unclear layers show only once all the work is done.
    done = [c for c in facts["counts"] if c["status"] in ("ok", "review")]
    done += [c for c in facts["counts"] if c["reason"] == "unclear_layers"]
    assert sum(c["rows"] for c in done) >= 0.9 * facts["scored"], facts["counts"]
    return Timed(facts["scored"], seconds, usage.ru_maxrss * 1024 / 1e9)


def score_copies(
    files: list[Path], count: int, work: Path, model: str | None = None, on_ray: bool = False
) -> Timed:
    options = [*(["--model", model] if model else []), *(["--address", "local"] if on_ray else [])]
    with tempfile.TemporaryDirectory(dir=work) as folder:
        cohort = distinct_cohort(files, Path(folder, "cohort"), count)
        return timed_score(cohort, Path(folder, "out"), *options)
