"""Compare an output folder's results with the labels that came with them."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype

from rnfl_ray.core.errors import Status, UsageError
from rnfl_ray.core.extras import require_extra
from rnfl_ray.core.scan import Boundaries, Geometry
from rnfl_ray.core.schema import GLOBAL, RESULT_COLUMNS, Row
from rnfl_ray.core.sectors import ScanOrder
from rnfl_ray.core.subsectors import SUBSECTORS
from rnfl_ray.oct.thickness import thickness_columns
from rnfl_ray.readers.labels import label_file, read_label
from rnfl_ray.results.store import Store, without_duplicates
from rnfl_ray.sources.files import Location, write_bytes
from rnfl_ray.sources.manifests.columns import LABEL_FILES
from rnfl_ray.sources.requests import overlapped
from rnfl_ray.stats.agreement import agreement, mean_estimates
from rnfl_ray.stats.group_tests import group_tests
from rnfl_ray.stats.model_pairs import model_pairs
from rnfl_ray.stats.overlap import overlap
from rnfl_ray.stats.photo_figures import photo_figures
from rnfl_ray.stats.plots import draw_plots, draw_roc
from rnfl_ray.stats.screening_figures import regions, screening_figures

FORMAT_VERSION = 1
_NUMERIC_RESULTS = [
    column.name
    for column in RESULT_COLUMNS
    if column.type is float and column.name not in SUBSECTORS
]


def evaluate(out: Location) -> dict[str, Any]:
    """Compare every `true_*` column with its result, model by model.

    Returns the figures, and writes them with their plots to `out/evaluation`.
    """
    require_extra("evaluate", "Evaluating")
    store = Store(out)
    results = without_duplicates(store.results())
    if not any(name.startswith("true_") for name in results):
        raise UsageError(f"{store} has no labels. Score a manifest with true_* columns.")
    results = with_subjects_and_groups(results)
    details = _profile_details(results, store)

    numeric = _NUMERIC_RESULTS + [
        name for name in store.method_columns() if is_float_dtype(results[name])
    ]

    models = {}
    for name, rows in results.groupby(results.model.fillna("no model")):
        models[name] = figures = _model_figures(rows, details.reindex(rows.index), numeric)
        plots: dict[str, bytes] = {}
        if figures["columns"].get(GLOBAL, {}).get("all", {}).get("n"):
            scans = _global_thickness(rows, details.reindex(rows.index))
            figures["tests"] = group_tests(scans)
            plots |= draw_plots(scans, figures["columns"][GLOBAL]["all"], name)
        if curves := figures.get("screening", {}).get("roc"):
            plots["roc.png"] = draw_roc(regions(rows), rows.true_glaucoma, curves, name)
        folder = re.sub(r"[^\w-]", "_", name)
        for file, png in plots.items():
            write_bytes(store.path(f"evaluation/{folder}/{file}"), png)

    evaluation = {"format_version": FORMAT_VERSION, "models": models, "pairs": model_pairs(results)}
    text = json.dumps(evaluation, indent=2, allow_nan=False)
    write_bytes(store.path("evaluation/evaluation.json"), text.encode())
    return evaluation


def with_subjects_and_groups(results: pd.DataFrame) -> pd.DataFrame:
    known = results.reindex(columns=["subject", "group"]).astype(object)
    return results.assign(
        subject=known.subject.fillna("image " + results.id).astype(str),
        group=known.group.fillna("ungrouped").astype(str),
    )


def _profile_details(results: pd.DataFrame, store: Store) -> pd.DataFrame:
    """What needs the lines: overlap with the label, and the label's and the device's thickness."""
    place = {key: i for i, key in enumerate(zip(results.id, results.model, strict=True))}
    rows = results.to_dict("records")

    def details(profile: Row) -> tuple[int, Row]:
        index = place[profile["id"], profile["model"]]
        return index, _row_details(rows[index], profile)

    # Each reads a label file, which may be in a bucket.
    found = overlapped(details, (p for p in store.profiles() if (p["id"], p["model"]) in place))
    return pd.DataFrame.from_dict(dict(found), orient="index")


def _row_details(row: Row, profile: Row) -> Row:
    scale, height = row["axial_um_per_px"], int(row["image_rows"])
    geometry = Geometry(order=ScanOrder(row["scan_order"]) if pd.notna(row["scan_order"]) else None)
    lines = {"ours": Boundaries(profile["ilm_row"], profile["rnfl_row"])}
    if profile["device_ilm_row"] is not None:
        lines["device"] = Boundaries(profile["device_ilm_row"], profile["device_rnfl_row"])

    details: Row = {}
    truth = read_label(row, row["manifest"], len(profile["ilm_row"]), height)
    if truth:
        for whose, found in lines.items():
            details |= {f"{whose}:{k}": v for k, v in overlap(found, truth, height, scale).items()}
    for whose, theirs in (("true", truth), ("device", lines.get("device"))):
        if theirs and pd.notna(scale):
            columns = thickness_columns(theirs.thickness_px * scale, geometry)
            details |= {f"{whose}_{name}": value for name, value in columns.items()}
    return details


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table:
        return pd.Series(np.nan, table.index)
    try:
        return table[name].astype(float)
    except ValueError as error:
        raise UsageError(f"{name} is not all numbers ({error}). Correct the manifest.") from None


def _truth(rows: pd.DataFrame, details: pd.DataFrame, name: str) -> pd.Series:
    """The manifest's figure, or else the thickness between the label's boundaries."""
    return _column(rows, f"true_{name}").fillna(_column(details, f"true_{name}"))


def _global_thickness(rows: pd.DataFrame, details: pd.DataFrame) -> pd.DataFrame:
    return rows[["subject", "group"]].assign(
        eye=rows.eye.fillna("unknown"),
        truth=_truth(rows, details, GLOBAL),
        ours=rows[GLOBAL],
        device=_column(details, f"device_{GLOBAL}"),
    )


def _model_figures(rows: pd.DataFrame, details: pd.DataFrame, numeric: list[str]) -> dict[str, Any]:
    """`numeric` names the result columns that a label can be compared with."""
    has_label_file = pd.Series([bool(label_file(r)) for r in rows.to_dict("records")], rows.index)
    groups = {name: part.index for name, part in rows.groupby("group")}

    def overall_and_by_group(compute: Any) -> dict[str, Any]:
        by_group = (
            {name: compute(index) for name, index in groups.items()} if len(groups) > 1 else {}
        )
        return {"all": compute(rows.index), "groups": by_group}

    columns = {}
    for name in numeric:
        truth, device = _truth(rows, details, name), _column(details, f"device_{name}")
        if truth.notna().any():
            # A label file still counts as a label when there is no result to read it for.
            labelled = truth.notna() | (has_label_file & name.startswith("rnfl_"))
            table = pd.DataFrame({"ours": rows[name], "truth": truth, "device": device})
            table = table.assign(subject=rows.subject, labelled=labelled)
            columns[name] = overall_and_by_group(lambda index, t=table: _compare(t.loc[index]))

    further = photo_figures(rows)
    if "true_glaucoma" in rows and (screening := screening_figures(rows)):
        further["screening"] = screening
    compared = {f"true_{name}" for name in (*columns, *SUBSECTORS)} | set(LABEL_FILES)
    compared |= {
        further.get("target", {}).get("label"),
        "true_glaucoma" if "screening" in further else "",
    }
    figures = {
        "rows": len(rows),
        "subjects": rows.subject.nunique(),
        "status": {str(status): int((rows.status == status).sum()) for status in Status},
        "reasons": rows.reason.value_counts().to_dict(),
        "columns": columns,
        "labels_without_result_column": [
            name for name in rows if name.startswith("true_") and name not in compared
        ],
        "interval": _interval_figures(rows, _truth(rows, details, GLOBAL)),
    }
    if has_label_file.any():
        figures["segmentation"] = overall_and_by_group(
            lambda i: _segmentation(details.loc[i][has_label_file[i]], rows.subject)
        )
    return figures | further


def _compare(table: pd.DataFrame) -> dict[str, Any]:
    figures = agreement(table.ours, table.truth, table.subject)
    figures["without_result"] = int(table.labelled.sum()) - figures["n"]
    known = table[table.device.notna() & table.truth.notna()]
    if len(known):
        figures["device"] = agreement(known.device, known.truth, known.subject)
        figures["ours_where_device_known"] = agreement(known.ours, known.truth, known.subject)
    return figures


def _segmentation(labelled: pd.DataFrame, subjects: pd.Series) -> dict[str, Any]:
    def means(whose: str) -> dict[str, Any]:
        values = labelled.filter(regex=f"^{whose}:").dropna(how="all")
        values = values.rename(columns=lambda name: name.partition(":")[2])
        estimates = mean_estimates(values, subjects[values.index]) if len(values) else {}
        return {"n": len(values)} | estimates

    ours, device = means("ours"), means("device")
    ours["without_result"] = len(labelled) - ours["n"]
    return ours | ({"device": device} if device["n"] else {})


def _interval_figures(rows: pd.DataFrame, truth: pd.Series) -> dict[str, Any] | None:
    low, high = rows.rnfl_global_low_um, rows.rnfl_global_high_um
    known = truth.notna() & low.notna()
    if not known.any():
        return None
    covered = pd.DataFrame({"coverage": truth.between(low, high)[known]})
    half_width = float((high - low)[known].median() / 2)
    return mean_estimates(covered, rows.subject[known]) | {"median_half_width_um": half_width}
