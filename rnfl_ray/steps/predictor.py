"""Run the models' networks on prepared images, so that a fault costs only the image that has it."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from rnfl_ray.core.errors import Finding
from rnfl_ray.methods.base import Arrays
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.runtimes import Runtime, load_runtime
from rnfl_ray.steps.record import Predictions, as_finding


class Predictor:
    """Loads each network when its first image comes, because most runs have one modality."""

    def __init__(self, models: Iterable[Model], *, use_gpu: bool = False, threads: int = 1) -> None:
        self._models = {model.name: model for model in models}
        self._load = partial(load_runtime, use_gpu=use_gpu, threads=threads)
        self._loading = threading.Lock()
        self._runtimes: dict[str, Runtime] = {}

    def load_all(self) -> None:
        for name in self._models:
            self._runtime(name)

    def predict(self, images: Sequence[Mapping[str, np.ndarray]]) -> list[Predictions]:
        """Each image is given as its `Prepared.inputs`."""
        predictions: list[Predictions] = [{} for _ in images]
        for name in self._models:
            if places := [place for place, image in enumerate(images) if name in image]:
                outcomes = _outcomes(self._runtime(name), [images[n][name] for n in places])
                for place, outcome in zip(places, outcomes, strict=True):
                    predictions[place][name] = outcome
        return predictions

    def _runtime(self, name: str) -> Runtime:
        with self._loading:
            if name not in self._runtimes:
                self._runtimes[name] = self._load(self._models[name])
            return self._runtimes[name]


def stacked_inputs(inputs: Sequence[np.ndarray]) -> np.ndarray:
    """A batch as the runtimes take it, in which a grey image has no axis of channels."""
    batch = np.stack(inputs)
    return batch[..., 0] if batch.shape[3:] == (1,) else batch


def _outcomes(runtime: Runtime, inputs: list[np.ndarray]) -> list[Arrays | Finding]:
    """If a batch fails, its halves are tried apart, until the image at fault stands alone."""
    try:
        outputs = runtime(stacked_inputs(inputs))
        return [{name: values[n] for name, values in outputs.items()} for n in range(len(inputs))]
    except Exception as error:
        if len(inputs) == 1:
            return [as_finding(error)]
    half = len(inputs) // 2
    return _outcomes(runtime, inputs[:half]) + _outcomes(runtime, inputs[half:])
