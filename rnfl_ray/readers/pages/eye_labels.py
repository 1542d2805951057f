"""Which of two scans on a page is which eye, by the printed labels OD and OS.

Letters are compared by shape with those two words alone. No other text on the page is read.
"""

import string
from functools import cache
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rnfl_ray.core.eye import Eye
from rnfl_ray.readers.pages.panels import Box

_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "STIXGeneral", "STIXGeneralBol", "cmss10")
# Other characters are rivals, so that CD or 08 is not the nearest thing to a label.
_CHARACTERS = string.ascii_uppercase + string.digits + "aegn"
_SIDE = 16
_LEAST_LIKENESS = 0.7
_HEIGHTS_PX = (6, 120)
_MOST_GLYPHS, _MOST_LABELS = 10_000, 200


class Label(NamedTuple):
    eye: Eye
    box: Box


def find_labels(pixels: np.ndarray) -> list[Label]:
    """Each OD and OS that stands as a word of its own, dark on light or light on dark."""
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    reach = np.ones((max(min(grey.shape) // 60, 9),) * 2, np.uint8)
    inks = (cv2.morphologyEx(grey, way, reach) for way in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT))
    # Thin strokes break at the higher level, and bold ones run together at the lower.
    labels = [label for ink in inks for level in (0.4, 0.65) for label in _labels(ink, level)]
    return labels[:_MOST_LABELS]


def eyes_by_labels(first: Box, second: Box, labels: list[Label]) -> set[tuple[Eye, Eye]]:
    """What each pair of labels says that lies as the two scans do. A title's OD/OS does not."""
    apart = second.centre - first.centre
    side_by_side = abs(apart[1]) < first.height / 2
    readings = set()
    for one, other in combinations(labels, 2):
        step = other.box.centre - one.box.centre
        if step @ apart < 0:
            one, other, step = other, one, -step
        height = one.box.height
        fits = np.hypot(*(step - apart)) < 0.15 * np.hypot(*apart)
        if side_by_side:  # The two halves may mirror each other.
            fits |= abs(step[1] - apart[1]) < height and step[0] / apart[0] > 0.4
        if fits and abs(other.box.height - height) <= 1 + height / 6:
            readings.add((one.eye, other.eye))
    return readings


def names_both_eyes(labels: list[Label], least_apart: float) -> bool:
    """Do OD and OS head two columns, or two rows, of the page?"""
    for one, other in combinations(labels, 2):
        offset, apart = np.sort(np.abs(other.box.centre - one.box.centre))
        if one.eye != other.eye and offset < 3 * one.box.height and apart > least_apart:
            return True
    return False


def _labels(ink: np.ndarray, level: float) -> list[Label]:
    strongest = cv2.dilate(ink, np.ones((7, 7), np.uint8))
    inked = (ink > 40) & (ink > cv2.convertScaleAbs(strongest, alpha=level))
    stats = cv2.connectedComponentsWithStats(inked.view(np.uint8))[2][1:]
    stats = stats[(stats[:, 3] >= _HEIGHTS_PX[0] - 2) & (stats[:, 3] <= _HEIGHTS_PX[1])]
    left, top, width, height, _ = stats[:_MOST_GLYPHS].T
    right, bottom = left + width, top + height

    labels = []
    for n in np.flatnonzero((height >= _HEIGHTS_PX[0]) & (width > 0.55 * height)):
        size = height[n]
        # Brackets are taller than letters, and stops and colons are lower.
        in_line = (abs(bottom - bottom[n]) <= 1 + size / 8) & (height > 0.6 * size)
        in_line &= (height <= 1.15 * size + 1) & ((height <= size) | (width > 0.45 * height))
        (word,) = np.nonzero(
            in_line & (right > left[n] - 0.33 * size) & (left <= right[n] + size / 2)
        )
        if len(word) > 2 or left[word].min() < left[n] or np.ptp(height[word]) > max(1, size / 8):
            continue
        box = Box(left[n], top[word].min(), right[word].max(), bottom[word].max())
        follows = in_line & (left >= box.right) & (left < box.right + 0.33 * size)
        if (
            not follows.any()
            and 1.2 < box.width / box.height < 2.7
            and (eye := _read(box.cut(ink)))
        ):
            labels.append(Label(eye, box))
    return labels


def _read(word: np.ndarray) -> Eye | None:
    """The two letters may touch, so part them where there is least ink near the middle."""
    word = cv2.resize(
        word, (round(48 * word.shape[1] / len(word)), 48), interpolation=cv2.INTER_CUBIC
    )
    start, end = round(0.44 * word.shape[1]), round(0.62 * word.shape[1])
    gap = start + int(word[:, start:end].sum(axis=0).argmin())
    first, second = _character(word[:, :gap]), _character(word[:, gap:])
    # Only its width tells O from a zero.
    if first in ("O", "0", "Q") and second in ("D", "S"):
        return Eye(f"O{second}")
    return None


def _character(ink: np.ndarray) -> str | None:
    likeness = _shapes() @ _shape(ink)
    best = int(likeness.argmax())
    return _CHARACTERS[best % len(_CHARACTERS)] if likeness[best] > _LEAST_LIKENESS else None


def _shape(ink: np.ndarray) -> np.ndarray:
    """A glyph stretched to a square, as a unit vector."""
    x, y, width, height = cv2.boundingRect((ink >= ink.max() / 2).view(np.uint8))
    glyph = ink[y : y + height, x : x + width].astype(np.float32)
    square = cv2.resize(glyph, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    shape = cv2.GaussianBlur(square, (0, 0), 0.8, borderType=cv2.BORDER_CONSTANT).ravel()
    shape -= shape.mean()
    return shape / (np.linalg.norm(shape) + 1e-6)


@cache
def _shapes() -> np.ndarray:
    """Each character in each font. They come with matplotlib, so every machine has the same."""
    from matplotlib import get_data_path

    fonts = [ImageFont.truetype(f"{get_data_path()}/fonts/ttf/{name}.ttf", 48) for name in _FONTS]
    shapes = []
    for font in (*fonts, ImageFont.load_default(48)):
        for character in _CHARACTERS:
            glyph = Image.new("L", (80, 80))
            ImageDraw.Draw(glyph).text((8, 4), character, 255, font)
            shapes.append(_shape(np.asarray(glyph)))
    return np.array(shapes)
