"""A reviewer's decisions: kept as files in `OUT/review/`, and found by the content decided on."""

from __future__ import annotations

import json
from collections import defaultdict
from datetime import UTC
from typing import TYPE_CHECKING, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError

from rnfl_ray.core.errors import ImageError, UsageError
from rnfl_ray.core.redaction import without_secrets
from rnfl_ray.core.schema import THICKNESS_COLUMNS, Row
from rnfl_ray.core.subsectors import SUBSECTORS
from rnfl_ray.results.folder import REVIEW, Folder
from rnfl_ray.sources.files import Location
from rnfl_ray.sources.stored import read_bytes

if TYPE_CHECKING:
    import pandas as pd

FORMAT = "rnfl_ray decisions"
FORMAT_VERSION = 1

# How far each value may move before it is no longer what the reviewer saw.
_TOLERANCES = dict.fromkeys(THICKNESS_COLUMNS, 5.0) | {
    "rnfl_global_um": 2.0,
    "gcipl_um": 2.0,
    "glaucoma_score": 0.05,
    "predicted_value": 0.05,
    **dict.fromkeys(["glaucoma_flag", *SUBSECTORS], 0.0),
}
SEEN_VALUES = list(_TOLERANCES)
_TEXT = ("id", "path", "part", "model", "checksum", "eye", "predicted_class")
CONTESTED = "The same image is also listed under another "
"""How the message begins of a row whose content has two subjects, eyes or visits."""


class Decision(BaseModel):
    """One decision, with all that the reviewer saw."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    id: str
    path: str
    part: str | None
    model: str | None
    checksum: str | None
    eye: str | None
    predicted_class: str | None = None
    contested: bool | None = None
    """Whether the content had two subjects, eyes or visits. None if the file does not say."""
    values: dict[str, float]
    decision: Literal["accepted", "excluded"] | None
    """None withdraws an earlier decision."""
    time: AwareDatetime


class _DecisionFile(BaseModel):
    format: Literal["rnfl_ray decisions"]
    format_version: Literal[1]
    decisions: list[Decision]


def what_is_seen(row: Row) -> dict[str, Any]:
    """The fields of a `Decision` that come from the row, in which a missing value is None."""
    contested = CONTESTED in (row.get("message") or "")
    return {name: row.get(name) for name in _TEXT} | {
        "contested": contested,
        "values": _values(row),
    }


def plain_rows(table: pd.DataFrame) -> list[Row]:
    """Rows in which every missing value is None."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def decision_files(folder: Folder) -> list[str]:
    return [f"{REVIEW}/{name}" for name in folder.files_in(REVIEW, ".json")]


def read_decisions(folder: Folder) -> list[Decision]:
    """Every decision kept in an output folder, the latest last."""
    kept = (read_decision_file(folder.path(name))[1] for name in decision_files(folder))
    return sorted((made for file in kept for made in file), key=lambda made: made.time)


def read_decision_file(file: Location) -> tuple[bytes, list[Decision]]:
    shown = without_secrets(str(file))
    try:
        data = read_bytes(file)
        return data, _DecisionFile.model_validate_json(data.decode("utf-8-sig")).decisions
    except ImageError as error:
        raise UsageError(f"{shown}: {error}") from None
    except (ValidationError, UnicodeDecodeError):
        raise UsageError(
            f"{shown} is damaged, from a newer rnfl_ray, or not a file of decisions. "
            "Save it again from the report's page, or remove it."
        ) from None


def as_decision_file(decisions: list[Decision]) -> bytes:
    file = _DecisionFile(format="rnfl_ray decisions", format_version=1, decisions=decisions)
    return file.model_dump_json(indent=1).encode()


class Decisions:
    """Finds each row's decision. Ids play no part in that, because they can be given anew."""

    def __init__(self, decisions: list[Decision]) -> None:
        self._by_image: dict[tuple[str, str | None], list[Decision]] = defaultdict(list)
        for decision in decisions:
            if decision.checksum:
                self._by_image[decision.checksum, decision.part].append(decision)
        self.checksums = {checksum for checksum, _ in self._by_image}

    def standing(self, row: Row) -> Row | None:
        """The row's `REVIEW_COLUMNS`, or None if it has no decision.

        Beside its results, the row has its entry's `earlier` and whether it is `contested`.
        """
        made = self._by_image.get((row["checksum"], row["part"])) or self._before_change(row)
        # Another model's decision counts only if the row's own model has none.
        made = [decision for decision in made if decision.model == row["model"]] or made
        if not made or not (decision := made[-1]).decision:
            return None
        outdated = None
        if row["checksum"] != decision.checksum:
            outdated = "file_changed"
        elif decision.decision == "accepted" and _has_moved(decision, row):
            outdated = "result_moved"
        lapsed = outdated and decision.decision == "accepted"
        return {
            "review_decision": None if lapsed else decision.decision,
            "review_time": decision.time.astimezone(UTC).isoformat(timespec="seconds"),
            "review_outdated": outdated,
        }

    def _before_change(self, row: Row) -> list[Decision]:
        """The decisions on the latest of the file's earlier contents that has any."""
        for checksum, path, until in reversed(json.loads(row["earlier"] or "[]")):
            # A later decision on a copy of that content, at another path, is not about this file.
            made = self._by_image.get((checksum, row["part"]), [])
            if own := [d for d in made if d.path == path or d.time.timestamp() <= until]:
                return own
        return []


def _values(row: Row) -> dict[str, float]:
    known = (name for name in _TOLERANCES if row.get(name) is not None and row[name] == row[name])
    return {name: round(row[name], 3) for name in known}


def _has_moved(decision: Decision, row: Row) -> bool:
    now = _values(row)
    return (
        (row["eye"], row.get("predicted_class")) != (decision.eye, decision.predicted_class)
        or (row["contested"] and decision.contested is False)
        or now.keys() != decision.values.keys()
        or any(abs(now[name] - seen) > _TOLERANCES[name] for name, seen in decision.values.items())
    )
