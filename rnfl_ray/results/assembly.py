"""Join the ledger, the parts and the decisions into the rows of the table."""

from collections.abc import Iterator

import pyarrow as pa

from rnfl_ray.core.errors import Reason
from rnfl_ray.core.schema import RESULT_COLUMNS, REVIEW_COLUMNS, TABLE_COLUMNS
from rnfl_ray.results.database import literal
from rnfl_ray.results.decisions import CONTESTED, SEEN_VALUES, Decision, Decisions
from rnfl_ray.results.further_columns import further_columns
from rnfl_ray.results.parquet import schema_of
from rnfl_ray.results.records import Records
from rnfl_ray.results.to_arrow import table_of

# The rows whose content has several entries. A hash finds the few candidates in little memory.
_REPEATS = """
CREATE OR REPLACE TABLE repeats AS
WITH candidates AS (
    SELECT hash(checksum) FROM ledger WHERE checksum NOTNULL
    GROUP BY ALL HAVING min(entry) < max(entry)
), compared AS (
    SELECT entry, rank, row_id(id, part) AS own,
        CASE WHEN model ISNULL THEN arg_min(own, entry) OVER image
            ELSE arg_min(own, entry) OVER result END AS first,
        concat_ws(' and ',
            CASE WHEN min(subject) OVER image < max(subject) OVER image THEN 'subject' END,
            CASE WHEN min(claimed_eye) OVER image < max(claimed_eye) OVER image THEN 'eye' END,
            CASE WHEN min(visit) OVER image < max(visit) OVER image THEN 'visit' END
        ) AS contested
    FROM ledger WHERE checksum NOTNULL AND hash(checksum) IN (FROM candidates)
    WINDOW image AS (PARTITION BY checksum, part), result AS (PARTITION BY checksum, part, model)
)
SELECT entry, rank, nullif(first, own) AS duplicate_of, nullif(contested, '') AS contested
FROM compared
"""
_REMEDY = (
    ". The column duplicate_of links the rows. Correct the manifest or the path that is wrong."
)
_STATUS = """CASE WHEN stored.status = 'ok' AND coalesce(doubt_reason, contested) NOTNULL
    THEN 'review' ELSE stored.status END"""
# Every other result column is as the parts have it.
_ASSEMBLED = {
    "id": "row_id(ledger.id, ledger.part)",
    "path": "ledger.path",
    "manifest": "ledger.manifest",
    "settings": "ledger.settings",
    "status": _STATUS,
    "reason": f"""coalesce(stored.reason, doubt_reason,
        CASE WHEN contested NOTNULL THEN '{Reason.CONFLICTING_SOURCES}' END)""",
    "message": f"""nullif(concat_ws(' ', stored.message, doubt_message,
        {literal(CONTESTED)} || contested || {literal(_REMEDY)}), '')""",
    "usable": f"""duplicate_of ISNULL AND CASE review_decision
        WHEN 'excluded' THEN false
        WHEN 'accepted' THEN stored.status IN ('ok', 'review')
        ELSE {_STATUS} = 'ok' END""",
    "file_present": "ledger.present",
    "duplicate_of": "repeats.duplicate_of",
    **{column.name: f"standings.{column.name}" for column in REVIEW_COLUMNS},
}
_USUAL = {column.name: f"stored.{column.name}" for column in RESULT_COLUMNS} | _ASSEMBLED
_STANDINGS = pa.schema([("entry", pa.int64()), ("rank", pa.int64()), *schema_of(REVIEW_COLUMNS)])


class Assembly:
    """The table as the records now stand. It is made a chunk at a time, to bound the memory."""

    def __init__(self, records: Records, decisions: list[Decision]) -> None:
        self._database, self._ledger = records.database, records.ledger
        self.further = further_columns(self._database, self._ledger)
        self._database.execute(_REPEATS)
        self._database.add_table("standings", self._standings(Decisions(decisions)))

    def chunks(self, condition: str = "true") -> Iterator[tuple[pa.Table, pa.ChunkedArray]]:
        """The rows whose ledger rows meet a condition, with the numbers of their entries.

        There is at least one chunk, even if it is empty.
        """
        # SQL ignores the case of names, so users' columns are named only after the query.
        names = [*(column.name for column in TABLE_COLUMNS), *self.further.expressions]
        selected = [_USUAL[column.name] for column in TABLE_COLUMNS]
        selected += self.further.expressions.values()
        columns = ", ".join(f"{sql} AS column{place}" for place, sql in enumerate(selected))
        for chunk in self._ledger.ranges():
            rows = self._database.table(
                f"""SELECT {columns}, entry FROM {self._joined(f"{chunk} AND {condition}")}
                LEFT JOIN standings USING (entry, rank) ORDER BY entry, rank"""
            )
            yield rows.drop_columns("entry").rename_columns(names), rows["entry"]

    def _joined(self, condition: str) -> str:
        # Naming the parts lets DuckDB skip the row groups of the index that hold other parts.
        parts = self._database.values(f"SELECT DISTINCT part_file FROM ledger WHERE {condition}")
        names = ", ".join(map(literal, parts or [""]))
        return f"""(SELECT *, {self.further.unpacked} FROM ledger WHERE {condition}) AS ledger
            JOIN (FROM stored WHERE part_file IN ({names})) AS stored USING (part_file, part_row)
            LEFT JOIN repeats USING (entry, rank)"""

    def _standings(self, decisions: Decisions) -> pa.Table:
        tables = [table_of([], _STANDINGS)]
        self._database.add_texts("decided", decisions.checksums)
        seen = ["checksum", "part", "model", "eye", "predicted_class", *SEEN_VALUES]
        for chunk in self._ledger.ranges() if decisions.checksums else ():
            condition = f"{chunk} AND (checksum IN (FROM decided) OR earlier NOTNULL)"
            rows = self._database.rows(
                f"""SELECT entry, rank, earlier, contested NOTNULL AS contested,
                    {", ".join(f"stored.{name}" for name in seen)}
                FROM {self._joined(condition)}"""
            )
            decided = [row | found for row in rows if (found := decisions.standing(row))]
            tables.append(table_of(decided, _STANDINGS))
        return pa.concat_tables(tables)
