"""How a worker adds its results to an output folder: as a part, which is one small file."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.schema import Result, Row
from rnfl_ray.results.folder import DICTIONARY, PARTS, Folder
from rnfl_ray.results.keys import result_key
from rnfl_ray.results.parquet import PROFILE_SCHEMA, RESULT_SCHEMA, versioned
from rnfl_ray.results.tasks import Task
from rnfl_ray.results.to_arrow import table_of
from rnfl_ray.sources.files import atomic_write

PARTS_VERSION = 3
# Version 3 adds these columns, and fills in `id` and `path` as they were when the file was scored.
STORED_FIELDS = [
    *RESULT_SCHEMA,
    pa.field("method_columns", pa.string()),
    pa.field("file_key", pa.string()),
    pa.field("file_size", pa.int64()),
    pa.field("subject", pa.string()),
]
PART_SCHEMA = versioned([*STORED_FIELDS, *PROFILE_SCHEMA], PARTS_VERSION)
_USUAL_COLUMNS = frozenset(RESULT_SCHEMA.names)


@dataclass(frozen=True)
class PartWriter:
    """Small enough to send to every worker."""

    folder: Folder

    def check_shared(self) -> None:
        """On a worker: parts that it wrote to a disk of its own would never be found."""
        if not self.folder.has(DICTIONARY):
            raise UsageError(
                f"A machine of the cluster cannot see {self.folder}. "
                "Use a bucket, or a folder that all machines share."
            )

    def write(self, scored: Sequence[tuple[Task, list[Result]]]) -> None:
        """Write one part, atomically. Each task comes with all the results of its file."""
        rows = []
        for task, results in scored:
            origin = {"id": task.id, "path": task.file.key, "subject": task.subject}
            origin_of_content = {"file_key": task.file_key, "file_size": task.file.size}
            checksum = next(filter(None, (result.row["checksum"] for result in results)), None)
            for result, recipe in zip(results, cycle(task.recipes)):
                key = result_key(checksum or task.file_key, recipe)
                identity = {"checksum": checksum, "result_key": key}
                rows.append(stored_row(result) | origin | origin_of_content | identity)
        self.write_rows(rows)

    def write_rows(self, rows: Sequence[Row]) -> None:
        """All the rows of a result key must be written together."""
        if not rows:
            return
        with self.folder.writing():
            write_part(self.folder, new_name("part"), table_of(rows, PART_SCHEMA))


def stored_row(result: Result) -> Row:
    """A result as a part holds it, with the method's own columns together as one JSON object."""
    own = {name: _plain(value) for name, value in result.row.items() if name not in _USUAL_COLUMNS}
    return result.row | result.profile | {"method_columns": json.dumps(own) if own else None}


def write_part(folder: Folder, name: str, table: pa.Table) -> None:
    with atomic_write(folder.path(f"{PARTS}/{name}")) as file:
        pq.write_table(table, file, use_dictionary=False, write_statistics=False)


def new_name(kind: str) -> str:
    """Names sort by time, so that a later try can be told from an earlier one."""
    return f"{kind}-{time.time_ns():020}-{uuid.uuid4().hex[:8]}.parquet"


def _plain(value: Any) -> str | float | None:
    """A method's column holds text or numbers."""
    if value is None or isinstance(value, str):
        return value and value.encode(errors="backslashreplace").decode()
    try:
        return float(value)
    except (TypeError, ValueError):
        return str(value)
