"""`hybrid-svm`: a frozen network's features of a red-free photo, into an SVM."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import cv2
import numpy as np
from pydantic import Field, PositiveInt
from scipy.special import expit

from rnfl_ray.core.errors import ImageError, Reason, UsageError
from rnfl_ray.core.photo import Disc, DiscPhoto
from rnfl_ray.core.schema import GLOBAL, THICKNESS_COLUMNS, Row, class_name
from rnfl_ray.fundus.views import cut
from rnfl_ray.methods.base import Arrays
from rnfl_ray.methods.photo_method import PhotoMethod, PhotoSettings
from rnfl_ray.methods.svm import apply_svm, fit_svm

if TYPE_CHECKING:
    from torch import Tensor, nn

SIZE = 224
_DISC_VIEW_DIAMETERS = 2
_MASKED_DIAMETERS = 1.5
_MACULAR_TARGETS = ("gcipl_um", "raphe_sign")
_MOST_CLASSES = 5


class HybridSvmSettings(PhotoSettings):
    epochs: PositiveInt = 1
    target: str | None = None
    """A label's name without `true_`. By default gcipl_um, rnfl_global_um or glaucoma."""
    classes: tuple[str, ...] = ()
    """Filled in by training if the target is text or has at most five whole values."""
    view: Literal["field", "disc"] | None = None
    """The whole photo, or two disc diameters. By default `field` for a macular target."""
    mask_disc: bool = False
    """Blur a circle 1.5 disc diameters wide."""
    label_corruption: float = Field(0, ge=0, le=1)
    """The share of training subjects that get another's label."""
    views: PositiveInt = 4
    """Each training photo, and flipped, shifted and scaled copies of it."""
    trials: PositiveInt = 40
    """Of the random search for the SVM's parameters."""
    backbone: str = Field("inception_resnet_v2.tf_in1k", pattern=r"^\w+(\.\w+)?$")
    """Any timm name."""
    pretrained: bool = True


