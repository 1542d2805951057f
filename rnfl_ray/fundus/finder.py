"""Find the optic disc, its size and the eye's side with two small networks.

The first searches the whole field. The second looks closely at what the first proposes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from rnfl_ray.core.photo import Disc, is_crop
from rnfl_ray.fundus.views import cut, field_of_view, has_dark_corners, standardise

# Takes standardised views and gives cells of six outputs, both as (batch, rows, columns, channels).
Network = Callable[[np.ndarray], np.ndarray]

# Both networks give, in this order: is it a disc, the offset to its centre (x, y), the logarithm
# of its size, is it a right eye, is it swollen. The answers to the questions are logits.
DISC, X, Y, SIZE, RIGHT, SWOLLEN = range(6)
LIKELY_SIDE = 0.7
CELL_PX = 8
SEARCHED_DISC_PX = 18
CLOSE_UP_PX = 64
CLOSE_UP_DIAMETERS = 2.2

# The field's long side at which the disc is about 18 px: in a whole photo, and in a crop.
_SEARCH_SIDES = (128, 44)
_MOST_PROPOSALS = 3
_RIVAL_LOGITS = 3


@dataclass(frozen=True)
class SeenDisc:
    """The likeliest disc in a picture, with probabilities from 0 to 1."""

    disc: Disc
    field: Disc
    is_disc: float
    right_eye: float
    swollen: float


def locate_disc(rgb: np.ndarray, search: Network, close_up: Network) -> SeenDisc:
    """Always answers. Whether there is a disc at all is for `is_disc` to say."""
    field = field_of_view(rgb)
    proposals = sorted(_propose(rgb, field, search), key=lambda found: -found[1][DISC])
    rivals = [p for p in proposals if p[1][DISC] > proposals[0][1][DISC] - _RIVAL_LOGITS]
    checked = [(*_look_closely(rgb, d, close_up), far) for d, far in rivals[:_MOST_PROPOSALS]]
    disc, _, far = max(checked, key=lambda found: found[1][DISC] + found[2][DISC])
    disc, near = _look_closely(rgb, disc, close_up)
    # The search sees the vessel arcades and the fovea, which tell the side better than the disc.
    side = near[RIGHT] + (0.5 if is_crop(disc, field) else 2) * far[RIGHT]
    logits = np.array([near[DISC] + min(far[DISC], 0), side, near[SWOLLEN]], float)
    return SeenDisc(disc, field, *(0.5 + np.tanh(logits / 2) / 2).tolist())


def _propose(rgb: np.ndarray, field: Disc, search: Network) -> list[tuple[Disc, np.ndarray]]:
    square = cut(rgb, field, 1, _SEARCH_SIDES[0])
    proposals = []
    for side in _SEARCH_SIDES[: 1 if has_dark_corners(square) else 2]:
        view = standardise(cv2.resize(square, (side, side), interpolation=cv2.INTER_AREA))
        margin = 2 * CELL_PX if side < _SEARCH_SIDES[0] else 0
        view = cv2.copyMakeBorder(view, *(margin,) * 4, cv2.BORDER_CONSTANT)
        cells = search(view[None])[0]
        likeness = np.ascontiguousarray(cells[..., DISC])
        peaks = likeness == cv2.dilate(likeness, np.ones((3, 3), np.uint8))
        peaks &= likeness >= likeness.max() - _RIVAL_LOGITS
        scale = field.diameter / side
        for row, column in np.argwhere(peaks):
            cell = cells[row, column]
            place = (np.array([column, row]) + cell[[X, Y]]) * CELL_PX - margin - (side - 1) / 2
            x, y = np.clip(place * scale + (field.x, field.y), 0, (rgb.shape[1] - 1, len(rgb) - 1))
            size = SEARCHED_DISC_PX * np.exp(cell[SIZE].clip(-1, 1)) * scale
            proposals.append((Disc(float(x), float(y), float(size)), cell))
    return proposals


def _look_closely(rgb: np.ndarray, disc: Disc, close_up: Network) -> tuple[Disc, np.ndarray]:
    """Averaged with the mirror image, so that left and right eyes are treated alike."""
    view = standardise(cut(rgb, disc, CLOSE_UP_DIAMETERS, CLOSE_UP_PX))
    plain, mirrored = close_up(np.stack([view, view[:, ::-1]]))[:, 0, 0]
    mirrored[[X, RIGHT]] *= -1
    seen = (plain + mirrored) / 2
    place = seen[[X, Y]].clip(-0.6, 0.6) * disc.diameter + (disc.x, disc.y)
    x, y = np.clip(place, 0, (rgb.shape[1] - 1, rgb.shape[0] - 1))
    size = disc.diameter * np.exp(seen[SIZE].clip(-0.5, 0.5))
    return Disc(float(x), float(y), float(size)), seen
