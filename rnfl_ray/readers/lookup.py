"""Find a file's reader, by the file's content and not by its name."""

import importlib
import pkgutil
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import BinaryIO

from rnfl_ray import readers
from rnfl_ray.core.errors import ImageError, Reason
from rnfl_ray.core.photo import Photo
from rnfl_ray.core.scan import Scan
from rnfl_ray.readers.wishes import Wishes

_START_BYTES = 1024
_EXPORT = "Export the circle scan from the device's software as .vol, DICOM, PNG or a PDF report."
_DEVICE_FORMATS = {
    (b"CMDb", b"E2EMultipleVolumeFile"): "a Heidelberg .e2e",
    (b"FOCT",): "a Topcon .fda or .fds",
}


def read_images(file: BinaryIO, wishes: Wishes) -> Iterator[Scan | Photo]:
    """The images in an open file, one at a time. Raises `ImageError` if it cannot be read."""
    start = file.read(_START_BYTES)
    file.seek(0)
    for reader in _readers():
        if reader.recognises(start):
            return reader.read(file, wishes)
    raise _unreadable(start)


@cache
def _readers() -> list[ModuleType]:
    names = (listed.name for listed in pkgutil.iter_modules(readers.__path__))
    modules = (importlib.import_module(f"{readers.__name__}.{name}") for name in names)
    return [module for module in modules if hasattr(module, "recognises")]


def _unreadable(start: bytes) -> ImageError:
    if not start:
        return ImageError(Reason.EMPTY_FILE, "The file is empty. Export or copy it again.")
    for signatures, name in _DEVICE_FORMATS.items():
        if start.startswith(signatures):
            message = f"This is {name} file, which cannot be read. {_EXPORT}"
            return ImageError(Reason.UNSUPPORTED_FORMAT, message)
    return ImageError(
        Reason.UNSUPPORTED_FORMAT,
        "This is not a PNG, JPEG, TIFF, BMP, PDF, DICOM or Heidelberg .vol file, or its start "
        "is damaged. A device's own format, such as .e2e or .fda, cannot be read. "
        f"{_EXPORT} Export a photo as JPEG or PNG.",
    )
