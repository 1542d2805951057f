"""Support vector machines with a Gaussian kernel, tuned by random search and kept as arrays."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rnfl_ray.methods.base import Arrays

_INNER_FOLDS = 5
# The kernel matrix has this many rows and columns. More rows are sampled down to it.
MOST_ROWS = 8000


def fit_svm(
    features: np.ndarray,
    targets: np.ndarray,
    subjects: np.ndarray,
    trials: int,
    rng: np.random.Generator,
) -> Arrays:
    """Regress float targets, or tell integer ones apart, each class against the rest."""
    from sklearn.model_selection import GroupKFold

    kept = rng.permutation(len(features))[:MOST_ROWS]
    features, targets, subjects = features[kept], targets[kept], subjects[kept]
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-6
    vectors = ((features - mean) / spread).astype(np.float32)
    distances = _squared_distances(vectors, vectors)
    is_regression = targets.dtype.kind == "f"
    centre, scale = (targets.mean(), targets.std() or 1) if is_regression else (0, 1)
    if is_regression:
        columns = ((targets - centre) / scale)[:, None]
    else:
        columns = targets[:, None] == np.arange(targets.max() + 1)

    folds = min(_INNER_FOLDS, len(set(subjects)))
    splits = list(GroupKFold(folds).split(vectors, groups=subjects)) if folds > 1 else []

    def error(trial: np.ndarray) -> float:
        kernel, found = np.exp(-trial[0] * distances), np.zeros(columns.shape)
        for fit, check in splits:
            duals, offsets = _solve(kernel[np.ix_(fit, fit)], columns[fit], *trial[1:])
            found[check] = kernel[np.ix_(check, fit)] @ duals + offsets
        if is_regression:
            return float(np.abs(found - columns).mean())
        missed = found.argmax(axis=1) != targets
        return float(np.mean([missed[targets == kind].mean() for kind in set(targets)]))

    # Kernel width, cost of an error, and the error that regression ignores.
    candidates = 10 ** rng.uniform([-2, -1, -2], [0.5, 2, -0.3], (trials, 3))
    gamma, cost, epsilon = min(candidates, key=error)
    duals, offsets = _solve(np.exp(-gamma * distances), columns, cost, epsilon)
    support = duals.any(axis=1)
    return {
        "mean": mean,
        "spread": spread,
        "vectors": vectors[support],
        "gamma": np.array([gamma]),
        "duals": duals[support] * scale,
        "offsets": offsets * scale + centre,
    }


def apply_svm(svm: Mapping[str, Any], features: Any) -> Any:
    """(rows, 1) values, or (rows, classes) margins of which the largest wins.

    It takes NumPy arrays or torch tensors alike, so that an SVM can be part of a graph.
    """
    vectors = (features - svm["mean"]) / svm["spread"]
    kernel = math.e ** (-svm["gamma"] * _squared_distances(vectors, svm["vectors"]))
    return kernel @ svm["duals"] + svm["offsets"]


def _solve(
    kernel: np.ndarray, columns: np.ndarray, cost: float, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.svm import SVC, SVR

    duals, offsets = np.zeros(columns.shape), np.zeros(columns.shape[1])
    for number, column in enumerate(columns.T):
        if column.dtype != bool:
            machine = SVR(kernel="precomputed", C=cost, epsilon=epsilon)
        elif column.any() and not column.all():
            machine = SVC(kernel="precomputed", C=cost, class_weight="balanced")
        else:  # A small fold may lack a class.
            offsets[number] = 1 if column[0] else -1
            continue
        machine.fit(kernel, column)
        duals[machine.support_, number] = machine.dual_coef_[0]
        offsets[number] = machine.intercept_[0]
    return duals, offsets


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Per feature, so that one range of kernel widths suits any number of them."""
    squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    return squares.clip(0) / first.shape[1]
