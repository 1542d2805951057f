"""Between a layer's two boundaries and a mask of it."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from rnfl_ray.core.errors import Finding, ImageError, Reason
from rnfl_ray.core.scan import Boundaries
from rnfl_ray.oct.curves import resample
from rnfl_ray.oct.thickness import Segmentation

_MOST_GAP_SHARE = 0.05
_STRETCH = 1.25
# What the two part-covered pixels at a layer's edges add, even when the network is sure.
_EDGE_DOUBT = 1 / 3


def resize_lines(lines: Boundaries, zoom: float, columns: int) -> Boundaries:
    """The same lines in an image with `zoom` times the rows and another number of columns."""
    ilm, rnfl = ((resample(line, columns) + 0.5) * zoom - 0.5 for line in vars(lines).values())
    return Boundaries(ilm, rnfl)


def layer_shares(lines: Boundaries, rows: int) -> np.ndarray:
    """(3, rows, columns): how much of each pixel lies above, inside and below the layer."""
    tops = np.arange(rows)[:, None] - 0.5
    above = np.clip(lines.ilm_row - tops, 0, 1)
    not_below = np.maximum(np.clip(lines.rnfl_row - tops, 0, 1), above)
    return np.stack([above, not_below - above, 1 - not_below])


def trace_layer(probability: np.ndarray, source_shape: tuple[int, int]) -> Segmentation:
    """Find the layer in a map of probabilities that covers a whole scan.

    The layer crosses the scan, so each column keeps the largest run of its widest island.
    Columns without one are bridged.
    """
    # A sigmoid never quite reaches 0 or 1, and the remainders add up over many rows.
    probability = np.clip((probability.astype(np.float32) - 0.5) * _STRETCH + 0.5, 0, 1)
    inside = probability > 0.5
    found = inside.max(axis=0)
    if not found.any():
        raise ImageError(Reason.NO_RETINA, "The model found no RNFL. Try another model.")
    _, island, sizes_of_islands, _ = cv2.connectedComponentsWithStats(inside.astype(np.uint8))
    width = sizes_of_islands[:, cv2.CC_STAT_WIDTH][island.astype(int)] * inside
    inside &= width == width.max(axis=0)
    run = np.cumsum(np.diff(inside, axis=0, prepend=False) & inside, axis=0) * inside
    sizes = [(run == number).sum(axis=0) for number in range(1, run.max() + 1)]
    largest = (run == np.argmax(sizes, axis=0) + 1).astype(np.uint8)
    # The pixels next to the run hold the fractions that place its edges between rows.
    weight = (probability * cv2.dilate(largest, np.ones((3, 1), np.uint8)))[:, found]
    thickness = weight.sum(axis=0)
    middle = np.arange(len(weight)) @ weight / thickness

    columns = np.arange(len(found))
    middle, thickness = (np.interp(columns, columns[found], v) for v in (middle, thickness))
    zoom = source_shape[0] / len(probability)
    small = Boundaries(middle - thickness / 2, middle + thickness / 2)
    lines = resize_lines(small, zoom, source_shape[1])
    near = probability * cv2.dilate(largest, np.ones((9, 1), np.uint8))
    doubt = np.maximum((near * (1 - near)).sum(axis=0) - _EDGE_DOUBT, 0.05)
    spread = resample(doubt, source_shape[1]) * zoom

    findings = []
    if (gaps := 1 - found.mean()) > _MOST_GAP_SHARE:
        message = f"The model found no RNFL in {gaps:.0%} of the scan. Check the lines."
        findings.append(Finding(Reason.UNCERTAIN_BOUNDARY, message))
    return Segmentation(lines, lines.thickness_px, spread, findings)


def distance_thickness(lines: Boundaries, pixel_aspect: float) -> np.ndarray:
    """Thickness across the layer, in rows, by Euclidean distance transform.

    `pixel_aspect` is a pixel's width over its height.
    """
    rows = np.arange(np.floor(lines.ilm_row.min()) - 1, np.ceil(lines.rnfl_row.max()) + 2)[:, None]
    mask = (rows > lines.ilm_row) & (rows <= lines.rnfl_row)
    distance = distance_transform_edt(mask, sampling=(1, pixel_aspect))
    # The two deepest pixels of a column lie on either side of the layer's middle.
    return np.partition(distance, -2, axis=0)[-2:].sum(axis=0)
