"""What is known of an image apart from its pixels. Each step gives a new record."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rnfl_ray.core.errors import Finding, ImageError, Reason
from rnfl_ray.core.geometry import Modality
from rnfl_ray.core.scan import Boundaries, Geometry
from rnfl_ray.sources.requests import without_secrets


@dataclass(frozen=True)
class Record:
    geometry: Geometry
    modality: Modality | None
    """None if it is not stated and the file could not be read."""
    age: float | None = None
    stated_modality: Modality | None = None
    checksum: str | None = None
    part: str | None = None
    failure: Finding | None = None
    """Why no model can measure the image."""
    findings: tuple[Finding, ...] = ()
    device_lines: Boundaries | None = None
    has_drawn_lines: bool = False
    columns: Mapping[str, Any] = field(default_factory=dict)
    """Result columns that are known before any model runs, such as the disc's place."""
    frames: Mapping[str, Any] = field(default_factory=dict)
    """By model name: the transform from its network's pixels to the image's."""
    refusals: Mapping[str, Finding] = field(default_factory=dict)
    """By model name: why its method could not prepare the image."""


class Prepared(NamedTuple):
    """An image that is ready for the networks."""

    record: Record
    inputs: dict[str, np.ndarray]
    """By model name: what its network takes."""


Predictions = dict[str, dict[str, np.ndarray] | Finding]
"""By model name: what its network gave for one image, or why it failed."""


def as_finding(error: Exception) -> Finding:
    """The cause to put in an image's row. One odd image must never end a batch."""
    if isinstance(error, ImageError):
        return error.finding
    logging.getLogger(__name__).error("An image failed unexpectedly", exc_info=error)
    message = f"Scoring failed unexpectedly ({error!r}). Please report this as a bug."
    return Finding(Reason.INTERNAL_ERROR, without_secrets(message))
