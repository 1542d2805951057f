"""Every result ever computed for an output, in small files that never change."""

import time
import uuid
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rnfl_ray.core.errors import Reason
from rnfl_ray.core.schema import Result
from rnfl_ray.results.parquet import (
    PROFILE_SCHEMA,
    RESULT_SCHEMA,
    ROWS_AT_ONCE,
    conformed,
    in_chunks,
    open_parquet,
    regrouped,
    versioned,
)
from rnfl_ray.sources.files import atomic_write, inside, names_in
from rnfl_ray.sources.requests import overlapped

# Since version 2, a result key can own several rows.
_VERSION = 2
_PART_SCHEMA = versioned([*RESULT_SCHEMA, *PROFILE_SCHEMA], _VERSION)
INDEX_SCHEMA = versioned(
    [*RESULT_SCHEMA, pa.field("part_file", pa.string()), pa.field("part_row", pa.int64())], _VERSION
)

# These can pass without the file changing, so a rerun tries again.
_RETRIED = [
    Reason.MISSING_FILE,
    Reason.READ_FAILED,
    Reason.DAMAGED_ARCHIVE,
    Reason.DECODER_CRASHED,
    Reason.TIMED_OUT,
    Reason.INTERNAL_ERROR,
]


def is_final(rows: pa.Table) -> np.ndarray:
    return ~pc.is_in(rows["reason"], pa.array(_RETRIED, pa.string())).to_numpy()


class Parts:
    """Workers write parts. Index files repeat their rows, less the profiles, so that a rerun
    opens a few files and not thousands."""

    def __init__(self, folder: str) -> None:
        self._folder, self._index = folder, inside(folder, "index")

    def write(self, results: Sequence[Result]) -> None:
        """All the rows of a result key must be written together."""
        table = pa.Table.from_pylist([r.row | r.profile for r in results], _PART_SCHEMA)
        with atomic_write(inside(self._folder, _new_name("part"))) as file:
            pq.write_table(table, file, use_dictionary=False, write_statistics=False)

    def rows(self, columns: list[str] = INDEX_SCHEMA.names) -> Iterator[pa.Table]:
        """The rows of all parts, in chunks. A row may come twice if two jobs have indexed it."""
        schema = pa.schema([INDEX_SCHEMA.field(name) for name in columns])
        indexes, parts = _parquet_files(self._index), _parquet_files(self._folder)
        unindexed = set(parts)
        existing = pa.array(parts, pa.string())

        def read(index: str) -> Iterator[pa.Table]:
            with open_parquet(inside(self._index, index), _VERSION) as parquet:
                for chunk in in_chunks(parquet, list({*columns, "part_file"})):
                    unindexed.difference_update(chunk["part_file"].unique().to_pylist())
                    # A part that the user has removed is scored again.
                    yield conformed(chunk.filter(pc.is_in(chunk["part_file"], existing)), schema)

        for index in indexes:
            yield from read(index)
        if unindexed:
            yield from read(self._write_index(sorted(unindexed)))

    def profiles(self, part_file: str) -> pa.Table:
        return self._read(part_file, PROFILE_SCHEMA)

    def _write_index(self, part_files: list[str]) -> str:
        def indexed(part_file: str) -> pa.Table:
            rows = self._read(part_file, RESULT_SCHEMA)
            origin = [pa.repeat(part_file, len(rows)), np.arange(len(rows))]
            return pa.table([*rows.columns, *origin], schema=INDEX_SCHEMA)

        name = _new_name("index")
        with (
            atomic_write(inside(self._index, name)) as file,
            pq.ParquetWriter(file, INDEX_SCHEMA) as writer,
        ):
            for rows in regrouped(overlapped(indexed, part_files), ROWS_AT_ONCE):
                writer.write_table(rows)
        return name

    def _read(self, part_file: str, schema: pa.Schema) -> pa.Table:
        with open_parquet(inside(self._folder, part_file), _VERSION, whole=True) as parquet:
            return conformed(parquet.read(schema.names, use_threads=False), schema)


def _new_name(kind: str) -> str:
    """Names sort by time, so that a later try outranks an earlier one."""
    return f"{kind}-{time.time_ns():020}-{uuid.uuid4().hex[:8]}.parquet"


def _parquet_files(folder: str) -> list[str]:
    return [name for name in names_in(folder) if name.endswith(".parquet") and name[0] != "."]
