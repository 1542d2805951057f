"""The output folder. Workers add immutable parts, and the tables are assembled from them."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.schema import Result, Row, data_dictionary
from rnfl_ray.results.assembly import Assembled, Assembly, listing_table
from rnfl_ray.results.decisions import join_decisions
from rnfl_ray.results.lease import lease
from rnfl_ray.results.parquet import (
    RESULT_SCHEMA,
    conformed,
    in_chunks,
    open_parquet,
)
from rnfl_ray.results.part_writer import PartWriter
from rnfl_ray.results.parts import INDEX_SCHEMA, Parts, is_final
from rnfl_ray.results.spill import Spill, spilled
from rnfl_ray.results.tables import (
    FORMAT_VERSION,
    PROFILES,
    has_profiles,
    write_profiles,
    write_results,
)
from rnfl_ray.sources.files import (
    PARTIAL,
    Location,
    absolute,
    atomic_write,
    inside,
    locate,
    names_in,
    write_bytes,
)
from rnfl_ray.sources.requests import retried, without_secrets

_RESULTS, _PROFILES, _DICTIONARY = "results.parquet", "profiles.parquet", "data_dictionary.md"
_ASSEMBLED = (_RESULTS, "results.csv", _PROFILES, "run.json")
_OTHERS = ("parts/", "replaced/", "evaluation/", "report/", "review/", "decisions", "ray.log")


class Store:
    """The results in one folder, local or at any fsspec URL."""

    def __init__(self, folder: Location) -> None:
        self.folder = absolute(folder)
        self._parts = Parts(self.path("parts"))

    def __str__(self) -> str:
        return without_secrets(self.folder)

    def path(self, name: str) -> str:
        return inside(self.folder, name)

    def own_paths(self) -> tuple[str, ...]:
        """The starts of the paths that are written here, and must not be taken for input."""
        return tuple(map(self.path, (*_ASSEMBLED, *_OTHERS, _DICTIONARY)))

    def check_writable(self) -> None:
        """Fail before any work if the folder is unwritable or holds somebody else's tables."""
        with self._writing():
            names = names_in(self.folder)
            if _RESULTS in names:
                with open_parquet(self.path(_RESULTS), FORMAT_VERSION):
                    pass
            elif "parts" not in names and (foreign := [n for n in _ASSEMBLED if n in names]):
                raise UsageError(
                    f"{self}/{foreign[0]} is another program's. Choose another folder."
                )
            write_bytes(self.path(_DICTIONARY), data_dictionary().encode())

    def check_shared(self) -> None:
        """On a worker: parts that it wrote to a disk of its own would never be found."""
        if not self._has(_DICTIONARY):
            raise UsageError(
                f"A machine of the cluster cannot see {self}. "
                "Use a bucket, or a folder that all machines share."
            )

    def part_writer(self) -> PartWriter:
        return PartWriter(self)

    def write_part(self, results: Sequence[Result]) -> None:
        with self._writing():
            self._parts.write(results)

    def finished_keys(self) -> set[str]:
        keys: set[str] = set()
        with self._writing():
            for rows in self._parts.rows(["result_key", "reason"]):
                keys.update(rows["result_key"].filter(is_final(rows)).to_pylist())
        return keys

    def assemble(self, listing: Iterable[Row], own_ids: set[str]) -> Assembled:
        """Rewrite the tables. `listing` has a `listed_row` for each result key of this run."""
        wanted = listing_table(listing)
        with self._writing(), lease(self.path("parts/lease")) as check_held, ExitStack() as stack:
            self._remove_partial_tables()
            earlier = stack.enter_context(self._earlier_results())
            keys = earlier.columns("result_key")["result_key"].chunks + wanted["result_key"].chunks
            computed = stack.enter_context(spilled(self._rows_of(keys), INDEX_SCHEMA))
            assembly = Assembly(wanted, own_ids, earlier, computed)
            self._publish(assembly, check_held)
        return assembly.outcome

    def refresh(self) -> None:
        """Rewrite the tables with the reviewers' decisions as they stand now."""
        self._require(_RESULTS)
        self.assemble([], set())

    def write_run(self, run: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION} | run, indent=2)
        with self._writing():
            write_bytes(self.path("run.json"), text.encode())

    def results(self) -> pd.DataFrame:
        """The whole table. Columns that are newer than the folder are null."""
        with open_parquet(self._require(_RESULTS), FORMAT_VERSION) as parquet:
            return conformed(parquet.read(), _with_result_columns(parquet)).to_pandas()

    def profiles(self) -> Iterator[Row]:
        """The rows of `profiles.parquet`, a few in memory at a time."""
        with open_parquet(self._require(_PROFILES), FORMAT_VERSION) as parquet:
            for group in range(parquet.num_row_groups):
                rows = conformed(parquet.read_row_group(group), PROFILES)
                yield from rows.to_pandas().to_dict("records")

    def _has(self, name: str) -> bool:
        files, path = locate(self.path(name))
        try:
            return bool(retried(files.info, path))  # `exists` takes any failure for a no.
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _require(self, name: str) -> str:
        if not self._has(name):
            raise UsageError(f"{self} has no {name}. Run `rnfl score` first.")
        return self.path(name)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(
                f"Cannot write to {self} ({error}). Check the path, the free space and the "
                "credentials, and run again. Earlier results are intact."
            ) from error

    def _remove_partial_tables(self) -> None:
        """A job that was killed while it wrote them may have left gigabytes."""
        files, folder = locate(self.folder)
        for name in names_in(self.folder):
            if name.startswith((".results.", ".profiles.")) and name.endswith(PARTIAL):
                files.rm_file(f"{folder}/{name}")

    @contextmanager
    def _earlier_results(self) -> Iterator[Spill]:
        with ExitStack() as stack:
            if self._has(_RESULTS):
                with open_parquet(self.path(_RESULTS), FORMAT_VERSION) as parquet:
                    schema = _with_result_columns(parquet)
                    spill = stack.enter_context(spilled(in_chunks(parquet), schema))
            else:
                spill = stack.enter_context(spilled([], RESULT_SCHEMA))
            yield spill

    def _rows_of(self, keys: list[pa.Array]) -> Iterator[pa.Table]:
        wanted = set(pa.chunked_array(keys, pa.string()).unique().to_pylist())
        for rows in self._parts.rows():
            yield rows.filter(
                np.array([key in wanted for key in rows["result_key"].to_pylist()], bool)
            )

    def _publish(self, assembly: Assembly, check_held: Callable[[], None]) -> None:
        """Every file is complete before any takes its place, and `results.parquet` comes last."""
        with ExitStack() as stack:
            staged: list[IO[bytes]] = []

            def new_file(name: str) -> IO[bytes]:
                staged.append(stack.enter_context(atomic_write(self.path(name))))
                return staged[-1]

            parquet, csv = new_file(_RESULTS), new_file("results.csv")
            write_results(map(self._with_decisions, assembly.rows()), parquet, csv)
            owners = assembly.profile_owners()
            if not has_profiles(self.path(_PROFILES), owners):
                write_profiles(owners, self._parts, new_file(_PROFILES))
            if assembly.outcome.replaced:
                name = f"replaced/results-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.parquet"
                write_results(assembly.replaced_rows(), new_file(name))
            for file in staged:  # A full disk may show only now.
                file.flush()
            check_held()

    def _with_decisions(self, rows: pa.Table) -> pa.Table:
        joined = join_decisions(rows.to_pandas(types_mapper=pd.ArrowDtype), self.folder)
        return pa.Table.from_pandas(joined, preserve_index=False)


def _with_result_columns(parquet: pq.ParquetFile) -> pa.Schema:
    others = [field for field in parquet.schema_arrow if field.name not in RESULT_SCHEMA.names]
    return pa.schema([*RESULT_SCHEMA, *others])
