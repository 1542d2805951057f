"""What every method has. A new one subclasses `ScanMethod` or `PhotoMethod` in a file here."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from rnfl_ray.core.geometry import Modality
from rnfl_ray.core.schema import Column

if TYPE_CHECKING:
    from torch import Tensor, nn

Arrays = dict[str, np.ndarray]
Schedule = Literal["one_cycle", "plateau", "constant"]


class Settings(BaseModel):
    """A method's choices. Each can be changed with `rnfl train --set`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    epochs: PositiveInt = 100
    """Passes over the training examples."""
    batch_size: PositiveInt = 16
    """Over all workers."""
    learning_rate: PositiveFloat = 1e-3
    """Of AdamW. With `one_cycle`, its peak."""
    weight_decay: NonNegativeFloat = 0
    """Of AdamW."""
    schedule: Schedule = "constant"
    """`one_cycle`, `plateau` or `constant`."""
    plateau_epochs: PositiveInt = 10
    """With `plateau`, the rate falls tenfold after this many epochs without progress."""
    stop_after_epochs: NonNegativeInt = 0
    """Stop after this many epochs without progress, and keep the best weights. 0 never stops."""

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        """`--set` gives text, from which pydantic reads numbers, but neither lists nor `none`."""
        if isinstance(value, str) and value.startswith("["):
            return json.loads(value)
        return None if isinstance(value, str) and value.lower() == "none" else value

    @property
    def needs_validation(self) -> bool:
        return self.schedule == "plateau" or self.stop_after_epochs > 0


SettingsT = TypeVar("SettingsT", bound=Settings)


class Method(ABC, Generic[SettingsT]):
    """Three steps from an image to its result, and what training needs.

    `prepare` and `measure` run without torch, so import it inside the other functions.
    """

    name: ClassVar[str]
    modality: ClassVar[Modality]
    settings_type: type[SettingsT]
    columns: ClassVar[tuple[Column, ...]] = ()
    """The result columns that the method adds to the usual ones, with their types and meanings."""
    fine_tuning: ClassVar[dict[str, Any]] = {}
    """Defaults that change when training starts from an existing model."""
    half_precision: ClassVar[bool] = True
    """Whether the network may run in float16 on a GPU."""
    cpu_batch: ClassVar[int] = 16
    """Images that torch predicts at once on a CPU. A large network outgrows the cache sooner."""
    fits_at_once: ClassVar[bool] = False
    """Whether training is one call of `fit`, and not epochs of `augment` and `loss`."""

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self.settings = self.settings_type(**(settings or {}))

    @abstractmethod
    def prepare(self, image: Any) -> tuple[np.ndarray, Any]:
        """A uint8 array of fixed size, (rows, columns[, channels]), and a frame that leads back."""

    @abstractmethod
    def network(self) -> nn.Module:
        """Build the untrained network. It takes (batch, channels, rows, columns) from 0 to 1."""

    @abstractmethod
    def predict(self, network: Any, images: Tensor) -> dict[str, Tensor]:
        """Run a batch, and reduce the output to the little that `measure` needs."""

    @abstractmethod
    def measure(self, prediction: Arrays, frame: Any) -> Any:
        """Turn one prediction into what was found, or raise `ImageError`."""

    def pretrained_weights(self) -> dict[str, Tensor] | None:
        """The weights that training starts from, if not random ones."""
        return None

    def augment(self, example: Arrays, rng: np.random.Generator) -> Arrays:
        """Vary an example each time it is trained on."""
        return example

    def loss(self, outputs: Any, batch: dict[str, Tensor]) -> Tensor:
        """Compare the network's output with a batch of examples."""
        raise NotImplementedError

    def fit(self, examples: Sequence[Arrays], subjects: np.ndarray, seed: int) -> Arrays:
        """The weights that a method which `fits_at_once` adds to its pretrained ones."""
        raise NotImplementedError

    def simulated_example(self, rng: np.random.Generator) -> Arrays:
        """Make a training example that needs no labelled image. See `simulated_scans`."""
        raise NotImplementedError

    @property
    def relies_on(self) -> tuple[str, ...]:
        """The names of the shipped models that also shape this method's results."""
        return ()

    @property
    def joins_folds(self) -> bool:
        """Whether to register the folds' networks and no refit. `predict` then gets their list."""
        return False

    @property
    def simulated_scans(self) -> int:
        """How many simulated examples join the labelled ones in training."""
        return 0
