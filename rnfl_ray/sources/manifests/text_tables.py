"""Read CSV, Excel and Parquet tables as people save them, with every cell as text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from unicodedata import normalize

from rnfl_ray.core.errors import ImageError, UsageError
from rnfl_ray.sources.files import read_bytes
from rnfl_ray.sources.manifests.sheets import Sheet, read_sheets

_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "\N{EN DASH}"}
_HEADER_SEARCH_LINES = 50

NumberedRows = Iterable[tuple[int, list[str]]]


@dataclass(frozen=True)
class TextTable:
    header: list[str]
    rows: dict[int, list[str]]
    """The cells of each row that is not empty, by line number."""
    separator: str | None = None
    """None if the file is not text."""


def plain_name(header: str) -> str:
    """`Axial um per px` and `axial_um_per_px` are the same column."""
    return re.sub(r"[\s_-]+", "_", header.strip().lower().replace("µ", "u"))


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in _BLANKS


def parse_number(cell: str) -> float | None:
    """A number with a decimal point or comma, or None for a blank. Raises `ValueError`."""
    if is_blank(cell):
        return None
    number = float(normalize("NFKC", cell).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    if not math.isfinite(number):
        raise ValueError(f"{cell!r} is not a finite number")
    return number


def read_table(location: str, required: str) -> TextTable:
    """Read the table whose header has the `required` column, whatever its format or title."""
    try:
        data = read_bytes(location)
        if (sheets := read_sheets(location, data)) is not None:
            return _from_sheets(location, sheets, required)
        lines = io.StringIO(data.decode("utf-8-sig"), newline="").readlines()
        return _from_text(location, lines, required)
    except UnicodeDecodeError:
        raise UsageError(f"{location} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (ImageError, csv.Error) as error:
        raise UsageError(f"{location}: {error}") from None


def _from_text(location: str, lines: list[str], required: str) -> TextTable:
    start, separator = _find_header(location, lines, required)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    return _table(location, ((start + reader.line_num, cells) for cells in reader), separator)


def _find_header(location: str, lines: list[str], required: str) -> tuple[int, str]:
    for number, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if required in map(plain_name, cells):
                return number, separator
    raise _no_column(location, required)


def _from_sheets(location: str, sheets: dict[str, Sheet], required: str) -> TextTable:
    found = {}
    for name, sheet in sheets.items():
        rows = enumerate(sheet, 1)
        for line, cells in islice(rows, _HEADER_SEARCH_LINES):
            if required in map(plain_name, cells):
                found[name] = chain([(line, cells)], rows)
                break
    if not found:
        raise _no_column(location, required)
    if len(found) > 1:
        raise UsageError(
            f"{location} has a {required!r} column on several sheets: {', '.join(found)}. "
            "Keep one, or hide the others."
        )
    return _table(location, found.popitem()[1], separator=None)


def _no_column(location: str, required: str) -> UsageError:
    return UsageError(f"{location} has no column named {required!r}. Add one to its header.")


def _table(location: str, numbered: NumberedRows, separator: str | None) -> TextTable:
    """The first row is the header."""
    remaining: Iterator[tuple[int, list[str]]] = iter(numbered)
    header = [name.strip() for name in next(remaining)[1]]
    names = [plain_name(name) for name in header if name]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise UsageError(f"{location} has the column {min(repeated)!r} twice. Rename one.")

    rows = {}
    for line, cells in remaining:
        if any(cell.strip() for cell in cells[len(header) :]):
            remedy = "Give each column a name."
            if separator:
                remedy = f"Put quotes around values that contain {separator!r}."
            raise UsageError(f"{location}, line {line}: more cells than the header has. {remedy}")
        stripped = [cell.strip() for cell in cells]
        # Tables that were pasted together repeat their header.
        if any(stripped) and stripped != header:
            rows[line] = (cells + [""] * len(header))[: len(header)]
    return TextTable(header, rows, separator)
