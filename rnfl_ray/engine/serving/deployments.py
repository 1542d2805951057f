"""The preprocessing and the inference replicas.

Each request names the models that it wants, and brings them if the replica lacks them. So while a
redeployment mixes old and new replicas, one model's input never reaches another's network.
"""

import asyncio
import base64
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import cv2
from ray import serve

from rnfl_ray.core.errors import Finding, Reason
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.schema import Result
from rnfl_ray.engine.isolation import IsolatedSteps, Limits
from rnfl_ray.engine.privacy import keep_replica_on_loopback
from rnfl_ray.methods.model import Model
from rnfl_ray.review.overlay import overlay_png
from rnfl_ray.review.panel import case_panel
from rnfl_ray.steps.case import Case
from rnfl_ray.steps.chain import Steps
from rnfl_ray.steps.opening import open_cases

BATCH = 16
_DECODING_LIMITS = Limits(seconds=20, memory_bytes=2 * 2**30)
_PICTURE_SIDE = 500
_GENERATIONS_KEPT = 2

T = TypeVar("T")


@dataclass(frozen=True)
class Generation:
    """One deployment's set of models."""

    key: str
    models: Sequence[Model] | None = None


class _Loaded(Generic[T]):
    """What a replica has built for the latest generations."""

    def __init__(self, build: Callable[[Steps], T], close: Callable[[T], Any] = id) -> None:
        self._build, self._close = build, close
        self._built: dict[str, T] = {}

    def get(self, generation: Generation) -> T | None:
        if generation.key not in self._built and generation.models:
            self._built[generation.key] = self._build(Steps(generation.models))
            for key in list(self._built)[:-_GENERATIONS_KEPT]:
                self._close(self._built.pop(key))
        return self._built.get(generation.key)


class Prepare:
    """Decodes and prepares, in a child process with limits on time and memory. Imports no torch."""

    def __init__(self) -> None:
        keep_replica_on_loopback()
        cv2.setNumThreads(1)
        self._loaded = _Loaded(lambda s: IsolatedSteps(s, _DECODING_LIMITS), IsolatedSteps.close)
        self._turn = asyncio.Lock()

    async def __call__(
        self, generation: Generation, data: bytes, options: Stated
    ) -> list[Case] | None:
        """None asks for the generation's models."""

        def prepare() -> list[Case] | None:
            steps = self._loaded.get(generation)
            return steps.prepare(data, Stated(), options) if steps else None

        async def in_turn() -> list[Case] | None:
            async with self._turn:
                return await asyncio.to_thread(prepare)

        # If the client hangs up, the child must still finish before it gets the next file.
        return await asyncio.shield(in_turn())

    async def draw(
        self, data: bytes, options: Stated, results: list[Result], kinds: set[str]
    ) -> dict[str, list[str | None]]:
        return await asyncio.to_thread(_draw, data, options, results, kinds)


def _draw(
    data: bytes, options: Stated, results: list[Result], kinds: set[str]
) -> dict[str, list[str | None]]:
    # Only a file that has been decoded safely once is decoded here again.
    measured = any(result.row["status"] in ("ok", "review") for result in results)
    opened = open_cases(data, Stated(), options, _PICTURE_SIDE) if measured else []
    images = {case.part: image for case, image in opened}
    drawn: dict[str, list[str | None]] = {kind: [] for kind in kinds}
    for result in results:
        parts = (result.row, result.profile, images.get(result.row["part"]))
        if "overlays" in kinds:
            png = overlay_png(*parts)
            drawn["overlays"].append(base64.b64encode(png).decode() if png else None)
        if "panels" in kinds:
            drawn["panels"].append(case_panel(*parts))
    return drawn


class Predict:
    """Runs the networks on whatever requests are waiting, and measures."""

    def __init__(self) -> None:
        from rnfl_ray.steps.predictor import Predictor

        def build(steps: Steps) -> tuple[Steps, Predictor]:
            predictor = Predictor(steps.models.values())
            predictor.load_all()
            return steps, predictor

        keep_replica_on_loopback()
        self._loaded = _Loaded(build)

    # Without any wait, a lone request pays nothing, and a batch forms while the last one runs.
    @serve.batch(max_batch_size=BATCH, batch_wait_timeout_s=0)  # type: ignore[arg-type]
    async def __call__(  # type: ignore[misc]
        self, generations: list[Generation], requests: list[list[Case]]
    ) -> list[list[Result] | None]:
        """For each request its results, or None to ask for the generation's models."""
        return await asyncio.to_thread(self._score, generations, requests)

    def _score(
        self, generations: list[Generation], requests: list[list[Case]]
    ) -> list[list[Result] | None]:
        answers: list[list[Result] | None] = [None] * len(requests)
        for generation in {g.key: g for g in sorted(generations, key=_has_models)}.values():
            if loaded := self._loaded.get(generation):
                steps, predictor = loaded
                mine = [n for n, other in enumerate(generations) if other.key == generation.key]
                _predict_apart_if_need_be(predictor, [case for n in mine for case in requests[n]])
                for n in mine:
                    answers[n] = [row for case in requests[n] for row in steps.results(case)]
        return answers


def _has_models(generation: Generation) -> bool:
    return generation.models is not None


def _predict_apart_if_need_be(predictor: Any, cases: list[Case]) -> None:
    """One request must not fail another."""
    inputs = [dict(case.images) for case in cases]
    try:
        predictor.predict(cases)
    except Exception as error:
        logging.getLogger(__name__).exception("A batch failed")
        for case, images in zip(cases, inputs, strict=True):
            case.images = images
            if len(cases) > 1:
                _predict_apart_if_need_be(predictor, [case])
            else:
                case.failure = Finding(Reason.INTERNAL_ERROR, f"The network failed ({error!r}).")
