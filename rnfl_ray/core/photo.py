"""A fundus photo and its optic disc."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rnfl_ray.core.image import Image
from rnfl_ray.core.scan import Geometry


@dataclass(frozen=True)
class Photo(Image):
    """A fundus photo, which may have been decoded at a fraction of its size."""

    geometry: Geometry = field(default_factory=Geometry)
    """Only the eye applies to a photo."""
    enlarged: Callable[[int], np.ndarray] | None = field(default=None, repr=False)
    """For a reduced photo: decodes it again, with a short side of at least so many pixels."""

    @property
    def reduction(self) -> float:
        """How many of the source's pixels one of this photo's is wide."""
        return self.to_source.pixel_width


@dataclass(frozen=True)
class Disc:
    """In pixels. (0, 0) is the centre of the top left one."""

    x: float
    y: float
    diameter: float

    def scaled(self, factor: float) -> "Disc":
        """The same disc in an image that is `factor` times as large."""
        x, y = ((value + 0.5) * factor - 0.5 for value in (self.x, self.y))
        return Disc(x, y, self.diameter * factor)


@dataclass(frozen=True)
class DiscPhoto:
    """A photo whose disc has been found, mirrored if need be to look like a right eye."""

    rgb: np.ndarray
    disc: Disc
    field: Disc
    """The square around the field of view."""
    mirrored: bool

    @property
    def is_crop(self) -> bool:
        return is_crop(self.disc, self.field)


def is_crop(disc: Disc, field: Disc) -> bool:
    """Is the field too narrow to show the fovea and the vessel arcades?"""
    return field.diameter < 3.5 * disc.diameter
