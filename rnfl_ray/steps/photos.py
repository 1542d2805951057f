"""What happens to every photo before and after its method."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from rnfl_ray.core.errors import Finding, Reason
from rnfl_ray.core.eye import Eye
from rnfl_ray.core.photo import DiscPhoto, Photo
from rnfl_ray.core.scan import Source
from rnfl_ray.core.schema import Row
from rnfl_ray.core.sectors import SECTORS
from rnfl_ray.core.subsectors import SUBSECTORS
from rnfl_ray.fundus.finder import LIKELY_SIDE
from rnfl_ray.fundus.quality import check_photo
from rnfl_ray.fundus.views import as_rgb
from rnfl_ray.methods.disc_finder import find_disc
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.photo_method import PhotoMethod
from rnfl_ray.steps.case import Case

_SURE_SIDE = 0.995
_ENOUGH_DETAIL = 0.8
_PLAUSIBLE_UM = (25, 150)
_CENTRES = {name: place[0] for name, place in SECTORS.items()} | {
    name: place[1] for name, place in SUBSECTORS.items()
}
# A mirror image changes every sector but those straight above and below the disc.
_NEED_THE_EYE = {name for name, centre in _CENTRES.items() if centre not in (90, 270)}


def examine(case: Case, photo: Photo) -> DiscPhoto:
    """Find the disc and the eye's side, and judge the quality. Notes all that in the case."""
    rgb = as_rgb(photo.pixels)
    seen = find_disc(rgb)
    case.findings += check_photo(rgb, seen, photo.reduction)
    case.observed["image_columns"] = round(rgb.shape[1] * photo.reduction)
    source = seen.disc.scaled(photo.reduction)
    case.observed |= {"disc_x": source.x, "disc_y": source.y, "disc_diameter_px": source.diameter}

    likelier = Eye.OD if seen.right_eye > 0.5 else Eye.OS
    certainty, stated = max(seen.right_eye, 1 - seen.right_eye), case.geometry.eye
    if stated is None and certainty > LIKELY_SIDE:
        case.geometry = replace(case.geometry, eye=likelier, eye_source=Source.ANATOMY)
    elif stated not in (None, likelier) and certainty > _SURE_SIDE:
        message = (
            f"The {case.geometry.eye_source} gives the eye as {stated}, which was used, and the "
            f"anatomy as {likelier}. Correct the eye, or check that the photo is not mirrored."
        )
        case.findings.append(Finding(Reason.CONFLICTING_SOURCES, message))

    if (stated or likelier) == Eye.OD:
        return DiscPhoto(rgb, seen.disc, seen.field, mirrored=False)
    disc, field = (replace(part, x=rgb.shape[1] - 1 - part.x) for part in (seen.disc, seen.field))
    return DiscPhoto(cv2.flip(rgb, 1), disc, field, mirrored=True)


def photo_views(
    case: Case, photo: Photo, methods: Mapping[str, Any], reopen: Callable[[int], Photo]
) -> dict[str, DiscPhoto]:
    """The photo for each model. One that needs more detail has it decoded again, larger."""
    found, views = examine(case, photo), {}
    for name, method in methods.items():
        views[name] = found
        zoom = _ENOUGH_DETAIL * method.disc_px / found.disc.diameter
        if zoom > 1 and photo.reduction > 1:
            rgb = as_rgb(reopen(round(min(found.rgb.shape[:2]) * zoom)).pixels)
            zoom = rgb.shape[1] / found.rgb.shape[1]
            rgb = cv2.flip(rgb, 1) if found.mirrored else rgb
            disc, field = found.disc.scaled(zoom), found.field.scaled(zoom)
            views[name] = replace(found, rgb=rgb, disc=disc, field=field)
    return views


def estimate(case: Case, model: Model) -> tuple[Row, list[Finding]]:
    """The columns that the model was validated for, and any doubts about them."""
    method, limits = model.method, model.limits
    assert isinstance(method, PhotoMethod)
    row = method.measure(case.predictions[model.name], case.frames[model.name])
    if not all(np.isfinite(value) for value in row.values() if isinstance(value, float)):
        raise ValueError("the model gave no number")
    hidden = {*limits.withheld, *(() if case.geometry.eye else _NEED_THE_EYE)}
    row = {name: value for name, value in row.items() if name not in hidden}

    unfamiliar = limits.novelty is not None and row.get("novelty", 0) > limits.novelty
    if "rnfl_global_um" in row:
        row |= model.interval.columns(row["rnfl_global_um"], spread_um=1)
        unfamiliar |= not _PLAUSIBLE_UM[0] < row["rnfl_global_um"] < _PLAUSIBLE_UM[1]
    if model.reference and model.reference.covers(None, None, case.age):
        row |= model.reference.classes(row, case.age)
    if (flag := method.flag(row, limits.glaucoma_score)) is not None:
        row["glaucoma_flag"] = float(flag)
    message = "The photo is unlike those that the model learnt from. Look, and doubt the estimate."
    return row, [Finding(Reason.UNFAMILIAR, message)] if unfamiliar else []
