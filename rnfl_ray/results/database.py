"""DuckDB, set up for patient data: it downloads nothing and writes nothing to disk."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from typing import IO, Any

import duckdb
import pyarrow as pa

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.schema import Row
from rnfl_ray.results.parquet import ROWS_AT_ONCE, damaged, read_errors
from rnfl_ray.results.to_arrow import array_of, table_of
from rnfl_ray.sources.files import is_local, locate
from rnfl_ray.sources.ranges import open_retried

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # A job that was killed would leave its spill files behind, so queries have to stay small.
    "temp_directory": "",
    # A file descriptor's number is used again for other files, so nothing may be cached by name.
    "enable_external_file_cache": False,
    "python_enable_replacements": False,
    "threads": 4,
}


class Database(ExitStack):
    """Queries over the Parquet files of an output. Leaving the `with` block closes them all."""

    def __init__(self) -> None:
        super().__init__()
        # The first plan for a new output makes no query, and so need not wait for a connection.
        self._deferred: list[Callable[[], object]] = []
        self._locations: dict[int, str] = {}

    def open(self, location: str) -> IO[bytes]:
        """The file as it is now, even if it is replaced later. A remote one is downloaded."""
        files, path = locate(location)
        if is_local(files):
            file: IO[bytes] = self.enter_context(open(path, "rb"))  # noqa: SIM115
        else:
            file = self.scratch_file()
            with read_errors(location), open_retried(location) as remote:
                shutil.copyfileobj(remote, file)
            file.flush()
        self._locations[file.fileno()] = location
        return file

    def scratch_file(self) -> IO[bytes]:
        """The file has no name, so not even a killed job leaves it behind."""
        return self.enter_context(tempfile.TemporaryFile())

    def add_files(self, name: str, files: list[IO[bytes]], schema: pa.Schema) -> None:
        """Make a view with the schema's columns. Those that the files lack are null."""
        self.add_table(f"no_{name}", table_of([], schema))
        query = f"FROM no_{name}"
        if files:
            paths = ", ".join(f"'/dev/fd/{file.fileno()}'" for file in files)
            query += f" UNION ALL BY NAME FROM read_parquet([{paths}], union_by_name = true)"
        self.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")

    def add_table(self, name: str, table: pa.Table) -> None:
        self._deferred.append(lambda: self._connection.register(name, table))

    def add_texts(self, name: str, texts: Iterable[str | None]) -> None:
        """Make a table of one column, for conditions such as `path IN (FROM name)`."""
        self._add_column(name, texts, pa.string())

    def add_numbers(self, name: str, numbers: Iterable[int]) -> None:
        self._add_column(name, numbers, pa.int64())

    def execute(self, query: str) -> None:
        """The statement runs before the next query."""
        self._deferred.append(lambda: self._connection.execute(query))

    def table(self, query: str) -> pa.Table:
        try:
            while self._deferred:
                self._deferred.pop(0)()
            return self._connection.sql(query).to_arrow_table()
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            raise self._as_damage(error) from error

    def rows(self, query: str) -> Iterator[Row]:
        for batch in self.table(query).to_batches(ROWS_AT_ONCE):
            names, columns = batch.schema.names, [column.to_pylist() for column in batch.columns]
            yield from (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))

    def values(self, query: str) -> list[Any]:
        """The first column of a query's result."""
        return self.table(query).column(0).to_pylist()

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        connection = self.enter_context(duckdb.connect(config=_SETTINGS))
        return connection.execute("SET enable_progress_bar = false")

    def _add_column(self, name: str, values: Iterable[Any], kind: pa.DataType) -> None:
        remaining, chunks = (value for value in values if value is not None), []
        while chunk := list(islice(remaining, ROWS_AT_ONCE)):
            chunks.append(array_of(chunk, kind))
        self.add_table(name, pa.Table.from_arrays([pa.chunked_array(chunks, kind)], ["value"]))

    def _as_damage(self, error: duckdb.Error) -> Exception:
        for number, location in self._locations.items():
            if any(f"/dev/fd/{number}{quote}" in str(error) for quote in "'\""):
                return damaged(location, error)
        return UsageError(f"A file in the output's `parts` folder is damaged ({error}).")


def literal(text: str) -> str:
    """Text as a string in SQL."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
