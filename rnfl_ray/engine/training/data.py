"""Prepare a manifest for training, and stop on anything that would spoil the model."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import pandas as pd

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.progress import Progress
from rnfl_ray.core.schema import Row
from rnfl_ray.engine.training.example_stream import make_examples
from rnfl_ray.methods.base import Method
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.photo_method import PhotoMethod
from rnfl_ray.sources.inputs import Input
from rnfl_ray.steps.examples import ExampleFolder, Labelled, MakeExample, Wanted
from rnfl_ray.steps.photo_labels import photo_labels

_PROBLEMS_SHOWN = 5


def subjects_and_groups(images: Sequence[Input]) -> pd.DataFrame:
    """Without a `subject` column, each file counts as a person of its own."""
    if images[0].manifest is None:
        raise UsageError("Training needs a manifest. Give a CSV file with a path column.")
    subjects = [image.extra.get("subject", image.path) for image in images]
    if None in subjects:
        blank = images[subjects.index(None)].id
        raise UsageError(f"{blank} has no subject. Fill in the column for every row.")
    # `P01` and `p01` in different folds would leak.
    return pd.DataFrame(
        {
            "subject": [subject.casefold() for subject in subjects],
            "group": [image.extra.get("group") or "" for image in images],
        }
    )


def fit_to_labels(method: Method, images: Sequence[Input]) -> tuple[Method, list[Row]]:
    """A photo method learns what the manifest has labels for. Returns it with those labels."""
    if not isinstance(method, PhotoMethod):
        return method, [{}] * len(images)
    labels = photo_labels(images, method.settings.borrow_labels)
    settings = method.settings.model_dump() | method.settings_for(labels)
    return type(method)(settings), labels


def prepare_examples(
    images: Sequence[Input],
    labels: Sequence[Row],
    model: Model,
    options: Stated,
    folder: ExampleFolder,
    seed: int,
    progress: Progress,
) -> list[Labelled]:
    """Fill the folder: the images are numbered first, then the method's simulated scans."""
    items = [Wanted(number, image, labels[number]) for number, image in enumerate(images)]
    items += [Wanted(len(images) + number) for number in range(model.method.simulated_scans)]
    labelled, problems, done = [], [], 0
    with closing(make_examples(items, MakeExample(model, options, folder, seed))) as blocks:
        for made in blocks:
            labelled += [scan for scan in made if isinstance(scan, Labelled)]
            problems += [problem for problem in made if isinstance(problem, str)]
            done += len(made)
            progress("Preparing", done, len(items))
            if problems and len(labelled) + len(problems) >= len(images):
                shown = "\n".join(sorted(problems)[:_PROBLEMS_SHOWN])
                raise UsageError(
                    f"{len(problems)} of {len(images)} images cannot be trained on:\n{shown}"
                )
    labelled.sort(key=lambda scan: scan.number)
    return labelled


def describe_data(
    images: Sequence[Input], labelled: Sequence[Labelled], scans: pd.DataFrame
) -> dict[str, Any]:
    """Facts for the run and the model card, which name no file and no subject."""
    sources = Counter(scan.label_source for scan in labelled if scan.label_source)
    content = repr(([scan.digest for scan in labelled], scans.to_dict("list")))
    return {
        "scans": len(images),
        "scans_marked_simulated": sum(image.extra.get("simulated") == "yes" for image in images),
        "scans_not_trained_on": len(images) - sources.total(),
        "subjects": scans.subject.nunique(),
        "split_by": "subject" if "subject" in images[0].extra else "image: no subjects given",
        "labels": ", ".join(f"{count} from {source}" for source, count in sources.items()),
        "data_digest": hashlib.sha256(content.encode()).hexdigest(),
    }


def check_subjects(images: Sequence[Input], labelled: list[Labelled], scans: pd.DataFrame) -> None:
    """No image may stand under two subjects."""
    subjects = scans.subject.tolist()
    first_seen: dict[str, int] = {}
    for scan in labelled:
        twin = first_seen.setdefault(scan.pixels_digest, scan.number)
        if subjects[twin] != subjects[scan.number]:
            raise UsageError(
                f"{images[twin].id} and {images[scan.number].id} are the same image under two "
                "subjects, so it would be trained and scored on. Remove one or mend the subject."
            )
