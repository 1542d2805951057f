"""Excel and Parquet files as the rows of text that a CSV of them would have."""

import io
import re
import sys
import warnings
import zipfile
from collections.abc import Callable
from datetime import date, datetime
from typing import IO, TYPE_CHECKING, Any, TypeGuard

from rnfl_ray.core.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

Sheet = list[list[str]]
UNCALCULATED = "\0formula"
"""Stands for a formula whose value the workbook does not hold. No real cell can have this text."""

# Both formats are compressed, so a small file can hold more than fits in memory.
_MOST_CELLS = 50_000_000
_MOST_EXPANDED_BYTES = 2**30
_TOO_LARGE = "it is too large. Split it into several manifests"


def read_sheets(location: str, file: IO[bytes]) -> dict[str, Sheet] | None:
    """The visible sheets by name, or None if the content is neither Excel nor Parquet."""
    read = _READERS.get(file.read(4))
    file.seek(0)
    if not read:
        return None
    data = file.read()
    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and other things not read.
            return read(data)
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise UsageError(
            f"{location} cannot be read as an Excel or Parquet table: {error}. "
            "Save it again, without a password, as .xlsx or 'CSV UTF-8'."
        ) from error


def is_data_frame(value: object) -> TypeGuard["pd.DataFrame"]:
    """Whoever has a DataFrame has imported pandas, which is too slow to import for nothing."""
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def data_frame_sheet(frame: "pd.DataFrame") -> Sheet:
    """A named index, as `set_index("id")` leaves it, counts as a column."""
    if named := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(named)
    columns = []
    for _, column in frame.items():
        if str(column.dtype).lower() == "float32":  # So that 3.87 does not become 3.869999886.
            column = column.astype("float32").astype(str).astype(float)
        pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
        columns.append(["" if is_missing else _text(value) for value, is_missing in pairs])
    return [[str(name) for name in frame.columns], *map(list, zip(*columns, strict=True))]


def _xlsx(data: bytes) -> dict[str, Sheet]:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_EXPANDED_BYTES:
            raise ValueError(_TOO_LARGE)
        parts = {name: archive.read(name) for name in archive.namelist() if name.endswith(".xml")}
    has_formulas = any(re.search(rb"<(\w+:)?f[ >]", part) for part in parts.values())
    # Libraries that write formulas without working them out ask for this, and some store a zero.
    is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', parts.get("xl/workbook.xml", b""))
    del parts
    written = has_formulas and openpyxl.load_workbook(io.BytesIO(data), read_only=True)
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    sheets: dict[str, Sheet] = {}
    cells = 0
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # Some programs state a size that would cut rows off.
            rows = sheets[sheet.title] = []
            for row in sheet.rows:
                if (cells := cells + len(row) + 1) > _MOST_CELLS:
                    raise ValueError(_TOO_LARGE)
                rows.append([_text(cell.value, cell.number_format) for cell in row])
            if written:
                _mark_uncalculated(rows, sheet, written[sheet.title], bool(is_stale))
    return sheets


def _mark_uncalculated(rows: Sheet, stored: Any, written: Any, is_stale: bool) -> None:
    """`stored` and `written` are one sheet, read for its values and for its formulas."""
    written.reset_dimensions()
    for texts, values, formulas in zip(rows, stored.rows, written.rows, strict=True):
        for number, (value, formula) in enumerate(zip(values, formulas, strict=True)):
            # A formula that gives an empty text has no value either, but it has that type.
            is_empty = value.value is None and (value.data_type != "str" or is_stale)
            if formula.data_type == "f" and (is_empty or (is_stale and value.value == 0)):
                texts[number] = UNCALCULATED


def _xls(data: bytes) -> dict[str, Sheet]:
    import xlrd

    book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())

    def text(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return _text(xlrd.xldate_as_datetime(cell.value, book.datemode))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_NUMBER:
            style = book.format_map[book.xf_list[cell.xf_index].format_key]
            return _text(cell.value, style.format_str)
        return _text(bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value)

    visible = (sheet for sheet in book.sheets() if sheet.visibility == 0)
    return {sheet.name: [list(map(text, row)) for row in sheet.get_rows()] for sheet in visible}


def _parquet(data: bytes) -> dict[str, Sheet]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(io.BytesIO(data))
    if file.metadata.num_rows * file.metadata.num_columns > _MOST_CELLS:
        raise ValueError(_TOO_LARGE)
    # pandas stores an unnamed index as a column.
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    columns = []
    for column in file.read(names).columns:
        if pa.types.is_float32(column.type):  # So that 3.87 does not become 3.869999886.
            column = column.cast(pa.string()).cast(pa.float64())
        columns.append([_text(value) for value in column.to_pylist()])
    return {"table": [names, *map(list, zip(*columns, strict=True))]}


def _text(value: Any, number_format: str | None = None) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, datetime | date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    # An id typed as 007 is often stored as 7, with the format 000.
    if type(value) is int and re.fullmatch("0+", number_format or ""):
        return str(value).zfill(len(number_format or ""))
    return str(value)


_READERS: dict[bytes, Callable[[bytes], dict[str, Sheet]]] = {
    b"PK\x03\x04": _xlsx,
    b"\xd0\xcf\x11\xe0": _xls,
    b"PAR1": _parquet,
}
