"""Read CSV, Excel and Parquet tables as people save them, with every cell as text."""

import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, TypeVar

from rnfl_ray.core.errors import ImageError, Reason, UsageError
from rnfl_ray.sources.manifests.sheets import UNCALCULATED, Sheet, read_sheets
from rnfl_ray.sources.manifests.spelling import plain_name, spellings_of
from rnfl_ray.sources.names import shown, split_member
from rnfl_ray.sources.ranges import open_retried
from rnfl_ray.sources.stored import read_bytes

_HEADER_SEARCH_LINES = 50
_ROWS_AT_ONCE = 500
_FILE_NAME = re.compile(r"\w\.(vol|dcm|png|jpe?g|tiff?|bmp|pdf|csv|xlsx?)$|://")

NumberedRows = Iterator[tuple[int, list[str]]]
Place = TypeVar("Place")


@dataclass(frozen=True)
class TextTable:
    header: list[str]
    names: list[str]
    """The plain name of each column. The required column has the name that it was asked for by."""
    columns: list[list[str]]
    """The cells of the rows that are not empty."""
    lines: Sequence[int]
    """The line number of each of those rows."""
    separator: str | None = None
    """None if the file is not text."""

    def column(self, name: str) -> list[str]:
        return self.columns[self.names.index(name)]


def read_table(location: str, required: str) -> TextTable:
    """Read the table whose header has the `required` column, whatever its format or title."""
    title = shown(location)
    try:
        with _opened(location) as file:
            if (sheets := read_sheets(title, file)) is not None:
                return from_sheets(title, sheets, required)
            return _from_text(title, io.TextIOWrapper(file, "utf-8-sig", newline=""), required)
    except UnicodeDecodeError:
        raise UsageError(f"{title} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (ImageError, csv.Error) as error:
        raise UsageError(f"{title}: {error}") from None


def _opened(location: str) -> IO[bytes]:
    """A manifest of millions of rows may be larger than an image may, and is read in pieces."""
    try:
        return io.BytesIO(read_bytes(location))
    except ImageError as error:
        if error.finding.reason != Reason.TOO_LARGE or split_member(location):
            raise
    return open_retried(location)


def _from_text(title: str, lines: Iterator[str], required: str) -> TextTable:
    top = list(islice(lines, _HEADER_SEARCH_LINES))
    candidates = {
        (number, mark): next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])
        for number, line in enumerate(top)
        for mark in ",;\t|"
    }
    start, separator = _headers(title, candidates, required)[0]
    text = chain(top[start:], lines)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    rows = ((start + reader.line_num, cells) for cells in reader)
    return _table(title, rows, required, separator)


def from_sheets(title: str, sheets: dict[str, Sheet], required: str) -> TextTable:
    candidates = {
        (name, number): cells
        for name, sheet in sheets.items()
        for number, cells in enumerate(sheet[:_HEADER_SEARCH_LINES])
    }
    places = _headers(title, candidates, required)
    if len(found := dict(places)) > 1:
        raise UsageError(
            f"{title} has a {required!r} column on several sheets: {', '.join(found)}. "
            "Keep one, or hide the others."
        )
    name, start = places[0]
    for line, cells in enumerate(sheets[name][start:], start + 1):
        if UNCALCULATED in cells:
            raise UsageError(
                f"{title}, line {line}: column {cells.index(UNCALCULATED) + 1} has a formula with "
                "no stored value. Open the workbook in Excel or LibreOffice, recalculate and save."
            )
    return _table(title, enumerate(sheets[name][start:], start + 1), required, separator=None)


def _headers(title: str, candidates: dict[Place, list[str]], required: str) -> list[Place]:
    """The places of the rows that have the required column, under its surest spelling."""
    names = {place: [plain_name(cell) for cell in cells] for place, cells in candidates.items()}
    # A row that names a file is data or a title, even if one of its cells says `path` or `file`.
    likely = {place: row for place, row in names.items() if not any(map(_FILE_NAME.search, row))}
    for rows in (likely, names):
        for spelling in spellings_of(required):
            if found := [place for place, row in rows.items() if any(map(spelling.fullmatch, row))]:
                return found
    raise UsageError(f"{title} has no column named {required!r}. Add one to its header.")


def _names(title: str, header: list[str], required: str) -> list[str]:
    names = [plain_name(name) for name in header]
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise UsageError(f"{title} has the column {min(repeated)!r} twice. Rename one.")
    found = next(filter(None, ([*filter(s.fullmatch, names)] for s in spellings_of(required))))
    if len(found) > 1:
        raise UsageError(
            f"{title} has the columns {found[0]!r} and {found[1]!r}. "
            f"Rename the one that locates the files to {required!r}."
        )
    return [required if name == found[0] else name for name in names]


def _table(title: str, rows: NumberedRows, required: str, separator: str | None) -> TextTable:
    """The first row is the header."""
    header = [name.strip() for name in next(rows)[1]]
    names = _names(title, header, required)
    columns: list[list[str]] = [[] for _ in header]
    lines = array("q")
    filled = _filled_rows(title, rows, header, separator)
    while batch := list(islice(filled, _ROWS_AT_ONCE)):
        numbers, cells_by_row = zip(*batch, strict=True)
        lines.extend(numbers)
        # Equal cells share one string, which keeps a table of millions of rows small.
        shared: dict[str, str] = {}
        for column, cells in zip(columns, zip(*cells_by_row, strict=True), strict=True):
            column.extend(map(shared.setdefault, cells, cells))
    return TextTable(header, names, columns, lines, separator)


def _filled_rows(
    title: str, rows: Iterable[tuple[int, list[str]]], header: list[str], separator: str | None
) -> NumberedRows:
    """The rows that are not empty, each as wide as the header."""
    width = len(header)
    for line, cells in rows:
        if len(cells) != width:
            if any(cell.strip() for cell in cells[width:]):
                remedy = "Give each column a name."
                if separator:
                    remedy = f"Put quotes around values that contain {separator!r}."
                raise UsageError(f"{title}, line {line}: more cells than the header has. {remedy}")
            cells = (cells + [""] * width)[:width]
        first = cells[0].strip()
        if first and first != header[0]:  # Most rows are settled by their first cell.
            yield line, cells
            continue
        stripped = [cell.strip() for cell in cells]
        # Tables that were pasted together repeat their header.
        if any(stripped) and stripped != header:
            yield line, cells
