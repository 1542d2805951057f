"""Give a model a normative reference from the user's own healthy eyes."""

from dataclasses import replace

import pandas as pd

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.normative import Reference
from rnfl_ray.core.scan import Device
from rnfl_ray.engine.models import resolve_model
from rnfl_ray.results.store import Store
from rnfl_ray.sources.files import Location, locate
from rnfl_ray.stats.calibration import score_limit
from rnfl_ray.stats.evaluation import with_subjects_and_groups
from rnfl_ray.stats.references import FEWEST_SUBJECTS, fit_reference, healthy_rows

_RING_SPREAD_MM = 0.4


def add_reference(results: Location, out: Location, *, model: Location) -> Reference:
    """Save a copy of `model` in the new folder `out`, with limits fitted to its healthy eyes.

    `results` is an output folder in which that model scored them.
    """
    files, path = locate(out)
    if files.exists(path) and files.ls(path):
        raise UsageError(f"{out} is not empty. Give a new folder for the model.")
    chosen, table = resolve_model(model), Store(results).results()
    healthy = healthy_rows(table[(table.model == chosen.name) & table.usable])
    reference = fit_reference(with_subjects_and_groups(healthy), "own data")
    if reference is None:
        raise UsageError(
            f"{results} has {len(healthy)} usable rows of healthy eyes from {chosen.name}, and "
            f"{FEWEST_SUBJECTS} subjects with a thickness are needed. Score a manifest that marks "
            "them with true_glaucoma 0 or the group 'healthy'."
        )
    reference = reference.model_copy(update=_scanner(healthy))
    limits = chosen.limits.model_copy(update={"glaucoma_score": score_limit(chosen, healthy)})
    replace(chosen, reference=reference, limits=limits).save(out)
    return reference


def _scanner(healthy: pd.DataFrame) -> dict[str, object]:
    """Limits hold for one device and one ring size."""
    named = healthy.reindex(columns=["oct_device", "device"]).astype("string")
    devices, rings = set(named.oct_device.fillna("")), healthy.circle_diameter_mm.dropna()
    others = named.device[named.oct_device == Device.OTHER].str.lower().nunique()
    if (
        len(devices) > 1
        or others > 1
        or (len(rings) and rings.max() - rings.min() > _RING_SPREAD_MM)
    ):
        raise UsageError("The healthy eyes mix devices or ring sizes. Score and fit each apart.")
    device = devices.pop()
    return {
        "device": Device(device) if device else None,
        "circle_diameter_mm": float(rings.median()) if len(rings) else None,
    }
