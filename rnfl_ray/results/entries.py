"""An entry is one file as an output knows it: its content, its id, and where it was last seen."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import Any

import pyarrow as pa

from rnfl_ray.core.errors import Finding, Reason
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.schema import Row
from rnfl_ray.results.keys import stated_from, stated_text
from rnfl_ray.results.parts import RESULT_FIELDS, StoredResult


@dataclass(frozen=True, slots=True)
class TableRow:
    """One row that an entry has in the table."""

    result: StoredResult
    settings: str | None
    revision: int
    """The revision of the ledger since which the row has had this result and this id."""


@dataclass(frozen=True, slots=True)
class Entry:
    number: int
    """Gives the table its order. A number is never used twice."""
    id: str
    path: str
    checksum: str | None = None
    """None if the file has never been read."""
    rows: tuple[TableRow, ...] = ()
    own_id: str | None = None
    """The id that a manifest asked for. `id` differs if another entry had that id already."""
    manifest: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """What a manifest or a layout said beside the path."""
    stated: Stated = field(default_factory=Stated)
    doubt: Finding | None = None
    present: bool = True
    earlier: tuple[tuple[str, str, float], ...] = ()
    """The contents that the file had before: each checksum, its path, and when it gave way."""
    file_key: str | None = None
    """A digest of the path and the stamp at which the file had this checksum."""
    listed_as: str | None = None
    """A digest of the listing and the settings that last left nothing to do for this entry."""

    @property
    def subject(self) -> str | None:
        return subject_in(self.columns)


def subject_in(columns: Mapping[str, Any]) -> str | None:
    return _text(columns.get("subject"))


_SAME_NAME = ["id", "path", "checksum", "own_id", "manifest", "file_key", "listed_as"]
_JSON = ["columns", "column_types", "method_types", "stated", "earlier"]
_IDENTITY = ["subject", "visit", "claimed_eye"]
_TEXTS = [*_SAME_NAME, *_JSON, *_IDENTITY, "doubt_reason", "doubt_message", "settings"]
LEDGER_FIELDS = [
    *(pa.field(name, pa.int64()) for name in ("entry", "rank", "revision", "part_row")),
    pa.field("present", pa.bool_()),
    *(pa.field(name, pa.string()) for name in (*_TEXTS, *RESULT_FIELDS) if name != "part_row"),
]
_same_name_values, _result_values = attrgetter(*_SAME_NAME), attrgetter(*RESULT_FIELDS)


def ledger_rows(entry: Entry) -> Iterator[Row]:
    """The ledger is flat, with one row for each row of the table."""
    shared = dict(zip(_SAME_NAME, _same_name_values(entry), strict=True)) | {
        "entry": entry.number,
        "present": entry.present,
        "stated": stated_text(entry.stated),
        "earlier": json.dumps(entry.earlier) if entry.earlier else None,
        "columns": json.dumps(entry.columns) if entry.columns else None,
        "column_types": _types(entry.columns),
        "doubt_reason": entry.doubt and entry.doubt.reason,
        "doubt_message": entry.doubt and entry.doubt.message,
    }
    for rank, row in enumerate(entry.rows):
        result = row.result
        own = json.loads(result.method_columns) if result.method_columns else {}
        yield {
            **shared,
            **dict(zip(RESULT_FIELDS, _result_values(result), strict=True)),
            "rank": rank,
            "settings": row.settings,
            "revision": row.revision,
            "method_types": _types(own),
            # One image cannot be of two subjects, visits or eyes.
            "subject": entry.subject or own.get("header_subject"),
            "visit": _text(entry.columns.get("visit_date")) or own.get("header_visit_date"),
            "claimed_eye": result.eye if result.part else entry.stated.eye or result.eye,
        }


def entry_from(rows: list[Row]) -> Entry:
    """The inverse of `ledger_rows`."""
    first = rows[0]
    reason = first["doubt_reason"]
    return Entry(
        first["entry"],
        **{name: first[name] for name in _SAME_NAME},
        rows=tuple(
            TableRow(StoredResult(*map(row.get, RESULT_FIELDS)), row["settings"], row["revision"])  # type: ignore[arg-type]
            for row in rows
        ),
        columns=json.loads(first["columns"]) if first["columns"] else {},
        stated=stated_from(first["stated"]),
        doubt=Finding(Reason(reason), first["doubt_message"]) if reason else None,
        present=first["present"],
        earlier=tuple(map(tuple, json.loads(first["earlier"]))) if first["earlier"] else (),
    )


def _types(columns: Mapping[str, Any]) -> str | None:
    """Each column's type, in JSON. Few rows differ in this, so it is quick to sum up."""
    return _types_as_json(tuple(columns), tuple(map(type, columns.values()))) if columns else None


@lru_cache(maxsize=1024)
def _types_as_json(names: tuple[str, ...], types: tuple[type, ...]) -> str:
    words = {type(None): None, int: "int", float: "float"}
    return json.dumps({n: words.get(kind, "str") for n, kind in zip(names, types, strict=True)})


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
