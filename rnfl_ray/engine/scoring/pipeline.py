"""Lay the scoring workers out on a Ray cluster, and again whenever part of it is lost."""

import logging
from collections.abc import Generator
from dataclasses import replace
from typing import Any

from ray.data.exceptions import ExecutionTimeoutError
from ray.exceptions import RayError

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.engine.cluster import ray_session
from rnfl_ray.engine.scoring.capacity import Capacity, free_capacity
from rnfl_ray.engine.scoring.workers import (
    MeasureAndStore,
    Predict,
    Prepare,
    Unpack,
    plan_blocks,
)
from rnfl_ray.engine.streaming import Stage, block_size, stream_blocks
from rnfl_ray.methods.model import Model
from rnfl_ray.results.part_writer import PartWriter
from rnfl_ray.results.tasks import Task
from rnfl_ray.sources.requests import without_secrets

# Starting an actor costs about as much as scoring this many images, and starting a node this many.
_IMAGES_PER_ACTOR = 100
_IMAGES_PER_NEW_NODE = 20_000
_ACTORS_PER_GPU = 2
_FRUITLESS_TRIES = 3


def score_on_ray(
    tasks: list[Task],
    models: list[Model],
    options: Stated,
    writer: PartWriter,
    address: str | None,
    log: str,
) -> Generator[list[int], None, None]:
    """Yield the numbers of tasks as their rows are stored.

    Ray would restart a lost actor, but waits for ever if its node is gone and the others are full.
    So a loss ends the stream, and a new one takes what is left, sized for the cluster as it is.
    """
    with ray_session(log, address) as is_ours:
        fruitless = 0
        while tasks:
            capacity = free_capacity()
            # A cloud may have no GPU to give. Then the next try does without.
            if capacity.can_add_gpus and len(tasks) >= _IMAGES_PER_NEW_NODE and not fruitless:
                capacity = replace(capacity, gpus=capacity.gpus or 1)
            stages = plan_stages(tasks, models, options, writer, capacity, may_grow=not is_ours)
            blocks = plan_blocks(tasks, block_size(len(tasks), capacity.cores))
            done: set[int] = set()
            try:
                for numbers in stream_blocks(blocks, stages):
                    done.update(numbers)
                    yield numbers
                return
            except (RayError, ExecutionTimeoutError) as error:
                logging.getLogger("ray.data").warning("Starting over with what is left: %s", error)
                fruitless = 0 if done else fruitless + 1
                if fruitless == _FRUITLESS_TRIES:
                    cause = without_secrets(str(error).strip().splitlines()[-1])
                    raise UsageError(
                        f"Ray's workers keep failing ({cause}). See {without_secrets(log)}. "
                        "What was scored is kept for the next run."
                    ) from error
            tasks = [task for task in tasks if task.number not in done]


def plan_stages(
    tasks: list[Task],
    models: list[Model],
    options: Stated,
    writer: PartWriter,
    capacity: Capacity,
    may_grow: bool,
) -> list[Stage]:
    """Any stage may be the slow one, so each has enough actors to fill the idle cores.

    They reserve fractions of a core, which always fit: whole ones would deadlock a laptop.
    """
    cores, worthwhile = capacity.cores, -(-len(tasks) // _IMAGES_PER_ACTOR)

    def stage(worker: type, arguments: tuple, actors: int, cpus: float, gpus: float = 0) -> Stage:
        ray_options: dict[str, Any] = {"max_restarts": 0}
        if capacity.avoided_nodes and not gpus:
            nodes = ",".join(capacity.avoided_nodes)
            ray_options["label_selector"] = {"ray.io/node-id": f"!in({nodes})"}
        most = worthwhile if may_grow else 0
        return Stage(worker, arguments, min(actors, worthwhile), cpus, gpus, most, ray_options)

    if capacity.gpus:
        predict = stage(Predict, (models,), capacity.gpus * _ACTORS_PER_GPU, 0, 1 / _ACTORS_PER_GPU)
    else:
        predict = stage(Predict, (models,), cores, 0.3)
    stages = [
        stage(Prepare, (models, options), cores, 0.7 if capacity.gpus else 0.4),
        predict,
        stage(MeasureAndStore, (models, writer), -(-cores // 3), 0.2),
    ]
    if tars := {task.file.archive for task in tasks if task.file.is_streamed}:
        unpack = stage(Unpack, (block_size(len(tasks), cores),), min(len(tars), cores), 0.05)
        stages.insert(0, replace(unpack, most_actors=0))
    return stages
