"""Parquet files with a format version, whose columns may be fewer than today's."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from rnfl_ray.core.errors import ImageError, UsageError
from rnfl_ray.core.redaction import without_secrets
from rnfl_ray.core.schema import PROFILE_COLUMNS, RESULT_COLUMNS, Column
from rnfl_ray.sources.files import locate
from rnfl_ray.sources.ranges import open_retried
from rnfl_ray.sources.requests import retried

_TYPES = {str: pa.string(), float: pa.float64(), bool: pa.bool_(), list: pa.list_(pa.float32())}

ROWS_AT_ONCE = 16_384
_VERSION_KEY, _FACTS_KEY = b"rnfl_ray.format_version", b"rnfl_ray.facts"


class DamagedFileError(UsageError):
    """A file of the output cannot be parsed."""


def schema_of(columns: Iterable[Column]) -> pa.Schema:
    return pa.schema([(column.name, _TYPES[column.type]) for column in columns])


RESULT_SCHEMA, PROFILE_SCHEMA = schema_of(RESULT_COLUMNS), schema_of(PROFILE_COLUMNS)


def versioned(fields: Iterable[pa.Field], version: int, **facts: Any) -> pa.Schema:
    """`facts` are stored with the schema, as JSON."""
    return pa.schema(fields, {_VERSION_KEY: str(version), _FACTS_KEY: json.dumps(facts)})


def facts_of(parquet: pq.ParquetFile) -> dict[str, Any]:
    return dict(json.loads(parquet.metadata.metadata.get(_FACTS_KEY, b"{}")))


@contextmanager
def open_parquet(location: str, newest: int, whole: bool = False) -> Iterator[pq.ParquetFile]:
    """Open a file of ours, of a version up to `newest`. `whole` fetches it in one request."""
    files, path = locate(location)
    content = retried(files.cat_file, path) if whole else b""
    with read_errors(location), pa.BufferReader(content) if whole else open_retried(location) as f:
        yield checked_parquet(f, location, newest)


def checked_parquet(file: IO[bytes], location: str, newest: int) -> pq.ParquetFile:
    with read_errors(location):
        parquet = pq.ParquetFile(file, pre_buffer=False)
    version = (parquet.metadata.metadata or {}).get(_VERSION_KEY, b"")
    if not version.isdigit() or int(version) > newest:
        raise UsageError(
            f"{without_secrets(location)} was written by another program or a newer rnfl_ray. "
            "Choose another output folder, or upgrade."
        )
    return parquet


@contextmanager
def read_errors(location: str) -> Iterator[None]:
    """Name the file in the errors of reading it."""
    try:
        yield
    except ImageError as error:
        raise UsageError(f"{without_secrets(location)}: {error}") from None
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):  # Arrow's own have no number. This is the caller's.
            raise
        raise damaged(location, error) from error


def damaged(location: str, cause: Exception) -> DamagedFileError:
    shown = without_secrets(location)
    return DamagedFileError(f"{shown} is damaged ({cause}). Remove it and run again.")


def in_chunks(parquet: pq.ParquetFile) -> Iterator[pa.Table]:
    for batch in parquet.iter_batches(ROWS_AT_ONCE, use_threads=False):
        yield pa.Table.from_batches([batch])


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with exactly these columns. Those that it lacks are null."""
    present = dict(zip(table.column_names, table.columns, strict=True))
    columns = [
        present[field.name] if field.name in present else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def regrouped(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """Join small tables until they have this many rows: each group costs its readers time."""
    waiting, count = [], 0
    for table in tables:
        waiting.append(table)
        count += len(table)
        if count >= rows:
            yield pa.concat_tables(waiting)
            waiting, count = [], 0
    if count:
        yield pa.concat_tables(waiting)
