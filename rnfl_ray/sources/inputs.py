"""Turn files, folders, patterns, archives and manifests into one list of images."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from rnfl_ray.core.errors import Finding, UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.schema import Row
from rnfl_ray.sources.files import Location, absolute, split_chain
from rnfl_ray.sources.listing import Lister
from rnfl_ray.sources.lookups import info_of
from rnfl_ray.sources.manifests.manifest import MANIFEST_SUFFIXES, Manifest
from rnfl_ray.sources.manifests.sheets import is_data_frame
from rnfl_ray.sources.names import has_suffix, is_web, shown, split_member
from rnfl_ray.sources.stored import StoredFile

if TYPE_CHECKING:
    import pandas as pd

InputLocation: TypeAlias = "Location | pd.DataFrame"
_NOTHING_STATED = Stated()


@dataclass(frozen=True, slots=True)
class Input:
    """One file to score, with all that is known before it is opened."""

    id: str
    file: StoredFile
    has_own_id: bool = False
    """Whether the user gave the id. Otherwise it is the path relative to the input."""
    stated: Stated = _NOTHING_STATED
    manifest: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    """The labels and other columns of the manifest or the layout. They hold no secrets."""
    doubt: Finding | None = None
    """Why a person should look at this file's rows, whatever it holds."""

    @property
    def path(self) -> str:
        """Where to read the file. It may hold a secret, so a table takes `file.key` instead."""
        return self.file.path


def iter_inputs(
    locations: Iterable[InputLocation], lister: Lister, layout: str | None = None
) -> Iterator[Input]:
    """The files of each location in turn. A file or an id may come more than once.

    A DataFrame is read as a manifest whose paths are relative to the working directory.
    """
    count = 0
    for location in locations:
        before = count
        for image in _expand(location, lister):
            count += 1
            yield image
        if count == before:
            raise UsageError(f"There are no files to score in {shown_input(location)}.")
    if not count:
        raise UsageError("There is nothing to score. Give a file, a folder or a manifest.")


def list_inputs(
    locations: Iterable[InputLocation], lister: Lister | None = None, layout: str | None = None
) -> list[Input]:
    """Each file once, with an id that no other has."""
    return _with_unique_ids(list(iter_inputs(locations, lister or Lister(), layout)))


def shown_input(location: InputLocation) -> str:
    """An input as a message or a record of the run names it."""
    return Manifest.of_data_frames() if is_data_frame(location) else shown(absolute(location))


def listed_row(image: Input, result_key: str, model: str | None = None) -> Row:
    """The part of an image's result row that does not come from measuring it.

    `model` is the one that was given the image, even if it did not take it.
    """
    manifest = image.manifest and shown(image.manifest)
    row = {"id": image.id, "path": shown(image.path), "manifest": manifest}
    return row | {"result_key": result_key, "model": model} | image.extra


def _expand(location: InputLocation, lister: Lister) -> Iterator[Input]:
    if is_data_frame(location):
        return _from_manifest(Manifest.from_data_frame(location), lister)
    location = absolute(location)
    if _is_manifest(location):
        return _from_manifest(Manifest.read(location), lister)
    return (Input(shown(name), file) for name, file in lister.under(location))


def _from_manifest(manifest: Manifest, lister: Lister) -> Iterator[Input]:
    files = lister.describe(manifest.paths)
    for file, (name, has_own_id, stated, extra) in zip(files, manifest.rows(), strict=True):
        yield Input(name, file, has_own_id, stated, manifest.location, extra)


def _is_manifest(location: str) -> bool:
    if not has_suffix(split_chain(location)[0], MANIFEST_SUFFIXES):
        return False
    if is_web(location) or split_member(location):
        return True
    return info_of(location).get("type") == "file"


def _with_unique_ids(inputs: list[Input]) -> list[Input]:
    # A file that is also reached through a folder is one image. Manifest rows say more, so win.
    listed = {image.path for image in inputs if image.manifest}
    loose = {image.path: image for image in reversed(inputs) if image.path not in listed}
    inputs = [image for image in inputs if image.manifest or loose.get(image.path) is image]

    uses = Counter(image.id for image in inputs)
    inputs = [
        image if uses[image.id] == 1 or image.has_own_id else replace(image, id=image.file.key)
        for image in inputs
    ]
    for repeated, count in Counter(image.id for image in inputs).most_common(1):
        if count > 1:
            raise UsageError(f"{repeated!r} is listed {count} times. Give each row its own id.")
    return inputs
