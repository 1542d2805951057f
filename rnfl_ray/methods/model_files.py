"""A model's large files, which are held as bytes or known by their checksum alone."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from rnfl_ray.core.errors import UsageError

SHIPPED = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class UnreadFile:
    """A file whose bytes a model does not carry."""

    sha256: str
    shipped_path: str | None = None
    """Where the file lies under `SHIPPED`, on any machine. None if the file was left behind."""


ModelFile = bytes | UnreadFile


def checksum_of(file: ModelFile) -> str:
    return file.sha256 if isinstance(file, UnreadFile) else hashlib.sha256(file).hexdigest()


def bytes_of(file: ModelFile) -> bytes:
    """A shipped file is read and checked now, which most runs never need for most files."""
    if not isinstance(file, UnreadFile):
        return file
    if file.shipped_path is None:
        raise ValueError("This copy of the model was made without its weights and graph.")
    path = SHIPPED / file.shipped_path
    if not path.is_file() or checksum_of(data := path.read_bytes()) != file.sha256:
        raise UsageError(
            f"The shipped file {path} is damaged or from another release. Install rnfl_ray again, "
            "in one version on every machine."
        )
    return data
