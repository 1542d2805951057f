"""Work out an output's next table from its parts and its earlier table, a chunk at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rnfl_ray.core.errors import Status, UsageError
from rnfl_ray.core.schema import Row
from rnfl_ray.results.merging import merge, one_per_image
from rnfl_ray.results.parquet import RESULT_SCHEMA, ROWS_AT_ONCE, conformed
from rnfl_ray.results.parts import is_final
from rnfl_ray.results.spill import Spill

_LISTED = ("result_key", "id", "path", "model")


@dataclass(frozen=True)
class Assembled:
    """What a run has done to the table."""

    counts: dict[tuple[str, str | None], int]
    """The run's rows, by status and reason."""
    replaced: int
    """Earlier results that gave way, because the file, the model or the settings changed."""
    other_settings: int
    """Earlier rows that stay, of a model that this run used with other settings."""


def listing_table(listing: Iterable[Row]) -> pa.Table:
    columns: dict[str, list[Any]] = {name: [] for name in _LISTED}
    for count, row in enumerate(listing):
        for name in row:
            if name not in columns:
                columns[name] = [None] * count
        for name, values in columns.items():
            values.append(row.get(name))
    return pa.table({name: _column(values) for name, values in columns.items()})


def _column(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pa.array(values, pa.string())
    if str in kinds:  # Two manifests may give one column different types.
        return pa.array([v if v is None else str(v) for v in values], pa.string())
    return pa.array(values)


class Assembly:
    """The earlier rows that stay, and then the listed rows in the listing's order."""

    def __init__(self, wanted: pa.Table, own_ids: set[str], earlier: Spill, computed: Spill):
        self._wanted, self._earlier, self._computed = wanted, earlier, computed
        listed, found = self._pair_with_results()
        current = computed.take(found, ["part", "checksum", "model", "status", "reason"])
        current = current.append_column("image", wanted["id"].take(listed))
        current = current.append_column("path", wanted["path"].take(listed))
        models = pc.coalesce(wanted["model"].take(listed), current["model"])
        asked = current.drop_columns("model").append_column("model", models)
        stays = one_per_image(current)
        current = current.filter(stays)

        before = earlier.columns("id", "path", "part", "checksum", "model")
        merged = merge(before, current, asked, own_ids)
        self._kept, gone = np.flatnonzero(merged.kept), np.flatnonzero(~merged.kept)
        self._listed, self._found = listed[stays][merged.added], found[stays][merged.added]
        self._ids = merged.ids.filter(merged.added).combine_chunks()

        lost = earlier.take(gone, ["result_key", "status"])
        is_again = pc.is_in(lost["result_key"], wanted["result_key"]).to_numpy().astype(bool)
        self._replaced = gone[~is_again & (lost["status"].to_numpy() != Status.ERROR)]
        self.schema = self._common_schema()
        counts = current.group_by(["status", "reason"]).aggregate([([], "count_all")])
        self.outcome = Assembled(
            {(row["status"], row["reason"]): row["count_all"] for row in counts.to_pylist()},
            len(self._replaced),
            self._count_other_settings(),
        )

    def rows(self) -> Iterator[pa.Table]:
        """At least one chunk, even if it is empty."""
        for chunk in _chunks(len(self._kept)):
            yield self._fitted(self._earlier.take(self._kept[chunk]))
        for chunk in _chunks(len(self._listed)) or [slice(0)]:
            measured = self._computed.take(self._found[chunk], RESULT_SCHEMA.names)
            listed = self._wanted.drop_columns("model").take(self._listed[chunk])
            columns = {
                name: table[name] for table in (measured, listed) for name in table.schema.names
            }
            yield self._fitted(pa.table(columns | {"id": self._ids[chunk]}))

    def replaced_rows(self) -> Iterator[pa.Table]:
        for chunk in _chunks(len(self._replaced)):
            yield self._earlier.take(self._replaced[chunk])

    def profile_owners(self) -> pa.Table:
        """The `id` and `model` of each measured row, and where in the parts its profile is."""
        names = ["result_key", "part", "status", "model"]
        kept = self._earlier.take(self._kept, [*names, "id"])
        current = self._computed.take(self._found, names).append_column("id", self._ids)
        rows = pa.concat_tables([kept, current])
        rows = rows.filter(
            pc.is_in(rows["status"], pa.array([Status.OK, Status.REVIEW], pa.string()))
        )
        places = self._computed.take(self._best, ["result_key", "part", "part_file", "part_row"])
        where = pc.index_in(_key_and_part(rows), _key_and_part(places))
        owners = {name: rows[name] for name in ("id", "model")}
        owners |= {name: places[name].take(where) for name in ("part_file", "part_row")}
        order = [(name, "ascending") for name in ("part_file", "part_row", "id")]
        return pa.table(owners).filter(where.is_valid()).sort_by(order)

    def _pair_with_results(self) -> tuple[np.ndarray, np.ndarray]:
        """Row numbers in the listing and among the computed rows. A page has two for a key."""
        rows = self._computed.columns("result_key", "part", "reason", "part_file")
        keys = rows["result_key"].unique()
        tries = pd.DataFrame(
            {
                "key": pc.index_in(rows["result_key"], keys).to_numpy(),
                "final": is_final(rows),
                "file": pc.rank(rows["part_file"], tiebreaker="dense").to_numpy(),
                "part": pc.rank(rows["part"].fill_null(""), tiebreaker="dense").to_numpy(),
                "found": np.arange(len(rows)),
            }
        )
        # The latest try counts, but a passing failure never outranks a result.
        latest = tries.sort_values(["final", "file"]).drop_duplicates("key", keep="last")
        best = tries.merge(latest[["key", "file"]]).drop_duplicates(["key", "part"])
        self._best = best.found.to_numpy()

        wanted = pc.index_in(self._wanted["result_key"], keys)
        if wanted.null_count:
            raise UsageError("Parts have vanished from the output folder. Run the command again.")
        listing = pd.DataFrame({"key": wanted.to_numpy(), "listed": np.arange(len(wanted))})
        pairs = listing.merge(best, on="key").sort_values(["listed", "part"])
        return pairs.listed.to_numpy(), pairs.found.to_numpy()

    def _common_schema(self) -> pa.Schema:
        """A manifest's column that is empty on one side takes the other's type."""
        types = {field.name: field.type for field in RESULT_SCHEMA}
        earlier = self._earlier.schema.names if len(self._kept) else []
        for name in dict.fromkeys(earlier + self._wanted.column_names):
            if name in types:
                continue
            sides = [self._earlier.take(self._kept, [name])[name]] if name in earlier else []
            sides += [self._wanted[name]] if name in self._wanted.column_names else []
            filled = {side.type for side in sides if side.null_count < len(side)} or {sides[0].type}
            mixed = pa.float64() if filled == {pa.int64(), pa.float64()} else pa.string()
            types[name] = filled.pop() if len(filled) == 1 else mixed
        return pa.schema(types)

    def _fitted(self, rows: pa.Table) -> pa.Table:
        filled = [name for name in rows.column_names if rows[name].null_count < len(rows)]
        return conformed(rows.select(["id", *(set(filled) - {"id"})]), self.schema)

    def _count_other_settings(self) -> int:
        if "settings" not in self._wanted.column_names:
            return 0
        schema = pa.schema({"model": pa.string(), "settings": pa.string()})
        present = [name for name in schema.names if name in self._earlier.schema.names]
        kept = conformed(self._earlier.take(self._kept, present), schema)
        same_model = kept.filter(pc.is_in(kept["model"], self._wanted["model"].unique()))
        same = pc.is_in(same_model["settings"], self._wanted["settings"].unique())
        return len(same_model) - len(same_model.filter(same))


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + ROWS_AT_ONCE) for start in range(0, count, ROWS_AT_ONCE)]


def _key_and_part(rows: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(rows["result_key"], rows["part"].fill_null(""), "#")
