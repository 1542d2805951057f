"""What every image has, whether it is a scan or a photo."""

from dataclasses import dataclass, field
from datetime import date

import numpy as np

from rnfl_ray.core.errors import Finding


@dataclass(frozen=True)
class Transform:
    """Takes a point from an image's pixels to those of the picture that it was read from.

    In both, (0, 0) is the centre of the top left pixel, x runs to the right and y runs down.
    """

    pixel_width: float = 1
    pixel_height: float = 1
    """The size of one of the image's pixels, in the source's pixels."""
    left: float = 0
    top: float = 0
    """How many of the source's pixels lie before the image's left and top edges."""

    def apply(self, x: float, y: float) -> tuple[float, float]:
        return (
            (x + 0.5) * self.pixel_width + self.left - 0.5,
            (y + 0.5) * self.pixel_height + self.top - 0.5,
        )

    def inverse(self) -> "Transform":
        """The transform from the source's pixels to the image's."""
        across, down = 1 / self.pixel_width, 1 / self.pixel_height
        return Transform(across, down, -self.left * across, -self.top * down)


@dataclass(frozen=True)
class Visit:
    """What a file's header says of the examination. It is read only if the user asks for it."""

    subject: str | None = None
    visit_date: str | None = None
    age: float | None = None

    @classmethod
    def from_dates(cls, subject: str, examined: date | None, born: date | None) -> "Visit":
        """Keep the age in whole years, from which the date of birth cannot be worked out."""
        age = None
        if examined and born:
            before_birthday = (examined.month, examined.day) < (born.month, born.day)
            age = examined.year - born.year - before_birthday
        return cls(subject.strip() or None, examined.isoformat() if examined else None, age)


@dataclass(frozen=True)
class Image:
    """One scan or photo. A file can hold any number of them."""

    pixels: np.ndarray
    """Upright and uint8: (rows, columns) for grey, or (rows, columns, 3) for RGB."""
    part: str | None = field(default=None, kw_only=True)
    """Which of its file's images this is, such as `OD` on a two-eye page. None if it is alone."""
    to_source: Transform = field(default=Transform(), kw_only=True)
    findings: tuple[Finding, ...] = field(default=(), kw_only=True)
    """The reader's doubts, such as a header that contradicts itself."""
    visit: Visit = field(default=Visit(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        pixels = self.pixels
        is_picture = pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,)) and pixels.size > 0
        if not is_picture or pixels.dtype != np.uint8:
            raise ValueError(f"An image is grey or RGB uint8, not {pixels.dtype} {pixels.shape}.")
