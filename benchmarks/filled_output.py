"""A large cohort with the output that scoring it would leave, made in a fraction of that time.

A rerun never opens an unchanged file. So all but a few files are short texts, each of its own
content, and their parts hold copies of the real results of the few.
"""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import rnfl_ray
from benchmarks.runs import OPTIONS
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.schema import Result, new_result
from rnfl_ray.engine.models import resolve_models
from rnfl_ray.engine.scoring.score import settings_of
from rnfl_ray.results.run import Run
from rnfl_ray.results.store import Store
from rnfl_ray.sources.inputs import iter_inputs
from rnfl_ray.sources.listing import Lister
from rnfl_ray.steps.chain import Steps

_FILES_PER_FOLDER, _FILES_PER_PART, _FILES_PER_RUN = 1000, 128, 500_000
_WORST = {"status": "review", "reason": "unusual_anatomy", "device_disagreement_um": 1000.0}


def write_cohort(folder: Path, scans: Sequence[Path], count: int, spacing: int = 1) -> Path:
    """The scans themselves are the first files, or every so many files with a `spacing`."""
    for number in range(count):
        file = folder / f"{number // _FILES_PER_FOLDER:04}/{number:07}.png"
        if number % _FILES_PER_FOLDER == 0:
            file.parent.mkdir(parents=True)
        if number % spacing == 0 and number // spacing < len(scans):
            shutil.copy(scans[number // spacing], file)
        else:
            file.write_text(f"This stands for scan {number}.")
    return folder


def fill_output(cohort: Path, out: Path, scans: Sequence[Path], thinning: int = 1) -> None:
    """`thinning` keeps only every so many columns of each profile, to save disk space."""
    rng, scorer, store = np.random.default_rng(0), rnfl_ray.Scorer(), Store(out)
    real = [scorer.score(scan.read_bytes(), **OPTIONS) for scan in scans]
    real = [replace(result, profile=_thinned(result, thinning)) for result in real]
    by_checksum = {result.row["checksum"]: result for result in real}
    settings = settings_of(Steps(resolve_models(())), Stated.parse(**OPTIONS))
    not_taken = new_result({"status": "rejected", "reason": "no_model"})

    def results_of(file: str, number: int, models: Sequence[str]) -> list[Result]:
        checksum = hashlib.sha256(Path(file).read_bytes()).hexdigest()
        result = by_checksum.get(checksum) or real[number % len(real)]
        # Numbers that repeat would be quicker to compress than a real cohort's.
        noise = rng.random()
        row = {k: v + noise if k.endswith("_um") and v else v for k, v in result.row.items()}
        row["checksum"] = checksum
        if checksum in by_checksum:  # Only the scans can be drawn, so they lead the review list.
            row |= _WORST
        return [replace(result, row=row) if m == row["model"] else not_taken for m in models]

    folders = sorted(cohort.iterdir())
    for end in range(0, len(folders), step := _FILES_PER_RUN // _FILES_PER_FOLDER):
        run = Run(store, settings)
        tasks = run.plan(iter_inputs(folders[end : end + step], Lister()), [])
        for start in range(0, len(tasks), _FILES_PER_PART):
            block = tasks[start : start + _FILES_PER_PART]
            store.part_writer().write(
                [(t, results_of(t.file.path, t.number, t.models)) for t in block]
            )
        run.finish()


def _thinned(result: Result, thinning: int) -> dict[str, np.ndarray | None]:
    return {k: line if line is None else line[::thinning] for k, line in result.profile.items()}
