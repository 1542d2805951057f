"""Write the tables that users read: the results, as Parquet and CSV, and the profiles."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from rnfl_ray.core.errors import UsageError
from rnfl_ray.results.parquet import (
    PROFILE_SCHEMA,
    RESULT_SCHEMA,
    open_parquet,
    regrouped,
    versioned,
)
from rnfl_ray.results.parts import Parts
from rnfl_ray.sources.requests import overlapped

FORMAT_VERSION = 1

PROFILES = versioned([*map(RESULT_SCHEMA.field, ("id", "model")), *PROFILE_SCHEMA], FORMAT_VERSION)
_PROFILES_PER_GROUP = 512
_OWNERS_KEY = b"rnfl_ray.owners"


def write_results(
    chunks: Iterator[pa.Table], parquet: IO[bytes], csv: IO[bytes] | None = None
) -> None:
    first = next(chunks)
    with pq.ParquetWriter(parquet, versioned(first.schema, FORMAT_VERSION)) as writer:
        for rows in chain([first], chunks):
            writer.write_table(rows)
            if csv:
                options = pyarrow.csv.WriteOptions(include_header=rows is first)
                pyarrow.csv.write_csv(_safe_for_spreadsheets(rows), csv, options)


def _safe_for_spreadsheets(table: pa.Table) -> pa.Table:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""

    def defuse(text: Any) -> Any:
        return pc.replace_substring_regex(text, r"^(\s*[=+\-@]|[\t\r])", r"'\1")

    columns = [defuse(c) if pa.types.is_string(c.type) else c for c in table.columns]
    return pa.table(columns, names=defuse(pa.array(table.column_names)).to_pylist())


def has_profiles(location: str, owners: pa.Table) -> bool:
    """Are these rows' profiles there already? They are most of an output's bytes."""
    with suppress(UsageError), open_parquet(location, FORMAT_VERSION) as parquet:
        return bool(_mark(owners).items() <= parquet.metadata.metadata.items())
    return False


def write_profiles(owners: pa.Table, parts: Parts, file: IO[bytes]) -> None:
    """Stream them from the parts. `owners` is from `Assembly.profile_owners`."""

    def profiles_in(rows: pa.Table) -> pa.Table:
        found = parts.profiles(rows["part_file"][0].as_py()).take(rows["part_row"])
        profiles = pa.table([rows["id"], rows["model"], *found.columns], schema=PROFILES)
        has_any = reduce(pc.or_, (column.is_valid() for column in found.columns))
        return profiles if pc.all(has_any).as_py() else profiles.filter(has_any)

    counts = owners["part_file"].value_counts().field("counts").to_numpy()
    by_part = map(owners.slice, np.cumsum(counts) - counts, counts)
    schema = PROFILES.with_metadata(PROFILES.metadata | _mark(owners))
    plain = {"use_dictionary": False, "write_statistics": ["id"], "compression": "none"}
    with pq.ParquetWriter(file, schema, **plain) as writer:
        for group in regrouped(overlapped(profiles_in, by_part), _PROFILES_PER_GROUP):
            writer.write_table(group)


def _mark(owners: pa.Table) -> dict[bytes, bytes]:
    text = pc.binary_join_element_wise(*(c.cast(pa.string()) for c in owners.columns), "\0")
    digest = hashlib.sha256(str(PROFILES.names).encode())
    for line in text.to_pylist():
        digest.update(f"{line}\n".encode())
    return {_OWNERS_KEY: digest.hexdigest().encode()}
