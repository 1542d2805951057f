"""Run a Ray Data pipeline under a watch that ends it if part of the cluster is lost."""

import pickle
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data
from ray.exceptions import RayError

from rnfl_ray.engine.monitor import Monitor, News

# Ray Data's driver spends about 20 ms on a block at each stage. The more actors it has to keep
# busy, the larger their blocks must be.
_ITEMS_PER_ACTOR = 16
_FEWEST_ITEMS, _USUAL_ITEMS, _MOST_ITEMS = 8, 128, 256
_BLOCKS_PER_ACTOR = 24

_LOOK_EVERY_S = 0.5
_STOPPING_S = 30
_RESTARTS_PER_ACTOR = 2

Batch = dict[str, np.ndarray]


def block_size(items: int, actors: int) -> int:
    """Small enough to give each actor many blocks, so that none idles long at the end."""
    most = min(max(_ITEMS_PER_ACTOR * actors, _USUAL_ITEMS), _MOST_ITEMS)
    return min(most, max(items // (_BLOCKS_PER_ACTOR * actors), _FEWEST_ITEMS))


def packed(values: Iterable[Any]) -> np.ndarray:
    """A column of Python objects, which differ too much from row to row for an Arrow type."""
    return np.array([pickle.dumps(value, protocol=5) for value in values], object)


def unpacked(column: Iterable[bytes]) -> list[Any]:
    return list(map(pickle.loads, column))


def dataset_of(
    column: str, blocks: Iterable[Sequence[Any]], block_bytes: int | None = None
) -> ray.data.Dataset:
    """A row for each item. Unless `block_bytes` is given, Ray never cuts or joins the blocks."""
    dataset = ray.data.from_blocks([pa.table({column: packed(block)}) for block in blocks])
    dataset.context.enable_progress_bars = False
    dataset.context.print_on_execution_start = False
    dataset.context.target_max_block_size = block_bytes
    return dataset


class _Brake:
    """An execution callback, which Ray Data calls from the loop that schedules its work."""

    is_pulled = False

    def on_execution_step(self, executor: object) -> None:
        if self.is_pulled:
            raise RayError("The driver has stopped this stream.")

    def _ignore(self, *_: object) -> None:
        pass

    before_execution_starts = after_execution_succeeds = after_execution_fails = _ignore


def watched(
    dataset: ray.data.Dataset, consume: Callable[[ray.data.Dataset], object], monitor: Monitor
) -> Generator[News, None, None]:
    """Consume a dataset in a thread, and yield the workers' news until that has ended.

    Ray restarts a lost actor. But it waits for ever if the actor's node is gone and the others are
    full, and it never gives up on work that kills its actor. Both raise a `RayError` here.
    """
    brake: Any = type("Brake", (_Brake,), {})  # Ray takes a class, so each stream needs its own.
    dataset.context.custom_execution_callback_classes.append(brake)
    with monitor.listening() as take_news:
        execution = _in_thread(partial(consume, dataset))
        actors: list[tuple[bytes, str]] = []
        restarts, has_ended = 0, False
        try:
            while not has_ended:
                has_ended = bool(wait([execution], _LOOK_EVERY_S).done)
                news = take_news()
                actors += news.actors
                yield news
                if news.failure:
                    raise news.failure
                restarts = news.restarts + (0 if news.done else restarts)
                if not has_ended:
                    _check_health(actors, restarts)
            execution.result()
        finally:
            brake.is_pulled = True
            wait([execution], _STOPPING_S)
            # Ray leaves a stream's actors to the garbage collector, and they would keep their CPUs.
            for handle, _ in actors + take_news().actors:
                ray.kill(pickle.loads(handle))


def _check_health(actors: list[tuple[bytes, str]], restarts: int) -> None:
    """`actors` has an entry for each start, and `restarts` counts those since work last ended."""
    if restarts > _RESTARTS_PER_ACTOR * (len(actors) - restarts):
        raise RayError("The actors die again and again.")
    alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
    if any(node not in alive for _, node in actors):
        raise RayError("A node was lost.")


def _in_thread(execute: Callable[[], object]) -> Future:
    """A pool's thread would keep the process from ending while Ray waits for a lost node."""
    future: Future = Future()

    def run() -> None:
        try:
            future.set_result(execute())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
