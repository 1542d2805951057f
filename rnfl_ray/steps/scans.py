"""From a scan's segmentation to its columns and profiles."""

from dataclasses import replace

import numpy as np

from rnfl_ray.core.errors import Finding
from rnfl_ray.core.normative import CITED
from rnfl_ray.core.schema import Row
from rnfl_ray.methods.base import Arrays
from rnfl_ray.methods.model import Model
from rnfl_ray.oct.quality import check_certainty, check_second_opinion
from rnfl_ray.oct.thickness import Segmentation, compare_with_device, thickness_columns
from rnfl_ray.steps.record import Record

Profile = dict[str, np.ndarray]


def measure_scan(
    record: Record, predictions: dict[str, Arrays], model: Model, judge: Model
) -> tuple[Row, list[Finding], Profile]:
    """`judge` decides whether the image is a circle scan at all, and may be the model itself."""
    found = _segment(record, predictions, model, judge)
    findings, profile = list(found.findings), dict(vars(found.boundaries))
    if record.device_lines:
        profile |= {f"device_{name}": line for name, line in vars(record.device_lines).items()}
    scale = record.geometry.axial_um_per_px
    if not scale:
        return dict(found.columns), findings, profile

    profile["thickness_um"] = thickness = found.thickness_px * scale
    if not np.isfinite(thickness).all():
        raise ValueError("the model gave no number")
    row = found.columns | thickness_columns(thickness, record.geometry)
    row["boundary_spread_um"] = float(found.spread_px.mean() * scale)
    row |= model.interval.columns(row["rnfl_global_um"], row["boundary_spread_um"])
    if record.device_lines:
        theirs, disputes = compare_with_device(thickness, record.device_lines.thickness_px * scale)
        row |= theirs
        findings += disputes
    findings += check_certainty(thickness, found.spread_px * scale)

    for reference in filter(None, (model.reference, *CITED)):
        if reference.covers(record.geometry.device, record.geometry.circle_diameter_mm, record.age):
            row |= reference.classes(row, record.age)
            profile |= reference.band(record.age)
            break
    return row, findings, profile


def _segment(
    record: Record, predictions: dict[str, Arrays], model: Model, judge: Model
) -> Segmentation:
    def run(which: Model) -> Segmentation:
        return which.method.measure(predictions[which.name], record.frames[which.name])

    judged = run(judge)
    if judge is model:
        return judged
    own = run(model)
    doubts = check_second_opinion(own.boundaries, judged.boundaries)
    return replace(own, findings=judged.findings + own.findings + doubts)
