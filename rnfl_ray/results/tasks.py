"""What a run has yet to compute."""

from dataclasses import dataclass

from rnfl_ray.core.geometry import Stated
from rnfl_ray.sources.files import MAX_FILE_BYTES
from rnfl_ray.sources.stored import StoredFile


@dataclass(frozen=True, slots=True)
class Task:
    """One file to score. The engine hands it back, unchanged, to `PartWriter.write`.

    Its results come image by image, and for each image in the order of `models`. A model that
    does not take the image still gives a result, whose `model` is null.
    """

    number: int
    file: StoredFile
    stated: Stated
    models: tuple[str, ...]
    """The names of the models that have yet to score the file."""
    keys: tuple[str, ...] = ()
    """For each of `models`, the name under which a rerun looks for this work."""

    @property
    def size(self) -> int:
        return min(self.file.size or 0, MAX_FILE_BYTES)
