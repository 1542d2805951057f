"""Resample and filter curves that have one value for each column of a scan.

scipy.ndimage has all of these, but importing it takes longer than scoring thirty scans.
"""

from functools import lru_cache

import cv2
import numpy as np

# Filtering values with this kernel gives the coefficients of the cubic B-spline through them
# (Unser et al., IEEE Trans. Signal Process. 41:834, 1993).
_SPLINE_FILTER = np.sqrt(3) * (np.sqrt(3) - 2) ** np.abs(np.arange(-16, 17))
_SPLINE_REACH = 2


def resample(curve: np.ndarray, columns: int) -> np.ndarray:
    """Sample a curve at the centres of another number of columns, linearly."""
    return np.interp(_centres(len(curve), columns), np.arange(len(curve)), curve)


def resample_nearest(curve: np.ndarray, columns: int) -> np.ndarray:
    """Like `resample`, for labels, which must not be mixed."""
    return curve[(_centres(len(curve), columns) + 0.5).astype(int)]


def resample_smoothly(curves: np.ndarray, columns: int) -> np.ndarray:
    """Like `resample` for each row of an array, by a cubic spline. The ends continue level."""
    padded = cv2.copyMakeBorder(
        curves.astype(float), 0, 0, _SPLINE_REACH, _SPLINE_REACH, cv2.BORDER_REPLICATE
    )
    coefficients = _filtered(padded, _SPLINE_FILTER, cv2.BORDER_REPLICATE)
    knots, weights = _spline_weights(curves.shape[1], columns)
    return (coefficients.take(knots, axis=1) * weights).sum(axis=1)


def smoothed(curve: np.ndarray, sigma: float, border: int) -> np.ndarray:
    """Blur a curve with a Gaussian. `border` is OpenCV's rule for the values past its ends."""
    kernel = cv2.getGaussianKernel(2 * int(4 * sigma + 0.5) + 1, sigma)
    return _filtered(curve[None], kernel, border)[0]


def running_means(curves: np.ndarray, size: int) -> np.ndarray:
    """The mean of `size` columns around each column, for each row. The ends wrap around."""
    before, after = size // 2, (size - 1) // 2
    wrapped = cv2.copyMakeBorder(curves.astype(float), 0, 0, before + 1, after, cv2.BORDER_WRAP)
    sums = wrapped.cumsum(axis=1)
    return (sums[:, size:] - sums[:, :-size]) / size


def outliers(curve: np.ndarray, size: int, limit: float) -> np.ndarray:
    """The columns that are over `limit` from the median of the `size` columns around them."""
    # Medians are slow, and are needed only where some neighbour is that far away.
    neighbours, row = np.ones((1, size), np.uint8), curve[None]
    farthest = np.maximum(cv2.dilate(row, neighbours) - row, row - cv2.erode(row, neighbours))
    suspects = np.flatnonzero(farthest > limit)
    around = curve.take(suspects[:, None] + np.arange(size) - size // 2, mode="clip")
    medians = np.sort(around, axis=1)[:, size // 2]
    return suspects[np.abs(curve[suspects] - medians) > limit]


def percentiles(values: np.ndarray, *percents: float) -> list[float]:
    """What `np.percentile` gives. For a few thousand values, sorting is several times as fast."""
    ordered = np.sort(values, axis=None)
    found = []
    for percent in percents:
        index, share = divmod((len(ordered) - 1) * percent / 100, 1)
        low, high = (float(ordered[min(int(index) + step, len(ordered) - 1)]) for step in (0, 1))
        found.append(low + (high - low) * share)
    return found


def _centres(length: int, columns: int) -> np.ndarray:
    """Where the centres of `columns` new columns lie among `length` old ones."""
    return (np.arange(columns) + 0.5) * length / columns - 0.5


def _filtered(curves: np.ndarray, kernel: np.ndarray, border: int) -> np.ndarray:
    return cv2.sepFilter2D(curves, cv2.CV_64F, kernel, np.ones(1), borderType=border)


@lru_cache(maxsize=16)
def _spline_weights(length: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The four coefficients that make each new column, and their weights, as (4, columns)."""
    position = _centres(length, columns) + _SPLINE_REACH
    knots = position.astype(int) + np.arange(-1, 3)[:, None]
    distance = np.abs(position - knots)
    return knots, ((2 - distance) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
