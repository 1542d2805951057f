"""A reviewer's decisions: kept as files in `OUT/review/`, and joined to the results."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from datetime import UTC
from typing import TYPE_CHECKING, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError

from rnfl_ray.core.errors import ImageError, UsageError
from rnfl_ray.core.schema import REVIEW_COLUMNS, THICKNESS_COLUMNS, Row
from rnfl_ray.core.subsectors import SUBSECTORS
from rnfl_ray.sources.files import Location, inside, names_in, write_bytes
from rnfl_ray.sources.requests import without_secrets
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
_TEXT = ("id", "path", "part", "model", "checksum", "eye", "predicted_class")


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
    values = {name: round(row[name], 3) for name in _TOLERANCES if row.get(name) is not None}
    return {name: row.get(name) for name in _TEXT} | {"values": values}


def plain_rows(table: pd.DataFrame) -> list[Row]:
    """Rows in which every missing value is None."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def add_decisions(files: Iterable[Location], folder: str, results: pd.DataFrame) -> None:
    """Copy reviewers' saved files into an output folder: all of them or, if one is bad, none."""
    images = set(results.id) | set(results.path)
    contents = []
    for file in files:
        data, decisions = _read(file)
        if decisions and not any(d.id in images or d.path in images for d in decisions):
            message = f"{file} is about none of the images in {folder}. Check the folder."
            raise UsageError(without_secrets(message))
        contents.append(data)
    for data in contents:
        name = hashlib.sha256(data).hexdigest()[:16]
        write_bytes(inside(folder, f"review/decisions-{name}.json"), data)


def read_decisions(folder: str) -> list[Decision]:
    """Every decision kept in an output folder, the latest last."""
    names = names_in(inside(folder, "review"))
    kept = [name for name in names if name.lower().endswith(".json") and not name.startswith(".")]
    decisions = [
        decision for name in kept for decision in _read(inside(folder, f"review/{name}"))[1]
    ]
    return sorted(decisions, key=lambda decision: decision.time)


def _read(file: Location) -> tuple[bytes, list[Decision]]:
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


def join_decisions(results: pd.DataFrame, folder: str) -> pd.DataFrame:
    """The results with `REVIEW_COLUMNS` as they stand now. Any part of a table will do."""
    import pandas as pd
    import pyarrow as pa

    decisions = read_decisions(folder)
    latest: dict[tuple, Decision] = {}
    for decision in decisions:
        latest |= dict.fromkeys(_keys(vars(decision)), decision)

    decided = results.id.isin({d.id for d in decisions})
    decided |= results.path.isin({d.path for d in decisions})
    (positions,) = decided.to_numpy(bool).nonzero()
    needed = [name for name in (*_TEXT, *_TOLERANCES) if name in results]
    columns: dict[str, list[str | None]] = {c.name: [None] * len(results) for c in REVIEW_COLUMNS}
    for position, row in zip(positions, plain_rows(results[needed].iloc[positions]), strict=True):
        found = next((latest[key] for key in _keys(row) if key in latest), None)
        if found and found.decision:
            for column, value in zip(columns.values(), _standing(found, row), strict=True):
                column[position] = value
    text = pd.ArrowDtype(pa.string())
    return results.assign(**{name: pd.array(values, text) for name, values in columns.items()})


def _keys(row: Row) -> list[tuple]:
    """The ways to find a row's decision, best first. Another model's comes after its own."""
    by_id, by_path = ("id", row["id"]), ("path", row["path"], row.get("part"))
    return [(*by_id, row["model"]), by_id, (*by_path, row["model"]), by_path]


def _standing(decision: Decision, row: Row) -> tuple[str | None, str, str | None]:
    """The values of `REVIEW_COLUMNS`."""
    outdated = None
    if row["checksum"] != decision.checksum:
        outdated = "file_changed"
    elif decision.decision == "accepted" and _has_moved(decision, row):
        outdated = "result_moved"
    lapsed = outdated and decision.decision == "accepted"
    time = decision.time.astimezone(UTC).isoformat(timespec="seconds")
    return None if lapsed else decision.decision, time, outdated


def _has_moved(decision: Decision, row: Row) -> bool:
    now = what_is_seen(row)["values"]
    return (
        (row["eye"], row.get("predicted_class")) != (decision.eye, decision.predicted_class)
        or now.keys() != decision.values.keys()
        or any(abs(now[name] - seen) > _TOLERANCES[name] for name, seen in decision.values.items())
    )
