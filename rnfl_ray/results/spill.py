"""A table that waits on disk, because a cohort's results may not fit in memory."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa

from rnfl_ray.results.parquet import ROWS_AT_ONCE, conformed, regrouped


class Spill:
    def __init__(self, file: IO[bytes], schema: pa.Schema, starts: list[int]) -> None:
        self._file, self.schema, self._starts = file, schema, np.array(starts)

    def columns(self, *names: str) -> pa.Table:
        """A few columns, whole."""
        return self.take(np.arange(self._starts[-1]), list(names))

    def take(self, rows: np.ndarray, names: list[str] | None = None) -> pa.Table:
        """These rows, in this order."""
        names = names or self.schema.names
        groups = np.searchsorted(self._starts, rows, "right") - 1
        pieces = [self.schema.empty_table().select(names)]
        for group in np.unique(groups):
            # Mapped anew each time, so that the pages that were read are given back.
            mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            batch = pa.ipc.open_file(pa.py_buffer(mapped)).get_batch(group).select(names)
            pieces.append(pa.table(batch.take(rows[groups == group] - self._starts[group])))
        return pa.concat_tables(pieces).take(np.argsort(np.argsort(groups, kind="stable")))


@contextmanager
def spilled(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[Spill]:
    """The file has no name, so not even a killed job leaves it behind."""
    with tempfile.TemporaryFile() as file:
        starts = [0]
        with pa.ipc.new_file(file, schema) as writer:
            for table in regrouped((conformed(table, schema) for table in tables), ROWS_AT_ONCE):
                for batch in table.combine_chunks().to_batches():
                    writer.write_batch(batch)
                    starts.append(starts[-1] + len(batch))
        file.flush()
        yield Spill(file, schema, starts)
