"""From bare pixels to images: a photo, a scan, or the scans on a page."""

from collections.abc import Iterator

import numpy as np

from rnfl_ray.core.errors import ImageError, Reason
from rnfl_ray.core.geometry import Modality
from rnfl_ray.core.photo import Photo
from rnfl_ray.core.scan import Scan
from rnfl_ray.fundus.recognition import looks_like_photo
from rnfl_ray.readers.pages.panels import find_scans, has_grey_picture
from rnfl_ray.readers.pages.scans_on_page import scans_in_picture

MAX_PIXELS = 50_000_000
TOO_MANY_PIXELS = f"The image claims over {MAX_PIXELS:,} pixels. Export the scan at its own size."


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise ImageError(Reason.TOO_LARGE, TOO_MANY_PIXELS)


def as_image(pixels: np.ndarray, modality: Modality | None) -> Scan | Photo:
    """Take grey or RGB pixels of any depth. Without a `modality`, their look decides which."""
    pixels = _as_uint8(_without_alpha(pixels))
    is_photo = modality == Modality.FUNDUS if modality else _is_photo(pixels)
    return Photo(pixels) if is_photo else Scan(pixels)


def images_in(picture: Scan | Photo) -> Iterator[Scan | Photo]:
    """The picture itself or, if it is a page, the scans on it."""
    yield from scans_in_picture(picture) if isinstance(picture, Scan) else [picture]


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    """Opacity is dropped, as it is when a file is decoded."""
    is_picture = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not is_picture or pixels.size == 0 or pixels.dtype.kind not in "buif":
        raise ImageError(
            Reason.UNSUPPORTED_FORMAT,
            f"An array of {pixels.dtype} with shape {pixels.shape} is no image. "
            "Give numbers as (rows, columns), or as (rows, columns, RGB or RGBA).",
        )
    check_size(*pixels.shape[:2])
    if pixels.ndim == 2:
        return pixels
    return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]


def _as_uint8(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype != np.uint8:
        # Scale by the brightest value: 16-bit files often use only 10 or 12 of their bits.
        values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        values -= min(values.min(), 0)
        pixels = np.rint(values * (255 / (values.max() or 1))).astype(np.uint8)
    return np.ascontiguousarray(pixels)


def _is_photo(pixels: np.ndarray) -> bool:
    # A report can show a fundus picture beside its scan.
    return looks_like_photo(pixels) and not (has_grey_picture(pixels) and find_scans(pixels))
