"""Methods that estimate from fundus photos."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import Field

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.geometry import Modality
from rnfl_ray.core.photo import DiscPhoto
from rnfl_ray.core.schema import Row
from rnfl_ray.core.sectors import SECTORS
from rnfl_ray.methods import disc_finder
from rnfl_ray.methods.base import Arrays, Method, Settings

# Thickness at which the score is a half, and the fall that makes its odds e times as high.
_EVEN_SCORE_UM, _SCORE_STEP_UM = 90, 10


class PhotoSettings(Settings):
    outputs: tuple[str, ...] = ()
    """What the model learns. Training fills this in from the manifest's labels."""
    borrow_labels: bool = True
    """Train on an eye's unlabelled photos too, with the labels of its labelled one."""
    least_gain: float | None = Field(None, lt=1)
    """Report a sector only if its error is this share under a constant's. None reports all."""
    screening_specificity: float = Field(0.99, gt=0, lt=1)
    """The share of out-of-fold healthy eyes that are not flagged. Other cameras pass fewer."""


PhotoSettingsT = TypeVar("PhotoSettingsT", bound=PhotoSettings)


class PhotoMethod(Method[PhotoSettingsT]):
    """Sees every eye as a right one. A row of labels has the known ones, without `true_`."""

    modality = Modality.FUNDUS
    disc_px: ClassVar[int]
    """The disc's diameter at which the method sees all that it needs."""

    @property
    def relies_on(self) -> tuple[str, ...]:
        return (disc_finder.NAME,)

    @abstractmethod
    def prepare(self, photo: DiscPhoto) -> tuple[np.ndarray, Any]:
        """The frame is whatever `measure` must know beside the prediction."""

    @abstractmethod
    def measure(self, prediction: Arrays, frame: Any) -> Row:
        """Values by result column."""

    @abstractmethod
    def settings_for(self, labels: Sequence[Row]) -> dict[str, Any]:
        """The settings that follow from a manifest's labels, `outputs` among them."""

    @abstractmethod
    def example(self, photo: DiscPhoto, labels: Row, rng: np.random.Generator) -> Arrays | None:
        """Arrays of fixed size to train on, or None if the labels teach this method nothing."""

    def flag(self, row: Row, score_limit: float | None) -> bool | None:
        """The screening rule, on a row that has its classes. None if it cannot be applied."""
        if score_limit is None or row.get("glaucoma_score") is None:
            return None
        return bool(row["glaucoma_score"] > score_limit)

    def labelled_among(
        self, columns: Sequence[str], labels: Sequence[Row], required: str | None = None
    ) -> list[str]:
        """The columns that any photo has a label for. It is an error if there is none."""
        found = [name for name in columns if any(name in row for row in labels)]
        if not found or (required and required not in found):
            wanted = required or columns[0]
            raise UsageError(f"{self.name} needs labels such as true_{wanted}. Add that column.")
        return found


def score_of_thickness(thickness_um: float) -> float:
    """A glaucoma score from 0 to 1 that rises as the layer thins. It is not a probability."""
    return float(0.5 + np.tanh((_EVEN_SCORE_UM - thickness_um) / _SCORE_STEP_UM / 2) / 2)


def label_vector(labels: Row, columns: Collection[str]) -> np.ndarray:
    """NaN where a label is missing."""
    return np.array([labels.get(name, np.nan) for name in columns], np.float32)


def upside_down_order(columns: Sequence[str]) -> list[int]:
    """For each thickness column, the position of the one that takes its place upside down."""
    places = [SECTORS.get(name, (0, 360)) for name in columns]
    return [places.index((-centre % 360, width)) for centre, width in places]
