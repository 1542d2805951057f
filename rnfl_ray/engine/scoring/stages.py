"""The stages of the Ray Data pipeline. Before `Prepare` a row is a file, and after it an image.

| After     | Columns                                                       |
|-----------|---------------------------------------------------------------|
| listing   | `task`                                                        |
| `Unpack`  | `task`, and `content` if the file is in a compressed tar      |
| `Prepare` | `origin`, `record`, and the tensor `input:MODEL` of each model |
| `Predict` | `origin`, `record`, `predictions`                             |
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
import ray
from ray.data import Datasink

from rnfl_ray.core.geometry import Stated
from rnfl_ray.engine.decoding import Decoder
from rnfl_ray.engine.monitor import Monitor, News
from rnfl_ray.engine.scoring.workers import measure_and_write, prepare_files, unpack
from rnfl_ray.engine.streaming import Batch, packed, unpacked
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.runtimes import has_usable_gpu, unusable_gpu_note
from rnfl_ray.results.part_writer import PartWriter
from rnfl_ray.steps.chain import Steps
from rnfl_ray.steps.predictor import Predictor

_INPUT = "input:"
_NO_INPUT = np.zeros((0, 0, 0), np.uint8)


class Unpack:
    """Streams compressed tars."""

    def __init__(self, monitor: Monitor, most_files: int) -> None:
        monitor.announce_actor()
        self._most_files = most_files

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        for files in unpack(unpacked(batch["task"]), self._most_files):
            tasks, contents = zip(*files, strict=True)
            yield {"task": packed(tasks), "content": packed(contents)}


class Prepare:
    """Reads files, and has a child process decode them. It is sent no weights."""

    def __init__(self, monitor: Monitor, steps: Steps, options: Stated) -> None:
        monitor.announce_actor()
        self._monitor, self._names, self._options = monitor, list(steps.models), options
        self._decoder = Decoder(steps)

    def __call__(self, batch: Batch) -> Batch:
        tasks = unpacked(batch["task"])
        contents = unpacked(batch["content"]) if "content" in batch else [None] * len(tasks)
        files = list(zip(tasks, contents, strict=True))
        with self._monitor.passing_errors_on():
            origins, images = zip(*prepare_files(files, self._decoder, self._options), strict=True)
        tensors = {
            _INPUT + name: _tensor_column([image.inputs.get(name, _NO_INPUT) for image in images])
            for name in self._names
        }
        return {"origin": packed(origins), "record": packed(i.record for i in images)} | tensors


def _tensor_column(inputs: list[np.ndarray]) -> np.ndarray:
    """Each is (rows, columns, channels). An image that the model does not take has no pixels."""
    column = np.empty(len(inputs), object)
    for place, pixels in enumerate(inputs):
        column[place] = np.atleast_3d(pixels)
    return column


class Predict:
    """Runs the networks. It is the only stage that is sent their weights.

    Each of its threads takes a share of the batch, and all of them use one copy of the weights.
    """

    def __init__(self, monitor: Monitor, models: list[Model], threads: int) -> None:
        monitor.announce_actor()
        has_gpu = bool(ray.get_gpu_ids())
        if has_gpu and (note := unusable_gpu_note()):
            monitor.tell(News(notes={note}))
        self._monitor, self._shares = monitor, threads
        self._threads = ThreadPoolExecutor(threads)
        self._predictor = Predictor(models, use_gpu=has_gpu and has_usable_gpu())

    def __call__(self, batch: Batch) -> Batch:
        columns = {n.removeprefix(_INPUT): batch[n] for n in batch if n.startswith(_INPUT)}
        inputs = [
            {name: column[row] for name, column in columns.items() if column[row].size}
            for row in range(len(batch["record"]))
        ]
        size = -(-len(inputs) // self._shares)
        shares = [inputs[start : start + size] for start in range(0, len(inputs), size)]
        with self._monitor.passing_errors_on():
            predictions = packed(chain(*self._threads.map(self._predictor.predict, shares)))
        return {"origin": batch["origin"], "record": batch["record"], "predictions": predictions}


class PartSink(Datasink[None]):
    """Measures each block's images, and writes their rows as one immutable part."""

    def __init__(self, monitor: Monitor, steps: Steps, writer: PartWriter) -> None:
        self._monitor, self._steps, self._writer = monitor, steps, writer

    def write(self, blocks: Iterable[Any], ctx: Any) -> None:
        images = (
            image
            for block in blocks
            if len(block)
            for image in zip(*(unpacked(block[name].to_pylist()) for name in _SCORED), strict=True)
        )
        with self._monitor.passing_errors_on():
            self._writer.check_shared()
            done = measure_and_write(images, self._steps, self._writer)
        self._monitor.tell(News(done=done))


_SCORED = ("origin", "record", "predictions")
