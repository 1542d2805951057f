"""Quality control of photos, on the disc at one fixed scale, so that image size does not matter."""

import cv2
import numpy as np

from rnfl_ray.core.errors import Finding, ImageError, Reason
from rnfl_ray.fundus.finder import SeenDisc
from rnfl_ray.fundus.views import cut

# The promise is 48 px. The margin is for the error of the measured diameter.
_SMALLEST_DISC_PX = 40
_JUDGED_DISC_PX = 40
_JUDGED_DIAMETERS = 1.6
_SIDE = round(_JUDGED_DISC_PX * _JUDGED_DIAMETERS)
# Each pixel's distance from the middle of the judged view, in disc diameters.
_RADIUS = np.hypot(*(np.indices((_SIDE, _SIDE)) - (_SIDE - 1) / 2)) / _JUDGED_DISC_PX

_NO_DISC, _SURE_DISC = 0.5, 0.9
_SWOLLEN = 0.1
_LEAST_IN_VIEW = 0.9
_LEAST_BRIGHTNESS = 80
_MOST_GLARE = 0.25
_LEAST_CONTRAST = 0.028
_LEAST_SHARPNESS = 0.41


def check_photo(rgb: np.ndarray, seen: SeenDisc, reduction: float) -> list[Finding]:
    """Raises `ImageError` if there is no disc to estimate from."""
    if seen.is_disc < _NO_DISC:
        message = "No optic disc was found. Give a sharp, well-lit fundus photo that shows it."
        raise ImageError(Reason.NO_DISC, message)
    if (diameter := seen.disc.diameter * reduction) < _SMALLEST_DISC_PX:
        message = f"The disc is {diameter:.0f} px across, and 48 are needed. Export a larger image."
        raise ImageError(Reason.TOO_SMALL, message)

    view = appearance(rgb, seen)
    doubts = [
        (view["brightness"] < _LEAST_BRIGHTNESS, Reason.TOO_DARK, "The photo is too dark."),
        (view["in_view"] < _LEAST_IN_VIEW, Reason.UNUSUAL_ANATOMY, "The disc is partly cut off."),
        (view["glare"] > _MOST_GLARE, Reason.WASHED_OUT, "The disc is overexposed."),
        (view["contrast"] < _LEAST_CONTRAST, Reason.WASHED_OUT, "The photo is washed out."),
        (view["sharpness"] < _LEAST_SHARPNESS, Reason.BLURRED, "The photo is blurred."),
    ]
    findings = [Finding(why, f"{text} Take it again.") for fails, why, text in doubts if fails]
    if seen.swollen > _SWOLLEN:
        message = "The disc has no clear margin and may be swollen, which no model knows. Look."
        findings.append(Finding(Reason.UNFAMILIAR, message))
    if seen.is_disc < _SURE_DISC:
        findings.append(Finding(Reason.UNFAMILIAR, "What was found may not be the disc. Look."))
    return findings


def appearance(rgb: np.ndarray, seen: SeenDisc) -> dict[str, float]:
    """Measures of the disc and its surroundings. Vessels show best in green."""
    view = cut(rgb, seen.disc, _JUDGED_DIAMETERS, _SIDE, cv2.BORDER_REFLECT)
    green = view[..., 1].astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(green, (0, 0), width) for width in (0.7, 1.6, 4))
    lit = _brightest_channel(cut(rgb, seen.disc, _JUDGED_DIAMETERS, _SIDE)) > 10
    # A red-free photo lacks the brightest channel.
    red_free_gain = 1.6 if np.array_equal(view[..., 0], view[..., 1]) else 1
    detail = np.abs(middle - coarse).mean() + 1e-6
    return {
        "in_view": float(lit[_RADIUS < 0.6].mean()),
        "brightness": float(np.percentile(_brightest_channel(view), 90)) * red_free_gain,
        "glare": float((green[_RADIUS < 0.5] > 250).mean()),
        "contrast": float(np.abs(fine - coarse).mean() / (green.mean() + 1)),
        "sharpness": float(np.abs(fine - middle).mean() / detail),
    }


def _brightest_channel(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(rgb)
    return cv2.max(cv2.max(red, green), blue)