class HybridSvm(PhotoMethod[HybridSvmSettings]):
    name = "hybrid-svm"
    settings_type = HybridSvmSettings
    fits_at_once = True
    half_precision = False
    disc_px = SIZE // _DISC_VIEW_DIAMETERS

    def prepare(self, photo: DiscPhoto) -> tuple[np.ndarray, None]:
        disc, area = photo.disc, photo.field
        if self.settings.view == "disc":
            area = Disc(disc.x, disc.y, disc.diameter * _DISC_VIEW_DIAMETERS)
        elif photo.is_crop:
            message = (
                "This model needs the macula, and the image shows only the disc. Give all of it."
            )
            raise ImageError(Reason.CUT_OFF, message)
        border = cv2.BORDER_REFLECT if self.settings.view == "disc" else cv2.BORDER_CONSTANT
        red_free = cut(photo.rgb, area, 1, SIZE, border)[..., 1].copy()
        if self.settings.mask_disc:
            zoom = SIZE / area.diameter
            rows, columns = np.indices(red_free.shape) - (SIZE - 1) / 2
            distance = np.hypot(columns / zoom + area.x - disc.x, rows / zoom + area.y - disc.y)
            masked = distance < _MASKED_DIAMETERS * disc.diameter / 2
            red_free[masked] = cv2.GaussianBlur(red_free, (0, 0), disc.diameter * zoom / 4)[masked]
        return red_free, None

    def network(self) -> nn.Module:
        from torch import nn

        from rnfl_ray.methods.networks.arrays import FittedArrays
        from rnfl_ray.methods.networks.backbones import backbone

        frozen = backbone(self.settings.backbone, pretrained=False)
        return nn.ModuleDict({"backbone": frozen, "fitted": FittedArrays()})

    def pretrained_weights(self) -> dict[str, Tensor]:
        frozen = _frozen(self.settings.backbone, self.settings.pretrained)
        return frozen.state_dict(prefix="backbone.")

    def predict(self, network: Any, images: Tensor) -> dict[str, Tensor]:
        svm = {name: images.new_tensor(array) for name, array in network.fitted.arrays.items()}
        return {"found": apply_svm(svm, _features(network.backbone, images))}

    def measure(self, prediction: Arrays, frame: None) -> Row:
        target, classes, found = self.settings.target, self.settings.classes, prediction["found"]
        if target in (*THICKNESS_COLUMNS, "gcipl_um"):
            return {str(target): float(found[0])}
        if not classes:
            return {"target": target, "predicted_value": float(found[0])}
        margins = np.full(len(classes), -1.0)
        margins[: len(found)] = found  # Training may have lacked the last classes.
        row: Row = {"target": target, "predicted_class": classes[int(margins.argmax())]}
        if len(classes) == 2:
            row["predicted_value"] = float(expit(margins[1] - margins[0]))
            if (target, classes) == ("glaucoma", ("0", "1")):
                row["glaucoma_score"] = row["predicted_value"]
        return row

    def settings_for(self, labels: Sequence[Row]) -> dict[str, Any]:
        asked = self.settings.target
        wanted = [asked.removeprefix("true_")] if asked else ["gcipl_um", GLOBAL, "glaucoma"]
        target = self.labelled_among(wanted, labels)[0]
        values = {row[target] for row in labels if target in row}
        is_text = any(isinstance(value, str) for value in values)
        few = len(values) <= _MOST_CLASSES and (is_text or all(v == int(v) for v in values))
        if len(values) < 2 or (is_text and not few):
            raise UsageError(
                f"true_{target} must hold numbers that differ, or two to five classes."
            )
        is_class = few and not target.endswith("_um")
        return {
            "target": target,
            "outputs": [target],
            "classes": sorted(map(class_name, values)) if is_class else [],
            "view": self.settings.view or ("field" if target in _MACULAR_TARGETS else "disc"),
        }

    def example(self, photo: DiscPhoto, labels: Row, rng: np.random.Generator) -> Arrays | None:
        """The backbone is frozen, so its features are computed here, once for all folds."""
        import torch

        settings = self.settings
        if (label := labels.get(str(settings.target))) is None:
            return None
        image, _ = self.prepare(photo)
        views = np.stack([image, *(_varied(image, rng) for _ in range(settings.views - 1))])
        frozen = _frozen(settings.backbone, settings.pretrained)
        target = settings.classes.index(class_name(label)) if settings.classes else float(label)
        return {
            "features": _features(frozen, torch.from_numpy(views)[:, None] / 255).numpy(),
            "target": np.array([target]),
        }

    def fit(self, examples: Sequence[Arrays], subjects: np.ndarray, seed: int) -> Arrays:
        rng, settings = np.random.default_rng(seed), self.settings
        targets = np.concatenate([example["target"] for example in examples])
        targets = corrupt(targets, subjects, settings.label_corruption, rng)
        features = np.concatenate([example["features"] for example in examples])
        targets, subjects = (values.repeat(settings.views) for values in (targets, subjects))
        return fit_svm(features, targets, subjects, settings.trials, rng)


def corrupt(
    targets: np.ndarray, subjects: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Give that share of the subjects labels drawn at random from all."""
    names = rng.permutation(np.unique(subjects))
    chosen = np.isin(subjects, names[: round(share * len(names))])
    return np.where(chosen, rng.choice(targets, len(targets)), targets)


def _varied(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    zoom = rng.uniform(0.95, 1)
    linear = np.diag([zoom * rng.choice([1, -1]), zoom])
    centre = np.full(2, (SIZE - 1) / 2)
    shift = centre - linear @ centre + (rng.uniform(-0.1, 0.1) * SIZE, 0)
    matrix = np.column_stack([linear, shift])
    return cv2.warpAffine(image, matrix, (SIZE, SIZE), borderMode=cv2.BORDER_REFLECT)


def _features(frozen: nn.Module, images: Tensor) -> Tensor:
    """The backbone was trained on values from -1 to 1."""
    return frozen(images.expand(-1, 3, -1, -1) * 2 - 1)


@cache
def _frozen(name: str, pretrained: bool) -> nn.Module:
    from rnfl_ray.methods.networks.backbones import backbone

    return backbone(name, pretrained).eval().requires_grad_(False)
