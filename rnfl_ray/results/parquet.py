"""Parquet files with a format version, whose columns may be fewer than today's."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from rnfl_ray.core.errors import ImageError, UsageError
from rnfl_ray.core.schema import PROFILE_COLUMNS, RESULT_COLUMNS
from rnfl_ray.sources.files import locate
from rnfl_ray.sources.ranges import open_retried
from rnfl_ray.sources.requests import retried, without_secrets

_TYPES = {str: pa.string(), float: pa.float64(), list: pa.list_(pa.float32())}
RESULT_SCHEMA = pa.schema([(column.name, _TYPES[column.type]) for column in RESULT_COLUMNS])
PROFILE_SCHEMA = pa.schema([(column.name, _TYPES[column.type]) for column in PROFILE_COLUMNS])

ROWS_AT_ONCE = 16_384
_VERSION_KEY = b"rnfl_ray.format_version"


def versioned(fields: Iterable[pa.Field], version: int) -> pa.Schema:
    return pa.schema(fields, {_VERSION_KEY: str(version)})


@contextmanager
def open_parquet(location: str, newest: int, whole: bool = False) -> Iterator[pq.ParquetFile]:
    """Open a file of ours, of a version up to `newest`. `whole` fetches it in one request."""
    files, path = locate(location)
    shown = without_secrets(location)
    content = retried(files.cat_file, path) if whole else b""
    try:
        with pa.BufferReader(content) if whole else open_retried(location) as file:
            parquet = pq.ParquetFile(file, pre_buffer=False)
            version = (parquet.metadata.metadata or {}).get(_VERSION_KEY, b"")
            if not version.isdigit() or int(version) > newest:
                raise UsageError(
                    f"{shown} was written by another program or a newer rnfl_ray. "
                    "Choose another output folder, or upgrade."
                )
            yield parquet
    except ImageError as error:
        raise UsageError(f"{shown}: {error}") from None
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):  # Arrow's own have no number. This is the caller's.
            raise
        raise UsageError(f"{shown} is damaged ({error}). Remove it and run again.") from error


def in_chunks(parquet: pq.ParquetFile, columns: list[str] | None = None) -> Iterator[pa.Table]:
    for batch in parquet.iter_batches(ROWS_AT_ONCE, columns=columns, use_threads=False):
        yield pa.table(batch)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with exactly these columns. Those that it lacks are null."""
    present = dict(zip(table.column_names, table.columns, strict=True))
    columns = [
        present[field.name] if field.name in present else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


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
