"""`disc-net`: a pretrained backbone that estimates thickness from the optic disc."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from rnfl_ray.core.photo import DiscPhoto
from rnfl_ray.core.schema import GLOBAL, Row
from rnfl_ray.core.sectors import QUADRANTS
from rnfl_ray.fundus.variation import vary_colour, vary_optics, vary_pigment, vary_place
from rnfl_ray.fundus.views import cut
from rnfl_ray.methods.base import Arrays, Schedule
from rnfl_ray.methods.photo_method import (
    PhotoMethod,
    PhotoSettings,
    label_vector,
    score_of_thickness,
    upside_down_order,
)

if TYPE_CHECKING:
    from torch import Tensor, nn

_DIAMETERS = 2.1
_SIZE = 128
_EXAMPLE_SIZE = 160
_EXAMPLE_DIAMETERS = _DIAMETERS * _EXAMPLE_SIZE / _SIZE
_COLUMNS = (GLOBAL, *QUADRANTS)
_UPSIDE_DOWN = upside_down_order(_COLUMNS)


class DiscNetSettings(PhotoSettings):
    epochs: PositiveInt = 20
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.05
    schedule: Schedule = "one_cycle"
    least_gain: float | None = Field(0.1, lt=1)
    pretrained: bool = True
    """Start from ImageNet weights, which are downloaded once."""
    healthy_um: tuple[float, float] = (100, 112)
    """The label of a healthy eye that has no OCT."""
    glaucoma_um: tuple[float, float] = (45, 90)
    """The label of a glaucoma eye that has no OCT."""
    join_folds: bool = False
    """Average the folds' networks in place of a refit: steadier on a new camera, and slower."""


class DiscNet(PhotoMethod[DiscNetSettings]):
    name = "disc-net"
    settings_type = DiscNetSettings
    fine_tuning: ClassVar = {"epochs": 8, "learning_rate": 3e-4}
    disc_px = round(_SIZE / _DIAMETERS)

    def prepare(self, photo: DiscPhoto) -> tuple[np.ndarray, None]:
        return cut(photo.rgb, photo.disc, _DIAMETERS, _SIZE), None

    def network(self) -> nn.Module:
        from rnfl_ray.methods.networks.disc import DiscNetwork

        return DiscNetwork()

    def pretrained_weights(self) -> dict[str, Tensor] | None:
        from rnfl_ray.methods.networks.disc import DiscNetwork

        return DiscNetwork(pretrained=True).state_dict() if self.settings.pretrained else None

    @property
    def joins_folds(self) -> bool:
        return self.settings.join_folds

    def predict(self, network: Any, images: Tensor) -> dict[str, Tensor]:
        from rnfl_ray.methods.networks.disc import mean_opinion

        return mean_opinion(network, images, _UPSIDE_DOWN)

    def measure(self, prediction: Arrays, frame: None) -> Row:
        values = dict(zip(_COLUMNS, prediction["um"].tolist(), strict=True))
        return {name: values[name] for name in self.settings.outputs} | {
            "glaucoma_score": score_of_thickness(values[GLOBAL]),
            "novelty": float(prediction["novelty"]),
        }

    def settings_for(self, labels: Sequence[Row]) -> dict[str, Any]:
        return {"outputs": self.labelled_among(_COLUMNS, labels, required=GLOBAL)}

    def example(self, photo: DiscPhoto, labels: Row, rng: np.random.Generator) -> Arrays | None:
        """Each label is a range, which for an eye with OCT is a single value."""
        ranges = np.tile(label_vector(labels, _COLUMNS), (2, 1))
        if GLOBAL not in labels and labels.get("glaucoma") in (0, 1):
            settings = self.settings
            ranges[:, 0] = settings.glaucoma_um if labels["glaucoma"] else settings.healthy_um
        if np.isnan(ranges).all():
            return None
        image = cut(photo.rgb, photo.disc, _EXAMPLE_DIAMETERS, _EXAMPLE_SIZE)
        return {"image": image, "ranges": ranges}

    def augment(self, example: Arrays, rng: np.random.Generator) -> Arrays:
        image = vary_pigment(example["image"], _EXAMPLE_DIAMETERS, rng)
        image, ranges = vary_place(image, _SIZE, rng), example["ranges"]
        if rng.random() < 0.5:
            image, ranges = cv2.flip(image, 0), ranges[:, _UPSIDE_DOWN]
        if rng.random() < 0.3:  # A small image: the disc may be as little as 48 px across.
            side = int(_SIZE * rng.uniform(0.45, 0.95))
            small = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
            image = cv2.resize(small, (_SIZE, _SIZE))
        lit = image.max(axis=2, keepdims=True) > 10
        # Ready-made crops can be tight, and that must say nothing about the eye.
        if rng.random() < 0.35:
            edge = int(_SIZE * rng.uniform(0.05, 0.15))
            lit[:edge] = lit[-edge:] = lit[:, :edge] = lit[:, -edge:] = False
        if rng.random() < 0.3:  # The edge of the camera's field, on the nasal side.
            lit[:, -int(_SIZE * rng.uniform(0.03, 0.2)) :] = False
        image = vary_optics(vary_colour(image, rng, red_free_share=0.1), rng) * lit
        return {"image": image, "ranges": ranges}

    def loss(self, outputs: Any, batch: dict[str, Tensor]) -> Tensor:
        from rnfl_ray.methods.networks.disc import range_loss

        return range_loss(outputs[0], batch["ranges"])
