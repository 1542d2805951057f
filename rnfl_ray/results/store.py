"""The output folder. Workers add immutable parts, and the tables are assembled from them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.redaction import without_secrets
from rnfl_ray.core.schema import REVIEW_COLUMNS, STANDING_COLUMNS, Row, data_dictionary
from rnfl_ray.results import folder as names
from rnfl_ray.results.database import Database
from rnfl_ray.results.decisions import as_decision_file, read_decision_file, read_decisions
from rnfl_ray.results.erasing import finish_erasing
from rnfl_ray.results.folder import CSV, LEDGER, PARTS, PROFILES, RESULTS, Folder
from rnfl_ray.results.lease import lease
from rnfl_ray.results.ledger import Ledger
from rnfl_ray.results.migration import migrate
from rnfl_ray.results.parquet import (
    RESULT_SCHEMA,
    DamagedFileError,
    conformed,
    facts_of,
    open_parquet,
    schema_of,
)
from rnfl_ray.results.part_writer import PartWriter
from rnfl_ray.results.parts import Parts
from rnfl_ray.results.profiles import PROFILES_SCHEMA, ProfilesFile
from rnfl_ray.results.records import Records
from rnfl_ray.results.rewriting import rewrite_tables, state_of
from rnfl_ray.results.tables import FORMAT_VERSION
from rnfl_ray.sources.files import Location, absolute, names_in, write_bytes

if TYPE_CHECKING:
    import pandas as pd

_ASSEMBLED = (RESULTS, CSV, PROFILES, names.RUN)
_SUBFOLDERS = (PARTS, names.REPLACED, names.EVALUATION, names.REPORT, names.REVIEW)


class Store(Folder):
    """The results in one folder, local or at any fsspec URL."""

    def __init__(self, folder: Location) -> None:
        super().__init__(absolute(folder))

    def own_paths(self) -> tuple[str, ...]:
        """The starts of the paths that are written here, and must not be taken for input."""
        files = (*_ASSEMBLED, names.DICTIONARY, names.RAY_LOG, "decisions", "rnfl-decisions-")
        return tuple(map(self.path, (*files, *(f"{name}/" for name in _SUBFOLDERS))))

    def check_writable(self) -> None:
        """Fail before any work if the folder is unwritable or holds somebody else's tables."""
        with self.writing():
            present = names_in(self.location)
            if RESULTS in present and PARTS in present:
                with suppress(DamagedFileError):  # It will be rebuilt.
                    self._facts()
            elif RESULTS in present:
                self._facts()
            elif PARTS not in present and (foreign := [n for n in _ASSEMBLED if n in present]):
                raise UsageError(
                    f"{self}/{foreign[0]} is another program's. Choose another folder."
                )
            if names.DICTIONARY not in present:
                write_bytes(self.path(names.DICTIONARY), data_dictionary().encode())

    def part_writer(self) -> PartWriter:
        return PartWriter(Folder(self.location))

    @contextmanager
    def locked(self) -> Iterator[Records]:
        """The records, while no other job can change them."""
        with self.writing(), Database() as database, lease(self.path(names.LEASE)) as check_held:
            yield self._load(self._records(database, check_held))

    @contextmanager
    def snapshot(self) -> Iterator[Records]:
        """The records as they are now, to read only. A new output has none, and is not created."""
        with Database() as database:
            with self.writing(), ExitStack() as stack:
                records = self._records(database, check_held=lambda: None)
                if self.has(PARTS) or self.has(RESULTS):
                    self.check_writable()
                    check_held = stack.enter_context(lease(self.path(names.LEASE)))
                    records = self._load(self._records(database, check_held))
            yield records

    def refresh(self, new_decisions: Iterable[Location] = ()) -> None:
        """Rebuild the tables if they are damaged or behind the ledger and the decisions.

        `new_decisions` are reviewers' saved files, to keep: all of them or, if one is bad, none.
        """
        self.require_results()
        with self.locked() as records:
            for data in [self._checked_decisions(file, records) for file in new_decisions]:
                name = f"{names.REVIEW}/decisions-{hashlib.sha256(data).hexdigest()[:16]}.json"
                write_bytes(self.path(name), data)
            with suppress(DamagedFileError):
                state = self._facts().get("state") if self.has(RESULTS) else None
                is_whole = self.has(CSV) and ProfilesFile(records).is_current
                if is_whole and state == state_of(records, read_decisions(self)):
                    return
            rewrite_tables(records)

    def require_results(self) -> None:
        if not self.has(LEDGER):
            if not self.has(RESULTS):
                raise UsageError(f"{self} has no {RESULTS}. Run `rnfl score` first.")
            self.check_writable()

    def write_run(self, run: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION} | run, indent=2)
        with self.writing():
            write_bytes(self.path(names.RUN), text.encode())

    def results(self) -> pd.DataFrame:
        """The whole table. Result columns that are newer than the folder are null."""
        if self.has(names.FORGETTING) or not self.has(RESULTS):
            self.refresh()
        try:
            return self._read_results()
        except DamagedFileError:
            if not self.has(PARTS):
                raise
            with self.locked() as records:
                rewrite_tables(records)
            return self._read_results()

    def method_columns(self) -> list[str]:
        """The names of the table's columns that methods have added to the usual ones."""
        return list(self._facts().get("method_columns", []))

    def profiles(self) -> Iterator[Row]:
        """The rows of `profiles.parquet`, a few in memory at a time."""
        if not self.has(PROFILES):
            self.refresh()
        with open_parquet(self.path(PROFILES), FORMAT_VERSION) as parquet:
            for group in range(parquet.num_row_groups):
                rows = conformed(parquet.read_row_group(group), PROFILES_SCHEMA)
                yield from rows.to_pandas().to_dict("records")

    def _records(self, database: Database, check_held: Callable[[], None]) -> Records:
        return Records(self, database, Ledger(self, database), Parts(self, database), check_held)

    def _load(self, records: Records) -> Records:
        if self.has(LEDGER):
            records.ledger.load()
            records.parts.load()
        elif self.has(RESULTS) or self.has(CSV):
            migrate(records)
        else:
            records.parts.load()
        finish_erasing(records)
        return records

    def _facts(self) -> dict[str, Any]:
        with open_parquet(self.path(RESULTS), FORMAT_VERSION) as parquet:
            return facts_of(parquet)

    def _checked_decisions(self, file: Location, records: Records) -> bytes:
        data, decisions = read_decision_file(file)
        records.database.add_texts("decided", (decision.checksum for decision in decisions))
        query = "SELECT DISTINCT checksum FROM stored WHERE checksum IN (FROM decided)"
        known = set(records.database.values(query))
        if decisions and not known:
            message = f"{file} is about none of the images in {self}. Check the folder."
            raise UsageError(without_secrets(message))
        if records.ledger.has_forgotten:  # An older file must not bring a subject back.
            return as_decision_file([made for made in decisions if made.checksum in known])
        return data

    def _read_results(self) -> pd.DataFrame:
        with open_parquet(self.path(RESULTS), FORMAT_VERSION) as parquet:
            usual = pa.schema([*RESULT_SCHEMA, *schema_of(REVIEW_COLUMNS)])
            others = [field for field in parquet.schema_arrow if field.name not in usual.names]
            table = conformed(parquet.read(), pa.schema([*usual, *others])).to_pandas()
            return table if "state" in facts_of(parquet) else _with_standing(table)


