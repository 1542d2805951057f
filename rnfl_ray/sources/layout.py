"""Take manifest columns from the path under an input, as in `{subject}/{visit_date}/{eye}*`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from rnfl_ray.core.errors import Finding, Reason, UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.sources.manifests.columns import CONSUMED, STATED, cell_reader, result_name, stated_by
from rnfl_ray.sources.manifests.spelling import plain_name
from rnfl_ray.sources.name_templates import NameTemplate
from rnfl_ray.sources.names import SEPARATOR, split_member, without_archive_suffix

_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,4}$")
_Row = tuple[str, ...] | Finding
"""The text of each of a layout's columns in one path, or why the path gives none."""


class PathColumns(NamedTuple):
    """What one path says, as a manifest's row would say it."""

    id: str | None
    stated: Stated
    extra: dict[str, Any]
    doubt: Finding | None = None


class Layout:
    """Raises `UsageError` if the text is no layout."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            self._read_parts(_folders_and_name(text.replace("\\", "/").removeprefix("./")))
        except UsageError as error:
            example = "An example is '{subject}/{visit_date}/{eye}*'."
            raise UsageError(f"The layout {text!r} cannot be used: {error}. {example}") from None

    def _read_parts(self, parts: list[str]) -> None:
        if "" in parts:
            raise UsageError("it must go from the input to a file's name, with no empty part")
        if parts.count("**") > 1:
            raise UsageError("it can have ** only once")
        self._any_folders_at = parts.index("**") if "**" in parts else None
        self._ends_in_any_path = parts[-1] == "**"
        self._templates = [NameTemplate(part) for part in parts if part != "**"]
        self._names = {f: plain_name(f) for template in self._templates for f in template.fields}
        self._columns = {name: field for field, name in self._names.items()}
        if not self._names:
            raise UsageError("it names no column in braces")
        if "path" in self._names.values():
            raise UsageError("the path is a file's own, and cannot be a field")

    def columns_of(self, paths: Iterable[str]) -> Iterator[PathColumns]:
        """The paths under one input are read together, as the cells of a manifest's column are."""
        # The files of one eye and visit have equal cells, which are kept and parsed once.
        distinct: dict[_Row, _Row] = {}
        rows = [distinct.setdefault(row, row) for row in map(self._cells, paths)]
        fitting = [row for row in distinct if not isinstance(row, Finding)]
        del distinct
        readers = {}
        for number, (name, field) in enumerate(self._columns.items()):
            if name not in CONSUMED:
                read = cell_reader(name, dict.fromkeys(row[number] for row in fitting), None)
                readers[result_name(field)] = number, lru_cache(4096)(read)

        @lru_cache(maxsize=4096)
        def parsed(row: _Row) -> PathColumns:
            if isinstance(row, Finding):
                # One value that cannot be read may mean that the others are from the wrong folders.
                return PathColumns(None, Stated(), dict.fromkeys(readers), row)
            cells = dict(zip(self._columns, row, strict=True))
            try:
                stated = _stated(tuple((n, cell) for n, cell in cells.items() if n in STATED))
                extra = {column: read(row[number]) for column, (number, read) in readers.items()}
            except UsageError as error:
                return parsed(self._mismatch(f"In the path, {error}"))
            return PathColumns(cells.get("id", "").strip() or None, stated, extra)

        yield from map(parsed, rows)

    def _cells(self, path: str) -> _Row:
        cells = self._fit(_folders_and_name(path))
        if isinstance(cells, Finding) and SEPARATOR in path and (member := split_member(path)):
            # The archive may be a mere wrapper around folders that follow the layout.
            unwrapped = self._fit([*member[0].split("/")[:-1], *member[1].split("/")])
            return cells if isinstance(unwrapped, Finding) else unwrapped
        return cells

    def _fit(self, names: list[str]) -> _Row:
        spare, at = len(names) - len(self._templates), self._any_folders_at
        if spare < self._ends_in_any_path or (spare and at is None):
            return self._mismatch("The path has another number of folders.")
        if at is not None:
            names = names[:at] + names[at + spare :]
        if self._templates[-1].ends_with_field and not self._ends_in_any_path:
            names[-1] = _EXTENSION.sub("", names[-1])
        cells: dict[str, str] = {}
        for template, name in zip(self._templates, names, strict=True):
            readings = template.readings(name)
            if len(readings) != 1:
                fault = "can be read in more than one way" if readings else "does not fit"
                return self._mismatch(f"The name {name!r} {fault}.")
            for field, cell in readings[0]:
                if cells.setdefault(self._names[field], cell) != cell:
                    return self._mismatch(f"The path gives two values for {field}.")
        return tuple(cells.values())

    def _mismatch(self, cause: str) -> Finding:
        return Finding(
            Reason.LAYOUT_MISMATCH,
            f"The path does not fit the layout {self._text}, so nothing was taken from it. {cause} "
            "Rename the file or its folder, or list the file in a manifest.",
        )


def _folders_and_name(path: str) -> list[str]:
    """An archive counts as a folder, so that `P1.zip!/OD.png` is read as `P1/OD.png` is."""
    if SEPARATOR in path and (member := split_member(path)):
        path = f"{without_archive_suffix(member[0])}/{member[1]}"
    return path.split("/")


@lru_cache(maxsize=4096)
def _stated(cells: tuple[tuple[str, str], ...]) -> Stated:
    stated = stated_by(dict(cells))
    return replace(stated, from_path=tuple(n for n in STATED if getattr(stated, n) is not None))
