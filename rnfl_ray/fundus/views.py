"""Parts of a photo at a chosen scale."""

import cv2
import numpy as np

from rnfl_ray.core.photo import Disc

_THUMBNAIL = 128
_LOGARITHMS = np.log(np.arange(256, dtype=np.float32) + 12)


def field_of_view(pixels: np.ndarray) -> Disc:
    """The square around the photo without its black or white surround. A crop has none."""
    rows, columns = pixels.shape[:2]
    step = max(min(rows, columns) // _THUMBNAIL, 1)
    small = as_rgb(_thinned(pixels, step))
    inside = (_lit(small) & (cv2.inRange(small, (250,) * 3, (255,) * 3) == 0)).astype(np.uint8)
    inside = cv2.morphologyEx(inside, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))  # Drops text.
    left, top, width, height = (step * value for value in cv2.boundingRect(inside))
    if min(width, height) < min(rows, columns) / 4:
        left, top, width, height = 0, 0, columns, rows
    width, height = min(width, columns - left), min(height, rows - top)
    return Disc(left + (width - 1) / 2, top + (height - 1) / 2, max(width, height))


def cut(
    pixels: np.ndarray, disc: Disc, diameters: float, side: int, border: int = cv2.BORDER_CONSTANT
) -> np.ndarray:
    """A square around the disc, that many diameters wide, as `side` x `side` pixels."""
    span = disc.diameter * diameters
    left, top = (max(int(centre - span / 2) - 2, 0) for centre in (disc.x, disc.y))
    part = pixels[top : int(disc.y + span / 2) + 4, left : int(disc.x + span / 2) + 4]
    centre = Disc(disc.x - left, disc.y - top, span)
    # Sample at twice the size and average, so that fine detail does not alias.
    while centre.diameter > 3 * side and min(part.shape[:2]) > 2:
        even = part[: len(part) // 2 * 2, : part.shape[1] // 2 * 2]
        part = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        centre = centre.scaled(0.5)
    step = centre.diameter / (2 * side)
    first = step * (0.5 - side)
    to_source = np.array([[step, 0, centre.x + first], [0, step, centre.y + first]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    large = cv2.warpAffine(part, to_source, (2 * side, 2 * side), flags=flags, borderMode=border)
    return cv2.resize(large, (side, side), interpolation=cv2.INTER_AREA)


def standardise(rgb: np.ndarray) -> np.ndarray:
    """Each channel's logarithm with mean 0 and spread 1, and 0 outside the photo.

    That leaves little of a camera's exposure and colour.
    """
    lit = cv2.erode(_lit(rgb).astype(np.uint8), np.ones((3, 3), np.uint8))  # Edges are part black.
    light = cv2.LUT(rgb, _LOGARITHMS)
    mean, spread = (value.ravel().astype(np.float32) for value in cv2.meanStdDev(light, mask=lit))
    # Working on the 256 shades is quicker than working on the pixels.
    shades = (_LOGARITHMS[:, None] - mean) / (spread + 0.02)
    return cv2.copyTo(cv2.LUT(rgb, shades[:, None]), lit)


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """Grey in all three channels, also for a red-free photo that was saved in green."""
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    red, green, *_ = cv2.mean(_thinned(pixels, 8))
    return as_rgb(pixels[..., 1]) if red < 0.5 * green else pixels


def has_dark_corners(field: np.ndarray) -> bool:
    """Is this square a camera's round field? A crop with padded sides is lit up to its corners."""
    lit = _lit(field)
    left, top, width, height = cv2.boundingRect(lit.astype(np.uint8))
    if min(width, height) < 10:
        return False
    rows = top + np.array([[2], [height - 3]])
    return bool(lit[rows, left + np.array([2, width - 3])].sum() <= 1)


def _lit(rgb: np.ndarray) -> np.ndarray:
    brightest = cv2.max(*cv2.split(rgb)[:2])
    return brightest > int(4 + 0.15 * cv2.mean(brightest)[0])


def _thinned(pixels: np.ndarray, step: int) -> np.ndarray:
    """A copy of `pixels[::step, ::step]`, which NumPy would make byte by byte."""
    return pixels[::step].take(np.arange(0, pixels.shape[1], step), axis=1)
