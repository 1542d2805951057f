"""Decode a file into a scan or a photo, by its content and not by its name."""

import io
import warnings
from collections.abc import Callable
from dataclasses import replace

import kornia_rs
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from rnfl_ray.core.errors import ImageError, Reason
from rnfl_ray.core.photo import Photo
from rnfl_ray.core.scan import Scan
from rnfl_ray.readers import vol

MAX_PIXELS = 50_000_000
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
_PNG_BIT_DEPTH = 24
_TOO_LARGE = f"The image claims over {MAX_PIXELS:,} pixels. Export the scan at its own size."
_EXPORT = "Export the circle scan from the device's software as .vol, DICOM, PNG or a PDF report."
_DEVICE_FORMATS = {
    (b"CMDb", b"E2EMultipleVolumeFile"): "a Heidelberg .e2e",
    (b"FOCT",): "a Topcon .fda or .fds",
}

IsPhoto = Callable[[np.ndarray], bool]


def decode_file(data: bytes, is_photo: IsPhoto, photo_side: int | None = None) -> Scan | Photo:
    """Read a Heidelberg `.vol`, PNG, JPEG, TIFF or BMP file.

    A JPEG photo is decoded no larger than it takes for a short side of `photo_side` pixels.
    """
    if not data:
        raise ImageError(Reason.EMPTY_FILE, "The file is empty. Export or copy it again.")
    if data.startswith(vol.SIGNATURE):
        return vol.read_vol(data)
    for signatures, name in _DEVICE_FORMATS.items():
        if data.startswith(signatures):
            message = f"This is {name} file, which cannot be read. {_EXPORT}"
            raise ImageError(Reason.UNSUPPORTED_FORMAT, message)
    pixels, reduction = decode_reduced(data, photo_side)
    image = from_array(pixels, is_photo)
    if isinstance(image, Photo):
        return replace(image, reduction=reduction)
    return image if reduction == 1 else Scan(decode_image(data))


def decode_image(data: bytes) -> np.ndarray:
    """(rows, columns) or (rows, columns, RGB), upright, at the file's own bit depth."""
    return decode_reduced(data, None)[0]


def decode_reduced(data: bytes, least_side: int | None) -> tuple[np.ndarray, float]:
    """The pixels, and how many of the file's each is wide. Only a JPEG is ever reduced."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Of metadata, and of sizes checked here.
            return _pixels(Image.open(io.BytesIO(data), formats=_FORMATS), data, least_side)
    except UnidentifiedImageError:
        raise ImageError(
            Reason.UNSUPPORTED_FORMAT,
            "This is not a PNG, JPEG, TIFF, BMP, PDF, DICOM or Heidelberg .vol file, or its start "
            "is damaged. A device's own format, such as .e2e or .fda, cannot be read. "
            f"{_EXPORT} Export a photo as JPEG or PNG.",
        ) from None
    except Image.DecompressionBombError:
        raise ImageError(Reason.TOO_LARGE, _TOO_LARGE) from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError) as error:
        message = f"The image is damaged or incomplete ({error}). Export or copy it again."
        raise ImageError(Reason.DAMAGED_FILE, message) from error


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise ImageError(Reason.TOO_LARGE, _TOO_LARGE)


def _pixels(image: Image.Image, data: bytes, least_side: int | None) -> tuple[np.ndarray, float]:
    check_size(image.height, image.width)
    if image.format != "JPEG" and image.format != "MPO" and getattr(image, "is_animated", False):
        raise ImageError(
            Reason.NOT_A_CIRCLE, "The file holds several images. Export the circle scan alone."
        )
    if _is_plain_png(image, data):
        return _plain_png(image, data), 1
    width = image.width
    draft = image.draft(None, (least_side, least_side)) if least_side else None
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode not in ("L", "RGB", "I", "F") and not image.mode.startswith("I;16"):
        image = image.convert("RGB")
    return np.asarray(image), width / draft[1][2] if draft else 1


def _is_plain_png(image: Image.Image, data: bytes) -> bool:
    """Grey or RGB at 8 bits, with no transparency and nothing that could turn it."""
    return (
        image.format == "PNG"
        and image.mode in ("L", "RGB")
        and data[_PNG_BIT_DEPTH] == 8
        and image.info.keys() <= {"dpi", "gamma", "srgb", "aspect", "Software"}
        and b"eXIf" not in data
    )


def _plain_png(image: Image.Image, data: bytes) -> np.ndarray:
    """In half of Pillow's time."""
    is_grey, shape = image.mode == "L", (image.height, image.width)
    try:
        pixels = kornia_rs.io.decode_image_png_u8(data, shape, "mono" if is_grey else "rgb")
    except Exception as error:  # kornia raises nothing more specific.
        raise OSError(error) from None
    return pixels[..., 0] if is_grey else pixels


def from_array(pixels: np.ndarray, is_photo: IsPhoto) -> Scan | Photo:
    """Take a grey or RGB image of any depth."""
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)) or pixels.size == 0:
        message = f"An array of shape {pixels.shape} is no image. Give (rows, columns[, RGB])."
        raise ImageError(Reason.UNSUPPORTED_FORMAT, message)
    if pixels.dtype != np.uint8:
        # Scale by the brightest value: 16-bit files often use only 10 or 12 of their bits.
        values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        values -= min(values.min(), 0)
        pixels = np.rint(values * (255 / (values.max() or 1))).astype(np.uint8)
    pixels = np.ascontiguousarray(pixels)
    return Photo(pixels) if is_photo(pixels) else Scan(pixels)
