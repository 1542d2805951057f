"""Score single images without Ray, through the steps that batch scoring uses."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.schema import Result
from rnfl_ray.engine.models import resolve_models
from rnfl_ray.sources.files import Location, absolute
from rnfl_ray.steps.chain import Steps
from rnfl_ray.steps.opening import ImageInput
from rnfl_ray.steps.predictor import Predictor


class Scorer:
    """Loaded models, for scoring one image after another in this process.

    By default they are the shipped model for each modality.
    """

    def __init__(self, model: Location | Sequence[Location] = ()) -> None:
        self._steps = Steps(resolve_models(model))
        self._predictor = Predictor(self._steps.models.values())
        if model:
            self._predictor.load_all()

    def score_all(
        self,
        image: ImageInput,
        *,
        device: str | None = None,
        axial_um_per_px: float | None = None,
        eye: str | None = None,
        scan_order: str | None = None,
        modality: str | None = None,
        age: float | None = None,
    ) -> list[Result]:
        """Score a path, a URL, a file's bytes or an array: a result for each image and model.

        A bad image gets a row too.
        """
        options = Stated.parse(eye, axial_um_per_px, device, scan_order, modality, age)
        cases = self._steps.prepare(image, Stated(), options)
        self._predictor.predict(cases)
        results = [result for case in cases for result in self._steps.results(case)]
        if isinstance(image, str | os.PathLike):
            for result in results:
                result.name(os.path.basename(image))
                result.row["path"] = absolute(image)
        return results

    def score(self, image: ImageInput, **options: Any) -> Result:
        """`score_all` where there is one result, as for any file but a two-eye page."""
        result, *others = self.score_all(image, **options)
        if others:
            raise UsageError(f"This file has {1 + len(others)} results. Use Scorer.score_all.")
        return result


def score_image(image: ImageInput, **options: Any) -> Result:
    """`Scorer.score` with the shipped models, which are loaded once."""
    return _shipped_scorer().score(image, **options)


@cache
def _shipped_scorer() -> Scorer:
    return Scorer()
