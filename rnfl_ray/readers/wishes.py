"""What a caller asks of a reader."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.geometry import OLDEST_AGE, Modality
from rnfl_ray.core.image import Visit


@dataclass(frozen=True)
class Wishes:
    modality: Modality | None = None
    """What to take a picture for if its file does not say. If None, its look decides."""
    photo_side: int | None = None
    """A photo may be reduced, as long as its short side keeps this many pixels."""
    from_header: tuple[str, ...] = ()
    """The fields of `Visit` to read."""

    def wanted_of(self, visit: Visit) -> Visit:
        """Only the fields that were asked for. An impossible age is a placeholder."""
        if visit.age is not None and not 0 <= visit.age <= OLDEST_AGE:
            visit = replace(visit, age=None)
        return Visit(**{name: getattr(visit, name) for name in self.from_header})


def header_fields(asked: str | Iterable[str] | None) -> tuple[str, ...]:
    """Check the fields of `--from-header`, given as a list or as text with commas."""
    known = [field.name for field in fields(Visit)]
    text = asked if isinstance(asked, str) else ",".join(asked or ())
    names = {name.strip().lower().replace("-", "_") for name in text.split(",")} - {""}
    if unknown := sorted(names - set(known)):
        raise UsageError(f"--from-header cannot take {unknown[0]!r}. Use: {', '.join(known)}.")
    return tuple(sorted(names))
