"""Turn files, folders, patterns, archives and manifests into one list of images."""

from collections import Counter
from collections.abc import Iterable

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.schema import Row
from rnfl_ray.sources.files import Location, absolute, locate, split_chain
from rnfl_ray.sources.listing import Lister
from rnfl_ray.sources.manifests.manifest import MANIFEST_SUFFIXES, Input, read_manifest
from rnfl_ray.sources.requests import without_secrets


def list_inputs(locations: Iterable[Location], lister: Lister | None = None) -> list[Input]:
    """Each image once, with what the listing knows of its file."""
    lister = lister or Lister()
    inputs: list[Input] = []
    for location in locations:
        found = _expand(absolute(location), lister)
        if not found:
            raise UsageError(without_secrets(f"There are no files to score in {location}."))
        inputs += found
    if not inputs:
        raise UsageError("There is nothing to score. Give a file, a folder or a manifest.")
    return _with_unique_ids(inputs)


def listed_row(image: Input, result_key: str, model: str | None = None) -> Row:
    """The part of an image's result row that does not come from measuring it.

    `model` is the one that was given the image, even if it did not take it.
    """
    manifest = image.manifest and shown(image.manifest)
    row = {"id": image.id, "path": shown(image.path), "manifest": manifest}
    return row | {"result_key": result_key, "model": model} | image.extra


def shown(name: str) -> str:
    """A path as a table can hold it: without credentials, and with odd bytes spelled out."""
    return without_secrets(name).encode(errors="backslashreplace").decode()


def _expand(location: str, lister: Lister) -> list[Input]:
    if _is_manifest(location):
        inputs = read_manifest(location)
        stored = lister.describe(image.path for image in inputs)
        for image in inputs:
            image.file = stored[image.path]
    else:
        inputs, nothing = [], Stated()
        for name, file in lister.under(location).items():
            inputs.append(Input(name, file.path, stated=nothing))
            inputs[-1].file = file
    for image in inputs:
        image.id = shown(image.id)
    return inputs


def _is_manifest(location: str) -> bool:
    files, path = locate(location)
    name = split_chain(without_secrets(location))[0]
    return name.lower().endswith(MANIFEST_SUFFIXES) and files.isfile(path)


def _with_unique_ids(inputs: list[Input]) -> list[Input]:
    # A file that is also reached through a folder is one image. Manifest rows say more, so win.
    listed = {image.path for image in inputs if image.manifest}
    loose = {image.path: image for image in reversed(inputs) if image.path not in listed}
    inputs = [image for image in inputs if image.manifest or loose.get(image.path) is image]

    uses = Counter(image.id for image in inputs)
    for image in inputs:
        if uses[image.id] > 1 and not image.has_own_id:
            image.id = shown(image.path)
    for repeated, count in Counter(image.id for image in inputs).most_common(1):
        if count > 1:
            raise UsageError(f"{repeated!r} is listed {count} times. Give each row its own id.")
    return inputs
