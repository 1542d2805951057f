"""Record a training run in MLflow."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from rnfl_ray.engine.registry import mlflow_client, tracking_uri
from rnfl_ray.sources.files import home_folder

EXPERIMENT = "rnfl_ray"


@dataclass(frozen=True)
class TrackedRun:
    client: MlflowClient
    experiment_id: str
    id: str

    def log_settings(self, settings: dict[str, Any]) -> None:
        self.client.log_batch(self.id, params=[Param(k, str(v)) for k, v in settings.items()])

    def log_figures(self, steps: list[dict[str, float]]) -> None:
        """Log a curve, or single figures as a list of one."""
        now = int(time.time() * 1000)
        metrics = [
            Metric(name, value, now, step)
            for step, figures in enumerate(steps)
            for name, value in figures.items()
        ]
        self.client.log_batch(self.id, metrics)

    @contextmanager
    def child(self, name: str) -> Iterator["TrackedRun"]:
        with _open_run(
            self.client, self.experiment_id, name, {"mlflow.parentRunId": self.id}
        ) as run:
            yield run


@contextmanager
def tracked_run(name: str) -> Iterator[TrackedRun]:
    with mlflow_client() as client:
        with FileLock(home_folder() / "mlflow.lock"):
            experiment = client.get_experiment_by_name(EXPERIMENT)
            # A server chooses where files go. A database would use the working directory.
            local = tracking_uri().startswith("sqlite:")
            files = (home_folder() / "artifacts").as_uri() if local else None
            number = (
                experiment.experiment_id
                if experiment
                else client.create_experiment(EXPERIMENT, files)
            )
        with _open_run(client, number, name, {}) as run:
            yield run


@contextmanager
def _open_run(
    client: MlflowClient, experiment_id: str, name: str, tags: dict
) -> Iterator[TrackedRun]:
    run_id = client.create_run(experiment_id, tags=tags, run_name=name).info.run_id
    status = "FAILED"
    try:
        yield TrackedRun(client, experiment_id, run_id)
        status = "FINISHED"
    finally:
        client.set_terminated(run_id, status)
