"""Score a cohort: list it, do what the output lacks, and assemble the tables."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cache

import pandas as pd

from rnfl_ray import __version__
from rnfl_ray.core.errors import Reason, Status
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.progress import Progress, no_progress
from rnfl_ray.core.redaction import without_login
from rnfl_ray.engine.models import resolve_models
from rnfl_ray.engine.scoring.files import score_files
from rnfl_ray.methods.model import Model
from rnfl_ray.results.store import Store
from rnfl_ray.results.tasks import Task
from rnfl_ray.sources.files import Location, absolute
from rnfl_ray.sources.inputs import Input, list_inputs, listed_row, shown
from rnfl_ray.sources.listing import Lister
from rnfl_ray.steps.chain import Steps


@dataclass(frozen=True)
class Summary:
    """How a run ended."""

    store: Store = field(repr=False)
    scored: int
    """Files scored in this run."""
    reused: int
    """Files whose results were there already."""
    counts: dict[tuple[str, str | None], int]
    """This run's rows, by status and reason."""
    skipped: int = 0
    """Files such as `.DS_Store`, which get no row."""
    replaced: int = 0
    """Earlier results that gave way, and are now in the output's `replaced/`."""
    other_settings: int = 0
    """Earlier rows that stay in the table, though their model ran with other settings."""
    notes: tuple[str, ...] = ()
    """What the user should know about the run, such as a GPU that it could not use."""

    @property
    def out(self) -> str:
        """The output folder, without any password."""
        return str(self.store)

    @property
    def results(self) -> pd.DataFrame:
        """The output folder's whole table."""
        return self.store.results()

    def alert(self, max_error_share: float = 1) -> str | None:
        """Why somebody should look at this run. A bad file is no reason, but failed storage is."""
        if failed := self.counts.get((Status.ERROR, Reason.READ_FAILED)):
            return f"Storage failed for {failed} of the rows. A rerun tries them again."
        errors = sum(count for (status, _), count in self.counts.items() if status == Status.ERROR)
        if errors > max_error_share * sum(self.counts.values()):
            return f"{errors} of {sum(self.counts.values())} rows are errors."
        return None


def score(
    inputs: Location | Iterable[Location],
    out: Location,
    *,
    models: Location | Sequence[Location] = (),
    device: str | None = None,
    axial_um_per_px: float | None = None,
    eye: str | None = None,
    scan_order: str | None = None,
    modality: str | None = None,
    age: float | None = None,
    address: str | None = None,
    gpus: int | None = None,
    progress: Progress = no_progress,
) -> Summary:
    """Score files, folders, glob patterns, archives and manifests, and write the tables to `out`.

    Only what `out` lacks is scored, on the Ray cluster at `address` or else on this machine. A bad
    image gets a row that says why; a problem with the run itself raises `UsageError`.
    """
    started = time.time()
    locations = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    options = Stated.parse(eye, axial_um_per_px, device, scan_order, modality, age)
    chosen = resolve_models(models)
    store = Store(out)
    lister = Lister(store.own_paths(), memory=store.path("parts/archives"))
    images = list_inputs(locations, lister)
    store.check_writable()
    lister.remember_tars()

    run = Run(chosen, options)
    tasks = run.tasks(images, store.finished_keys())
    done = len(tasks)
    notes: tuple[str, ...] = ()
    if tasks:
        notes = score_files(
            tasks,
            Steps(chosen),
            options,
            store.part_writer(),
            log=store.path("ray.log"),
            address=address,
            gpus=gpus,
            progress=progress,
        )

    own_ids = {image.id for image in images if image.has_own_id}
    table = store.assemble(run.listing(images), own_ids)
    files = {"scored": done, "reused": len(images) - done, "skipped": lister.clutter}
    rows = {"replaced": table.replaced, "other_settings": table.other_settings}
    store.write_run(
        {
            "rnfl_ray": __version__,
            "started": datetime.fromtimestamp(started, UTC).isoformat(timespec="seconds"),
            "seconds": round(time.time() - started, 1),
            "inputs": [shown(absolute(location)) for location in locations],
            "models": {model.name: model.digest for model in chosen},
            "options": asdict(options),
            **files,
            **rows,
            "counts": [{"status": s, "reason": r, "rows": n} for (s, r), n in table.counts.items()],
        }
    )
    return Summary(store, counts=table.counts, notes=notes, **files, **rows)


class Run:
    """Names each result by a digest of all that it depends on, which is how a rerun finds it."""

    def __init__(self, models: Sequence[Model], options: Stated) -> None:
        steps = Steps(models)
        self._digests = {model.name: steps.digest(model.name) for model in models}
        self._options = options
        self._as_text = cache(repr)  # Most images of a cohort state the same.

    def result_keys(self, image: Input) -> dict[str, str]:
        stated = self._as_text(image.stated), self._as_text(self._options)
        shared = repr((__version__, without_login(image.path), image.file.stamp, stated))
        return {
            name: hashlib.sha256(f"{shared}{name}{digest}".encode()).hexdigest()[:32]
            for name, digest in self._digests.items()
        }

    def tasks(self, images: Sequence[Input], finished: set[str]) -> list[Task]:
        tasks = []
        for number, image in enumerate(images):
            keys = {
                name: key for name, key in self.result_keys(image).items() if key not in finished
            }
            if keys:
                tasks.append(Task(number, image.file, image.stated, tuple(keys), (*keys.values(),)))
        return tasks

    def listing(self, images: Sequence[Input]) -> Iterator[dict]:
        settings = {name: self._settings(digest) for name, digest in self._digests.items()}
        for image in images:
            for name, key in self.result_keys(image).items():
                yield listed_row(image, key, name) | {"settings": settings[name]}

    def _settings(self, digest: str) -> str:
        given = [
            f"{k} {value}" for k, value in asdict(self._options).items() if value not in (None, ())
        ]
        return ", ".join([f"rnfl_ray {__version__}", f"model {digest[:12]}", *given])
