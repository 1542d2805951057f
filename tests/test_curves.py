"""The filters for curves, against SciPy and NumPy on random curves of any length."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from rnfl_ray.oct import curves


@pytest.fixture(params=[1, 2, 5, 32, 128, 301])
def curve(request):
    return np.random.default_rng(request.param).normal(100, 10, request.param)


@pytest.mark.parametrize("columns", [1, 64, 256, 777])
def test_resampling_is_scipys(curve, columns):
    centres = [(np.arange(columns) + 0.5) * len(curve) / columns - 0.5]
    found = {
        0: curves.resample_nearest(curve, columns),
        1: curves.resample(curve, columns),
        3: curves.resample_smoothly(np.stack([-curve, curve]), columns)[1],
    }
    for order, ours in found.items():
        expected = ndimage.map_coordinates(curve, centres, order=order, mode="nearest")
        assert ours == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("border", "mode"), [(cv2.BORDER_REFLECT, "reflect"), (cv2.BORDER_REPLICATE, "nearest")]
)
def test_smoothing_is_scipys(curve, border, mode):
    expected = ndimage.gaussian_filter1d(curve, 1.3, mode=mode)
    assert curves.smoothed(curve, 1.3, border) == pytest.approx(expected)


@pytest.mark.parametrize("size", [1, 2, 7, 42])
def test_running_means_are_scipys(curve, size):
    expected = ndimage.uniform_filter1d(curve, size, mode="wrap")
    assert curves.running_means(curve[None], size)[0] == pytest.approx(expected)


@pytest.mark.parametrize("size", [1, 2, 4, 31])
def test_outliers_are_those_far_from_scipys_running_median(curve, size):
    medians = ndimage.median_filter(curve[None], (1, size), mode="nearest")[0]
    expected = np.flatnonzero(np.abs(curve - medians) > 12)
    assert np.array_equal(curves.outliers(curve, size, 12), expected)


def test_percentiles_are_numpys(curve):
    percents = (0, 5, 50, 99.5, 100)
    assert curves.percentiles(curve, *percents) == pytest.approx(np.percentile(curve, percents))
