"""A model: a method, its settings and its weights. On disk, JSON and safetensors, never code."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from rnfl_ray.core.errors import ImageError, UsageError
from rnfl_ray.core.geometry import Modality
from rnfl_ray.core.normative import Reference
from rnfl_ray.methods.base import Method
from rnfl_ray.methods.lookup import make_method
from rnfl_ray.oct.thickness import Interval
from rnfl_ray.sources.files import Location, absolute, locate, read_bytes, write_bytes

FORMAT_VERSION = 1
DEFAULT_MODELS = {Modality.OCT: "boundary-net", Modality.FUNDUS: "disc-net"}
SHIPPED = Path(__file__).parent / "shipped"
_DESCRIPTION, _WEIGHTS, CARD = "model.json", "weights.safetensors", "MODEL_CARD.md"


class Limits(BaseModel):
    """What a photo model's out-of-fold results say about using it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    withheld: tuple[str, ...] = ()
    """Columns that it does not estimate clearly better than a constant."""
    glaucoma_score: float | None = None
    """The score above which an eye is flagged."""
    novelty: float | None = None
    """The novelty above which a photo is sent to review."""


class _Description(BaseModel):
    format_version: int
    method: str
    settings: dict[str, Any]
    interval: Interval
    weights_sha256: str
    limits: Limits = Limits()
    reference: Reference | None = None


@dataclass(frozen=True)
class Model:
    name: str
    """As it appears in the results."""
    method: Method
    weights: bytes = field(repr=False)
    interval: Interval = field(default_factory=Interval)
    card: str = field(default="", repr=False)
    limits: Limits = field(default_factory=Limits)
    reference: Reference | None = None
    """Fitted from this model's own results on healthy eyes."""

    @cached_property
    def digest(self) -> str:
        """Changes with anything that can change a result."""
        return hashlib.sha256(self._description()).hexdigest()

    def save(self, folder: Location) -> None:
        write_bytes(f"{folder}/{_WEIGHTS}", self.weights)
        write_bytes(f"{folder}/{CARD}", self.card.encode())
        write_bytes(f"{folder}/{_DESCRIPTION}", self._description())

    def _description(self) -> bytes:
        description = _Description(
            format_version=FORMAT_VERSION,
            method=self.method.name,
            settings=self.method.settings.model_dump(),
            interval=self.interval,
            weights_sha256=hashlib.sha256(self.weights).hexdigest(),
            limits=self.limits,
            reference=self.reference,
        )
        # Parts that a model lacks are left out, so that adding a kind of part renames no model.
        unused = {
            name for name in ("limits", "reference") if getattr(self, name) in (None, Limits())
        }
        return description.model_dump_json(indent=2, exclude=unused).encode() + b"\n"


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{_DESCRIPTION}"))


def load_model(reference: Location) -> Model:
    """Load a shipped model by its name, or any model from its folder."""
    if reference in shipped_names():
        return read_folder(SHIPPED / reference, str(reference))
    files, path = locate(reference)
    if not files.isdir(path):
        raise UsageError(
            f"There is no model {str(reference)!r}. Give a model's folder, models:/NAME@ALIAS, "
            f"or a shipped name: {', '.join(shipped_names())}."
        )
    model = read_folder(reference, "")
    # Two folders of one name, or one folder retrained, must not share rows.
    name = f"{absolute(reference).rpartition('/')[2]}-{model.digest[:8]}"
    return replace(model, name=name)


def read_folder(folder: Location, name: str) -> Model:
    def damaged(cause: object) -> UsageError:
        return UsageError(f"The model in {folder} is damaged: {cause}. Copy or train it again.")

    def read(file: str) -> bytes:
        try:
            return read_bytes(f"{folder}/{file}")
        except ImageError:
            raise damaged(f"{file} is missing or unreadable") from None

    try:
        fields = json.loads(read(_DESCRIPTION))
        if isinstance(fields, dict) and fields.get("format_version", 1) != FORMAT_VERSION:
            raise UsageError(f"The model in {folder} is from a newer rnfl_ray. Upgrade to use it.")
        description = _Description.model_validate(fields)
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError) as error:
        raise damaged(f"{_DESCRIPTION} is not a model's description") from error
    weights = read(_WEIGHTS)
    if hashlib.sha256(weights).hexdigest() != description.weights_sha256:
        raise damaged(f"{_WEIGHTS} does not match its checksum")

    files, card_path = locate(f"{folder}/{CARD}")
    card = read(CARD).decode(errors="replace") if files.exists(card_path) else ""
    method = make_method(description.method, description.settings)
    return Model(
        name, method, weights, description.interval, card, description.limits, description.reference
    )
