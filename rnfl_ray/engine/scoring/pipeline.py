"""Lay the scoring stages out on a Ray cluster, and again whenever part of it is lost."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import ray.data
from ray.data.exceptions import ExecutionTimeoutError
from ray.exceptions import RayError

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.engine.capacity import Capacity, free_capacity
from rnfl_ray.engine.cluster import ray_session
from rnfl_ray.engine.monitor import Monitor, News
from rnfl_ray.engine.scoring.stages import PartSink, Predict, Prepare, Unpack
from rnfl_ray.engine.scoring.workers import BYTES_PER_BLOCK, plan_blocks
from rnfl_ray.engine.streaming import block_size, dataset_of, watched
from rnfl_ray.results.part_writer import PartWriter
from rnfl_ray.results.tasks import Task
from rnfl_ray.sources.requests import without_secrets
from rnfl_ray.steps.chain import Steps

# Starting an actor costs about as much as scoring this many images, and starting a node this many.
_IMAGES_PER_ACTOR = 100
_IMAGES_PER_NEW_NODE = 20_000
_ACTORS_PER_GPU = 2
_THREADS_PER_CPU_ACTOR = 2
_FRUITLESS_TRIES = 3
_SMALLEST_BLOCK_BYTES = 2**20


def score_on_ray(
    tasks: Sequence[Task],
    steps: Steps,
    options: Stated,
    writer: PartWriter,
    address: str | None,
    gpus: int | None,
    log: str,
    show: Callable[[int], None],
) -> set[str]:
    """Score every task, calling `show` with how many are done. Returns the workers' notes.

    A loss ends the stream, and a new one takes what is left, sized for the cluster as it then is.
    """
    done: set[int] = set()
    notes: set[str] = set()
    with ray_session(log, address) as is_ours:
        fruitless = 0
        while left := [task for task in tasks if task.number not in done]:
            is_large = len(left) >= _IMAGES_PER_NEW_NODE
            capacity = free_capacity(gpus, gpu_is_worth_a_node=is_large and not is_ours)
            monitor, before, cause = Monitor(), len(done), "no file was finished"
            stream = _stream(left, steps, options, writer, monitor, capacity, not is_ours)
            try:
                with closing(stream):
                    for news in stream:
                        done.update(news.done)
                        notes |= news.notes
                        show(len(done))
            except (RayError, ExecutionTimeoutError) as error:
                logging.getLogger("ray.data").warning("Starting over with what is left: %s", error)
                cause = str(error).strip().splitlines()[-1]
            fruitless = 0 if len(done) > before else fruitless + 1
            if fruitless == _FRUITLESS_TRIES:
                message = f"Ray's workers keep failing ({cause}). See {log}."
                raise UsageError(without_secrets(f"{message} What was scored is kept."))
    return notes


def _stream(
    tasks: list[Task],
    steps: Steps,
    options: Stated,
    writer: PartWriter,
    monitor: Monitor,
    capacity: Capacity,
    may_grow: bool,
) -> Generator[News, None, None]:
    """Any stage may be the slow one, so each has enough actors to fill the idle cores.

    They reserve fractions of a core, which always fit: whole ones would deadlock a laptop.
    """
    cores, gpus, light = capacity.cores, capacity.gpus, steps.without_weights()
    worthwhile, size = -(-len(tasks) // _IMAGES_PER_ACTOR), block_size(len(tasks), cores)
    on_cpu_nodes: dict[str, Any] = {}
    if capacity.avoided_nodes:
        avoided = ",".join(capacity.avoided_nodes)
        on_cpu_nodes["label_selector"] = {"ray.io/node-id": f"!in({avoided})"}

    def pool(actors: int, grows: bool = may_grow) -> ray.data.ActorPoolStrategy:
        actors = min(actors, worthwhile)
        return ray.data.ActorPoolStrategy(min_size=actors, max_size=worthwhile if grows else actors)

    in_tars = [task for task in tasks if task.file.is_streamed]
    files = dataset_of("task", plan_blocks(tasks, size), _tar_block_bytes(in_tars, size))
    if in_tars:
        files = files.map_batches(
            Unpack,
            fn_constructor_args=(monitor, size),
            compute=pool(min(len({task.file.archive for task in in_tars}), cores), grows=False),
            num_cpus=0.05,
            **on_cpu_nodes,
        )
    images = files.map_batches(
        Prepare,
        fn_constructor_args=(monitor, light, options),
        compute=pool(cores),
        num_cpus=0.7 if gpus else 0.4,
        **on_cpu_nodes,
    )
    threads = 1 if gpus else min(cores, _THREADS_PER_CPU_ACTOR)
    predicted = images.map_batches(
        Predict,
        fn_constructor_args=(monitor, list(steps.models.values()), threads),
        batch_size=size,
        compute=pool(gpus * _ACTORS_PER_GPU, grows=False) if gpus else pool(-(-cores // threads)),
        num_cpus=0 if gpus else 0.3 * threads,
        num_gpus=1 / _ACTORS_PER_GPU if gpus else 0,
    )
    write = partial(
        ray.data.Dataset.write_datasink,
        datasink=PartSink(monitor, light, writer),
        ray_remote_args={"num_cpus": 0.1, "max_retries": _FRUITLESS_TRIES} | on_cpu_nodes,
        concurrency=None if may_grow else -(-cores // 3),
    )
    return watched(predicted, write, monitor)


def _tar_block_bytes(in_tars: list[Task], files_per_block: int) -> int | None:
    """Ray passes a tar's members on while it is still being read only if blocks have a size."""
    if not in_tars:
        return None
    usual = files_per_block * sum(task.size for task in in_tars) // len(in_tars)
    return max(min(usual, BYTES_PER_BLOCK) * 3 // 4, _SMALLEST_BLOCK_BYTES)
