"""This checkout against release 0.2.0: speed, memory, and how far the results move.

The scans are the real circles with the device's lines drawn in, as PNGs, and the photos are HRF's.
The two releases take turns, so that a machine that is busy for a while slows both.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import pandas as pd

from benchmarks.earlier import CHECKOUT, unpack_earlier
from benchmarks.memory import peak_gb
from benchmarks.runs import circles_with_lines, distinct_cohort, score_copies, timed_score
from benchmarks.serving import client, served
from benchmarks.targets import report

PARTS = ["scans", "photos", "one", "http", "results", "memory"]
Target = tuple[str, float, str, float]


class Releases:
    def __init__(self, work: Path) -> None:
        self.work = work
        self._folders = (unpack_earlier(work / "earlier"), CHECKOUT)

    def both(self, measure: Callable[[], object]) -> list:
        """What the earlier release gives, and then what this one gives."""
        figures = []
        for folder in self._folders:
            with chdir(folder):
                figures.append(measure())
        return figures

    def ratio(self, what: str, measure: Callable[[], float], rounds: int) -> float:
        """This release's median over the earlier one's."""
        figures = zip(*(self.both(measure) for _ in range(rounds)), strict=True)
        earlier, now = map(statistics.median, figures)
        print(f"{what}: {earlier:.3g} in 0.2.0, {now:.3g} now", flush=True)
        return now / earlier

    def steady_rate(self, files: list[Path], count: int) -> float:
        small, large = (score_copies(files, n, self.work, on_ray=True) for n in (200, count))
        return large.steady_rate(small)

    def results(self, inputs: Path) -> pd.DataFrame:
        with tempfile.TemporaryDirectory(dir=self.work) as out:
            timed_score(inputs, out)
            return pd.read_parquet(f"{out}/results.parquet").set_index("id")


def http_ms(scans: list[Path]) -> float:
    with served() as server:
        answers = client(server.url, [scan.read_bytes() for scan in scans], 8)
    assert {answer[0] for answer in answers} == {200}
    return statistics.median(answer[1] for answer in answers)


def movement(releases: Releases, data: Path, circles: Path) -> list[Target]:
    sets = {"circles with lines": circles, "circles": data / "oct-circles/manifest.csv"}
    sets |= {n: data / n / "manifest.csv" for n in ("oct-strips", "hrf", "drishti", "grape")}
    targets: list[Target] = []
    for name, inputs in sets.items():
        earlier, now = releases.both(lambda inputs=inputs: releases.results(inputs))
        moved = (now.rnfl_global_um - earlier.rnfl_global_um).abs()
        targets += [
            (f"{name}, {moved.count()} rows: largest move, µm", moved.max(), "at most", 0.4),
            (f"{name}: mean move, µm", moved.mean(), "at most", 0.1),
        ]
        print(f"{name}: {now.status.ne(earlier.status).sum()} statuses changed")
    return targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real images")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--scans", type=int, default=8000)
    parser.add_argument("--photos", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=1, help="of each steady rate")
    asked = parser.parse_args()
    data, targets = asked.data.resolve(), []

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        releases, scans = Releases(work), circles_with_lines(data, work / "circles")
        photos = sorted((data / "hrf/photos").iterdir())
        timings = {
            "scans": ("scans a second", lambda: releases.steady_rate(scans, asked.scans)),
            "photos": ("photos a second", lambda: releases.steady_rate(photos, asked.photos)),
            "one": ("one scan, s", lambda: score_copies(scans, 1, work).seconds),
            "http": ("one request, ms", lambda: http_ms(scans)),
        }
        limits = {
            "scans": ("at least", 2),
            "photos": ("at least", 1.3),
            "one": ("at most", 0.4),
            "http": ("at most", 0.6),
        }
        for part in (part for part in timings if part in asked.parts):
            what, measure = timings[part]
            ratio = releases.ratio(what, measure, 7 if part == "one" else asked.rounds)
            targets.append((f"{what}, over 0.2.0's", ratio, *limits[part]))
        if "results" in asked.parts:
            targets += movement(releases, data, work / "circles")
        if "memory" in asked.parts:
            for name, files, count in (("scans", scans, 4000), ("photos", photos, 600)):
                gb = peak_gb(distinct_cohort(files, work / name, count))
                targets.append((f"all processes of a run on {name}, GB", gb, "at most", 2))
    report(targets)


if __name__ == "__main__":
    main()
