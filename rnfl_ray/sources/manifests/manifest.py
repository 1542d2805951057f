"""Manifests: a table with a row per image."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import repeat
from typing import Any, Self, TypeVar

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.redaction import WHOLE_QUERY
from rnfl_ray.sources.files import absolute, beside
from rnfl_ray.sources.manifests.columns import (
    CONSUMED,
    LABEL_FILES,
    STATED,
    cell_reader,
    result_name,
    stated_by,
    text_without_secrets,
)
from rnfl_ray.sources.manifests.sheets import data_frame_sheet
from rnfl_ray.sources.manifests.text_tables import TextTable, from_sheets, read_table
from rnfl_ray.sources.names import is_web, shown

MANIFEST_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet", ".pq")

Cell = TypeVar("Cell", bound=Hashable)


def manifest_table(location: str) -> TextTable:
    table = read_table(location, required="path")
    if is_web(location):  # A relative link may be signed, and only a whole URL is cleaned of that.
        for cells in (table.column(name) for name in ("path", *LABEL_FILES) if name in table.names):
            cells[:] = [beside(location, cell.strip()) if "?" in cell else cell for cell in cells]
    for name in set(LABEL_FILES).intersection(table.names):
        _tell_links_apart(table.column(name))
    return table


def _tell_links_apart(cells: list[str]) -> None:
    """Two label URLs may differ only in what looks like a signature, and must not be mixed up."""
    first: dict[str, str] = {}
    for number, cell in enumerate(cells):
        if (
            "?" in cell
            and is_web(link := cell.strip())
            and first.setdefault(shown(link), link) != link
        ):
            cells[number] = link + WHOLE_QUERY


class Manifest:
    """Every cell is checked when it is built. Its rows are then made one at a time.

    Most columns repeat a few values, so each distinct cell is parsed and kept only once.
    """

    def __init__(self, location: str, table: TextTable) -> None:
        self.location, self._lines = location, table.lines
        self._ids = table.column("id") if "id" in table.names else [""] * len(table.lines)
        self._extra: dict[str, list[Any]] = {}
        for number, (header, name) in enumerate(zip(table.header, table.names, strict=True)):
            cells = table.columns[number]
            if name not in CONSUMED and (header or any(cells)):
                read = cell_reader(name, dict.fromkeys(cells), table.separator)
                column = result_name(header or f"column_{number + 1}")
                self._extra[column] = self._each(read, cells)

        names = [name for name in STATED if name in table.names]
        self._stated = [Stated()] * len(table.lines)
        if names:
            rows = zip(*map(table.column, names), strict=True)
            self._stated = self._each(lambda r: stated_by(dict(zip(names, r, strict=True))), rows)

        self._typed_paths = [cell.strip() for cell in table.column("path")]
        if "" in self._typed_paths:
            cause = "the path is empty. Fill it in or remove the row."
            raise self._error(self._typed_paths.index(""), cause)

    @classmethod
    def read(cls, location: str) -> Self:
        """Read a CSV, Excel or Parquet manifest at an absolute path or URL."""
        return cls(location, manifest_table(location))

    @classmethod
    def from_data_frame(cls, frame: Any) -> Self:
        location = cls.of_data_frames()
        return cls(location, from_sheets(location, {"table": data_frame_sheet(frame)}, "path"))

    @staticmethod
    def of_data_frames() -> str:
        """A DataFrame counts as a manifest in the working directory, where its paths start."""
        return absolute(os.path.join(os.getcwd(), "<DataFrame>"))

    def paths(self) -> Iterator[str]:
        """Each row's absolute path or URL."""
        return (beside(self.location, path) for path in self._typed_paths)

    def rows(self) -> Iterator[tuple[str, bool, Stated, dict[str, Any]]]:
        """Each row's id, whether the manifest gave that id, what it states, and its other cells."""
        others = zip(*self._extra.values(), strict=True) if self._extra else repeat(())
        names = list(self._extra)
        for path, own_id, stated, cells in zip(
            self._typed_paths, self._ids, self._stated, others, strict=False
        ):
            extra = dict(zip(names, cells, strict=True))
            if own_id := own_id.strip():
                yield text_without_secrets(own_id), True, stated, extra
            else:
                yield shown(path.replace("\\", "/").removeprefix("./")), False, stated, extra

    def _each(self, read: Callable[[Cell], Any], cells: Iterable[Cell]) -> list[Any]:
        known: dict[Cell, Any] = {}
        values: list[Any] = []
        try:
            for cell in cells:
                if cell not in known:
                    known[cell] = read(cell)
                values.append(known[cell])
        except UsageError as error:
            raise self._error(len(values), error) from None
        return values

    def _error(self, row: int, cause: object) -> UsageError:
        return UsageError(f"{shown(self.location)}, line {self._lines[row]}: {cause}")
