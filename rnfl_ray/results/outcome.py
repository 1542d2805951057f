"""Count what a run has done to the table."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rnfl_ray.results.keys import RunSettings
from rnfl_ray.results.records import Records
from rnfl_ray.results.to_arrow import from_numpy
from rnfl_ray.results.updating import Update


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Every figure is a number of rows."""

    counts: dict[tuple[str, str | None], int]
    """This run's rows, by status and reason. A failed read counts though its measured row stays."""
    rows: int
    """The whole table."""
    new: int
    """Rows of files that the table did not have before this run."""
    moved: int
    """Rows of files that this run found at another path."""
    gone: int
    """Rows in the whole table whose file is no longer there."""
    duplicates: int
    """Rows in the whole table whose content an earlier row has too."""
    replaced: int
    """Earlier results that gave way, because the file, the model or the settings changed."""
    relabelled: int
    """Rows whose id or other columns a manifest or a layout changed."""
    other_settings: int
    """Earlier rows that stay, of a model that this run used with other settings."""
    ids_refused: int
    """Files that did not get their manifest's id, because a file of another manifest has it."""
    ids_given_up: int
    """Earlier files that now go by their path, because their manifest gave their id to another."""


class Tally:
    """Sums up the table while its chunks are written."""

    def __init__(self, records: Records, settings: RunSettings, update: Update) -> None:
        self._database, self._update = records.database, update
        self._in_run = np.sort(update.in_run)
        self._counts = Counter(update.rowless)
        self._totals: Counter[str] = Counter()
        self._database.add_texts("models", settings.digests)
        self._database.add_texts("described", map(settings.described, settings.digests))

    def count(self, rows: pa.Table, entries: pa.ChunkedArray) -> None:
        if not len(rows):
            return
        needed = ["status", "reason", "model", "settings", "file_present", "duplicate_of"]
        self._database.add_table("chunk", rows.select(needed).append_column("entry", entries))
        start, end = np.searchsorted(self._in_run, [entries[0].as_py(), entries[-1].as_py() + 1])
        in_run = pa.Table.from_arrays([from_numpy(self._in_run[start:end])], ["value"])
        self._database.add_table("in_run", in_run)
        # The text of `settings` starts with the release, which alone moves no result.
        for group in self._database.rows(
            f"""SELECT status, reason,
                count(*) FILTER (
                    entry IN (FROM in_run) AND (model ISNULL OR model IN (FROM models))
                ) AS in_run,
                count(*) AS rows,
                count(*) FILTER (entry >= {self._update.first_new}) AS new,
                count(*) FILTER (NOT file_present) AS gone,
                count(duplicate_of) AS duplicates,
                count(*) FILTER (
                    model IN (FROM models) AND coalesce(settings[instr(settings, ','):], '')
                        NOT IN (SELECT value[instr(value, ','):] FROM described)
                ) AS other_settings
            FROM chunk GROUP BY status, reason ORDER BY min(entry), status, reason"""
        ):
            self._counts[group.pop("status"), group.pop("reason")] += group.pop("in_run")
            self._totals.update(group)

    def outcome(self) -> Outcome:
        update, totals = self._update, ("rows", "new", "gone", "duplicates", "other_settings")
        return Outcome(
            counts=dict(+self._counts),
            moved=update.moved,
            replaced=update.replaced,
            relabelled=update.relabelled,
            ids_refused=update.naming.refused,
            ids_given_up=update.naming.displaced,
            **{name: self._totals[name] for name in totals},
        )
