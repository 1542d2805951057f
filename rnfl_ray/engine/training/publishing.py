"""After training: score what was held out, calibrate, evaluate, log and register."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rnfl_ray.core.schema import GLOBAL
from rnfl_ray.engine.registry import register_model
from rnfl_ray.engine.training.fitting import Fitted
from rnfl_ray.engine.training.held_out import (
    HeldOut,
    labelled_rows,
    predict_held_out,
    write_held_out,
)
from rnfl_ray.engine.training.model_card import headline, write_card
from rnfl_ray.engine.training.tracking import TrackedRun
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.networks.weights import pack_weights
from rnfl_ray.methods.runtimes.export import export_graph
from rnfl_ray.sources.files import home_folder
from rnfl_ray.sources.inputs import Input
from rnfl_ray.stats.calibration import calibrate, label_errors
from rnfl_ray.stats.evaluation import evaluate
from rnfl_ray.stats.splits import Split
from rnfl_ray.steps.examples import ExampleFolder
from rnfl_ray.steps.predictor import stacked_inputs

_IMAGES_TO_CHECK = 4


@dataclass(frozen=True)
class Experiment:
    """What was trained, and on which scans."""

    model: Model
    """Without its weights."""
    facts: dict[str, Any]
    images: list[Input]
    examples: ExampleFolder
    folds: list[Split]
    final: Split
    """What is registered. It holds out the test set."""

    @property
    def members(self) -> list[Split]:
        """The splits whose networks make up the registered model."""
        return self.folds if self.model.method.joins_folds else [self.final]

    @property
    def to_train(self) -> list[Split]:
        return list({split.name: split for split in (*self.folds, *self.members)}.values())


@dataclass(frozen=True)
class Trained:
    """A newly registered model."""

    reference: str
    """`models:/NAME/VERSION`."""
    run_id: str
    folder: Path
    """Has `model`, and the output folders `out_of_fold` and, if asked for, `test`."""
    facts: dict[str, Any]
    evaluations: dict[str, dict[str, Any]]
    """What `evaluate` gives for each of those output folders."""


def publish(run: TrackedRun, experiment: Experiment, fitted: dict[str, Fitted]) -> Trained:
    model, final = experiment.model, experiment.final

    def weights_of(splits: list[Split]) -> bytes:
        return pack_weights([fitted[split.name].weights for split in splits])

    def held_out(split: Split, members: list[Split]) -> list[HeldOut]:
        trained = replace(model, weights=weights_of(members))
        return predict_held_out(trained, split, experiment.images, experiment.examples)

    out_of_fold = [image for fold in experiment.folds for image in held_out(fold, [fold])]
    rows = labelled_rows(model, out_of_fold)
    # Each fold's interval and limits come from the other folds, so that its figures are honest.
    crossed = {f.name: calibrate(model, rows[rows.fold != f.name]) for f in experiment.folds}
    model = calibrate(model, rows)
    sets = {"out_of_fold": (out_of_fold, crossed)}
    if final.held_out:
        sets["test"] = (held_out(final, experiment.members), {final.name: model})

    folder = home_folder() / "runs" / run.id
    evaluations, headlines = {}, {}
    for title, (predicted, calibrated) in sets.items():
        write_held_out(folder / title, predicted, calibrated)
        evaluations[title] = evaluate(folder / title)
        headlines[title] = headline(evaluations[title]["models"][model.name])
        _log_output(run, folder / title, headlines[title])
    for split in experiment.to_train:
        _log_fold(run, split, fitted[split.name], rows[rows.fold == split.name])

    model = replace(model, weights=weights_of(experiment.members))
    model = export_graph(model, _some_inputs(experiment))
    model = replace(model, card=write_card(model, experiment.facts, headlines, rows))
    model.save(folder / "model")
    version = register_model(run.client, run.id, model, folder / "model")
    reference = f"models:/{model.name}/{version}"
    return Trained(reference, run.id, folder, experiment.facts, evaluations)


def _some_inputs(experiment: Experiment) -> np.ndarray | None:
    """A few of the user's own images, on which the exported graph must agree with torch."""
    prepared = (experiment.examples.load_prepared(n)[0] for n in range(len(experiment.images)))
    inputs = (image.inputs.get(experiment.model.name) for image in prepared)
    found = list(islice((pixels for pixels in inputs if pixels is not None), _IMAGES_TO_CHECK))
    return stacked_inputs(found) if found else None


def _log_output(run: TrackedRun, out: Path, figures: dict[str, float]) -> None:
    run.log_figures([{f"{out.name}_{name}": value for name, value in figures.items()}])
    for table in ("results.parquet", "profiles.parquet"):
        run.client.log_artifact(run.id, str(out / table), out.name)
    run.client.log_artifacts(run.id, str(out / "evaluation"), f"{out.name}/evaluation")


def _log_fold(run: TrackedRun, split: Split, fitted: Fitted, rows: pd.DataFrame) -> None:
    errors = label_errors(rows, GLOBAL)
    sides = ("training", "validation", "held_out")
    with run.child(split.name) as child:
        child.log_settings({f"{side}_scans": len(getattr(split, side)) for side in sides})
        child.log_figures(fitted.history)
        if len(errors):
            child.log_figures([{"global_mae_um": errors.abs().mean()}])
