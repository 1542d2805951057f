"""What happens to every photo before and after its method."""

from dataclasses import replace

import cv2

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
from rnfl_ray.methods.base import Arrays, Method
from rnfl_ray.methods.disc_finder import find_disc
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.photo_method import PhotoMethod
from rnfl_ray.steps.record import Record

_SURE_SIDE = 0.995
_ENOUGH_DETAIL = 0.8
_PLAUSIBLE_UM = (25, 150)
_CENTRES = {name: place[0] for name, place in SECTORS.items()} | {
    name: place[1] for name, place in SUBSECTORS.items()
}
# A mirror image changes every sector but those straight above and below the disc.
_NEED_THE_EYE = {name for name, centre in _CENTRES.items() if centre not in (90, 270)}


def examine(record: Record, photo: Photo) -> tuple[Record, DiscPhoto]:
    """Find the disc and the eye's side, and judge the photo's quality."""
    rgb = as_rgb(photo.pixels)
    seen = find_disc(rgb)
    findings = [*record.findings, *check_photo(rgb, seen, photo.reduction)]
    disc_x, disc_y = photo.to_source.apply(seen.disc.x, seen.disc.y)
    columns = {
        **record.columns,
        "image_columns": round(rgb.shape[1] * photo.reduction),
        "disc_x": disc_x,
        "disc_y": disc_y,
        "disc_diameter_px": seen.disc.diameter * photo.reduction,
    }

    geometry, stated = record.geometry, record.geometry.eye
    likelier = Eye.OD if seen.right_eye > 0.5 else Eye.OS
    certainty = max(seen.right_eye, 1 - seen.right_eye)
    if stated is None and certainty > LIKELY_SIDE:
        geometry = replace(geometry, eye=likelier, eye_source=Source.ANATOMY)
    elif stated not in (None, likelier) and certainty > _SURE_SIDE:
        message = (
            f"The {geometry.eye_source} gives the eye as {stated}, which was used, and the "
            f"anatomy as {likelier}. Correct the eye, or check that the photo is not mirrored."
        )
        findings.append(Finding(Reason.CONFLICTING_SOURCES, message))
    record = replace(record, geometry=geometry, findings=tuple(findings), columns=columns)

    if (stated or likelier) == Eye.OD:
        return record, DiscPhoto(rgb, seen.disc, seen.field, mirrored=False)
    disc, field = (replace(part, x=rgb.shape[1] - 1 - part.x) for part in (seen.disc, seen.field))
    return record, DiscPhoto(cv2.flip(rgb, 1), disc, field, mirrored=True)


def with_enough_detail(found: DiscPhoto, photo: Photo, method: Method) -> DiscPhoto:
    """If a method needs more detail than the reduced photo has, it is decoded again, larger."""
    assert isinstance(method, PhotoMethod)
    zoom = _ENOUGH_DETAIL * method.disc_px / found.disc.diameter
    if zoom <= 1 or photo.enlarged is None:
        return found
    rgb = as_rgb(photo.enlarged(round(min(found.rgb.shape[:2]) * zoom)))
    zoom = rgb.shape[1] / found.rgb.shape[1]
    rgb = cv2.flip(rgb, 1) if found.mirrored else rgb
    return replace(found, rgb=rgb, disc=found.disc.scaled(zoom), field=found.field.scaled(zoom))


def estimate(record: Record, prediction: Arrays, model: Model) -> tuple[Row, list[Finding]]:
    """The columns that the model was validated for, and any doubts about them."""
    method, limits = model.method, model.limits
    assert isinstance(method, PhotoMethod)
    row = method.measure(prediction, record.frames[model.name])
    hidden = {*limits.withheld, *(() if record.geometry.eye else _NEED_THE_EYE)}
    row = {name: value for name, value in row.items() if name not in hidden}

    unfamiliar = limits.novelty is not None and row.get("novelty", 0) > limits.novelty
    if "rnfl_global_um" in row:
        row |= model.interval.columns(row["rnfl_global_um"], spread_um=1)
        unfamiliar |= not _PLAUSIBLE_UM[0] < row["rnfl_global_um"] < _PLAUSIBLE_UM[1]
    if model.reference and model.reference.covers(None, None, record.age):
        row |= model.reference.classes(row, record.age)
    if (flag := method.flag(row, limits.glaucoma_score)) is not None:
        row["glaucoma_flag"] = float(flag)
    message = "The photo is unlike those that the model learnt from. Look, and doubt the estimate."
    return row, [Finding(Reason.UNFAMILIAR, message)] if unfamiliar else []
