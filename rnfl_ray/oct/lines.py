"""The coloured segmentation lines that a device draws on an exported scan."""

from dataclasses import replace

import cv2
import numpy as np

from rnfl_ray.core.errors import ImageError, Reason
from rnfl_ray.core.scan import Boundaries, Scan
from rnfl_ray.oct.curves import outliers, percentiles
from rnfl_ray.oct.inpaint import inpaint_biharmonic

ILM_COLOUR = (255, 0, 0)
RNFL_COLOUR = (32, 178, 170)

# Chroma is the largest of R, G and B minus the smallest. Grey has none.
# The limit is low because a smoothed line's faint edges, if left, pull the boundary.
_LEAST_CHROMA = 20
_MOST_COLOURED_SHARE = 0.2
_MOST_COLOURED_PIXELS = 400_000
# Areas of colour, unlike lines, take far longer to inpaint the larger they are.
_MOST_SOLID_PIXELS = 20_000
_MOST_COURSE_COLUMNS = 255


def remove_lines(scan: Scan) -> Scan:
    """Return the scan in grey with all coloured marks inpainted.

    A red and a cyan line that cross the scan are kept as the device's ILM and RNFL boundary.
    """
    if scan.pixels.ndim == 2:
        return scan
    grey = cv2.cvtColor(scan.pixels, cv2.COLOR_RGB2GRAY)
    mask = line_mask(scan.pixels)
    coloured = np.count_nonzero(mask)
    if coloured > min(_MOST_COLOURED_SHARE * mask.size, _MOST_COLOURED_PIXELS) or (
        coloured > _MOST_SOLID_PIXELS and _solid_pixels(mask) > _MOST_SOLID_PIXELS
    ):
        raise ImageError(
            Reason.NO_RETINA,
            "This is a colour picture, not a grey OCT scan. Export the circle B-scan in grey.",
        )
    if coloured == 0:
        return replace(scan, pixels=grey)
    return replace(
        scan, pixels=inpaint_biharmonic(grey, mask), device_lines=_trace_lines(scan.pixels, mask)
    )


def line_mask(rgb: np.ndarray) -> np.ndarray:
    """Mark the coloured pixels of a (rows, columns, RGB) uint8 image."""
    red, green, blue = cv2.split(rgb)
    # Writing into arrays that exist keeps the work in the processor's cache.
    largest = cv2.max(red, green)
    smallest = cv2.min(cv2.min(red, green, red), blue, red)
    chroma = cv2.subtract(cv2.max(largest, blue, largest), smallest, largest)
    return chroma >= _LEAST_CHROMA


def draw_lines(
    grey: np.ndarray, lines: Boundaries, width_px: int = 1, smooth: bool = False
) -> np.ndarray:
    """Draw boundaries in the Spectralis colours. Returns (rows, columns, RGB)."""
    rgb = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    style = cv2.LINE_AA if smooth else cv2.LINE_8
    for line, colour in ((lines.ilm_row, ILM_COLOUR), (lines.rnfl_row, RNFL_COLOUR)):
        points = np.column_stack([np.arange(len(line)), np.rint(line)]).astype(np.int32)
        cv2.polylines(rgb, [points], False, colour, width_px, style)
    return rgb


def _solid_pixels(mask: np.ndarray) -> int:
    return cv2.countNonZero(cv2.erode(mask.astype(np.uint8), np.ones((21, 21), np.uint8)))


def _trace_lines(rgb: np.ndarray, mask: np.ndarray) -> Boundaries | None:
    coloured = np.flatnonzero(mask)
    rows = coloured // mask.shape[1]
    columns = coloured - rows * mask.shape[1]
    red, green, blue = rgb.reshape(-1, 3).take(coloured, axis=0).T.astype(float, order="C")
    # Each is positive only within about 30 degrees of its hue.
    off_hue = np.abs(green - blue)
    redness = red - np.maximum(green, blue) - off_hue
    cyanness = np.minimum(green, blue) - red - off_hue
    return Boundaries.bridged(
        _topmost_line(rows, columns, redness, mask.shape),
        _topmost_line(rows, columns, cyanness, mask.shape),
    )


def _topmost_line(
    rows: np.ndarray, columns: np.ndarray, strength: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """The centre of each column's first strong stroke: Bruch's membrane may be red too."""
    height, width = shape
    strongest = np.zeros(width)
    np.maximum.at(strongest, columns, strength)
    (usual,) = percentiles(strongest, 50)
    weight = np.maximum(strength - 0.5 * np.maximum(strongest[columns], usual), 0)
    top = np.full(width, height)
    np.minimum.at(top, columns[weight > 0], rows[weight > 0])
    stroke_px = max(6, height // 60)
    weight *= rows <= top[columns] + stroke_px
    total = np.bincount(columns, weight, width)
    line = np.bincount(columns, weight * rows, width) / np.where(total > 0, total, np.nan)

    # JPEG leaves specks of the opposite colour beside the other line. They jump; a line does not.
    if len(found := np.flatnonzero(total)):
        course_columns = min(width // 25 + 1, _MOST_COURSE_COLUMNS)
        line[found[outliers(line[found], course_columns, stroke_px)]] = np.nan
    return line
