"""How well results tell glaucoma from healthy eyes: ROC figures and the screening rules."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from rnfl_ray.core.schema import THICKNESS_COLUMNS, class_column
from rnfl_ray.core.screening import THINNED, global_rule, regional_rule
from rnfl_ray.core.sectors import CLOCK_HOURS, QUADRANTS
from rnfl_ray.stats.agreement import estimate, paired_rows, subject_draws
from rnfl_ray.stats.classification import confusion

_FIXED_SPECIFICITIES = (0.8, 0.9, 0.95)
_JOINT_REGIONS = {
    "superior_and_inferior_um": ["rnfl_superior_um", "rnfl_inferior_um"],
    "nasal_and_temporal_um": ["rnfl_nasal_um", "rnfl_temporal_um"],
}


def screening_figures(rows: pd.DataFrame) -> dict[str, Any]:
    """`rows` are one model's, with `subject` and `true_glaucoma`. Empty without both classes."""
    sick = rows.true_glaucoma.where(rows.true_glaucoma.isin([0, 1])).astype(float)
    if sick.nunique() < 2:
        return {}
    curves = {
        name: figures
        for name, values in regions(rows).items()
        if (figures := roc_figures(values, sick, rows.subject, name.endswith("_um")))
    }
    records = rows.filter(like="_class").to_dict("records")
    flags = {
        "glaucoma_flag": rows.glaucoma_flag,
        "global_rule": pd.Series(map(global_rule, records), rows.index),
        "regional_rule": pd.Series(map(regional_rule, records), rows.index),
    }
    rules = {
        name: confusion(flag.astype(float), sick, rows.subject)
        for name, flag in flags.items()
        if flag.notna().any()
    }
    return {"roc": curves, "rules": rules, "sector_pairs": _sector_pairs(rows, sick)}


def regions(rows: pd.DataFrame) -> pd.DataFrame:
    """Each value that an eye could be screened by."""
    values = rows[["glaucoma_score", *THICKNESS_COLUMNS, "gcipl_um"]].astype(float)
    joint = {
        name: values[parts].mean(axis=1, skipna=False) for name, parts in _JOINT_REGIONS.items()
    }
    return values.assign(**joint).dropna(axis=1, how="all")


def roc_figures(
    values: pd.Series, truth: pd.Series, subjects: pd.Series, lower_is_positive: bool = False
) -> dict[str, Any] | None:
    """A value at the `threshold` or past it counts as positive."""
    from sklearn.metrics import roc_curve  # It is optional.

    known, counts = paired_rows(values, truth)
    if truth[known].nunique() < 2:
        return None
    sign = -1 if lower_is_positive else 1
    scores, positive = sign * values[known].to_numpy(float), truth[known].to_numpy(float) == 1
    false_share, sensitivity, thresholds = roc_curve(positive, scores, drop_intermediate=False)

    def point(index: Any) -> dict[str, float | None]:
        return {
            "sensitivity": float(sensitivity[index]),
            "specificity": float(1 - false_share[index]),
            "threshold": float(sign * thresholds[index]) if index else None,
        }

    return counts | {
        "auc": estimate(_resampled_aucs(scores, positive, subjects[known])),
        "youden": point(np.argmax(sensitivity - false_share)),
        "at_specificity": {
            f"{level:g}": point(np.flatnonzero(false_share <= 1 - level + 1e-9)[-1])
            for level in _FIXED_SPECIFICITIES
        },
    }


def _resampled_aucs(scores: np.ndarray, positive: np.ndarray, subjects: pd.Series) -> pd.Series:
    """The chance that a positive outscores a negative: in the data, then in each draw."""
    ranks = np.unique(scores, return_inverse=True)[1]
    owners, names = pd.factorize(subjects)
    aucs = []
    for counts in subject_draws(len(names)):
        for weights in counts:
            sick, well = (
                np.bincount(ranks, weights[owners] * side) for side in (positive, ~positive)
            )
            pairs = sick.sum() * well.sum()
            aucs.append(sick @ (well.cumsum() - well / 2) / pairs if pairs else np.nan)
    return pd.Series(aucs)


def _sector_pairs(rows: pd.DataFrame, sick: pd.Series) -> list[dict[str, Any]]:
    """Screening by whether either of two sectors is thinned, for every pair."""
    for sectors in (CLOCK_HOURS, QUADRANTS):
        classes = rows[list(map(class_column, sectors))].dropna(axis=1, how="all").dropna()
        if len(classes.columns) and sick[classes.index].nunique() == 2:
            thinned, truth = classes.isin(THINNED), sick[classes.index]
            return [
                {
                    "sectors": [name.removesuffix("_class") for name in pair],
                    "sensitivity": float(
                        (either := thinned[list(pair)].any(axis=1))[truth == 1].mean()
                    ),
                    "specificity": float(1 - either[truth == 0].mean()),
                }
                for pair in combinations(classes.columns, 2)
            ]
    return []