def without_duplicates(results: pd.DataFrame) -> pd.DataFrame:
    """The rows that figures are made of: each content once for each model.

    That is its first row, unless only a later one came with labels.
    """
    if results.duplicate_of.isna().all():
        return results
    unlabelled = results.filter(regex="^true_").isna().all(axis=1)
    images = results[["model"]].assign(first=results.duplicate_of.fillna(results.id))
    repeated = images.loc[unlabelled.sort_values(kind="stable").index].duplicated()
    chosen = results[~repeated.sort_index()].reset_index(drop=True)
    return chosen.assign(duplicate_of=None)


def _with_standing(table: pd.DataFrame) -> pd.DataFrame:
    """Release 0.2.0 wrote no `STANDING_COLUMNS`, and its folder may be one to read only."""
    table = table.rename(columns={c.name: f"manifest_{c.name}" for c in STANDING_COLUMNS})
    first = table.groupby(["checksum", "part", "model"], dropna=False).id.transform("first")
    duplicate_of = first.where(table.checksum.notna() & (first != table.id))
    decision = table.review_decision.fillna("")
    passed = (table.status == "ok") | ((table.status == "review") & (decision == "accepted"))
    usable = passed & (decision != "excluded") & duplicate_of.isna()
    return table.copy().assign(usable=usable, file_present=True, duplicate_of=duplicate_of)
