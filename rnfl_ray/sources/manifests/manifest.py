"""Manifests: a table with a row per image."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.geometry import Stated
from rnfl_ray.core.scan import Device
from rnfl_ray.core.schema import RESULT_COLUMNS, REVIEW_COLUMNS
from rnfl_ray.sources.files import beside
from rnfl_ray.sources.manifests.dates import DateError, iso_dates
from rnfl_ray.sources.manifests.text_tables import is_blank, parse_number, plain_name, read_table
from rnfl_ray.sources.stored import StoredFile

MANIFEST_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet", ".pq")
LABEL_FILES = ("true_boundaries", "true_mask")
# These reach the results as the columns of the same name.
_CONSUMED = {"id", "path", "eye", "modality", "axial_um_per_px", "scan_order"}
_TEXT = {"subject", "group", "device", *LABEL_FILES}
_RESULT_NAMES = {column.name for column in (*RESULT_COLUMNS, *REVIEW_COLUMNS)}
_NUMERIC_RESULTS = {column.name for column in RESULT_COLUMNS if column.type is float}
_YES_OR_NO = {
    **dict.fromkeys(["yes", "y", "true"], 1.0),
    **dict.fromkeys(["no", "n", "false"], 0.0),
}


@dataclass(slots=True)
class Input:
    """One image to score, with all that is known before it is opened."""

    id: str
    path: str
    has_own_id: bool = False
    stated: Stated = field(default_factory=Stated)
    manifest: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    """The manifest's labels and other columns."""
    file: StoredFile = field(init=False, repr=False, compare=False)
    """Set by `list_inputs`, which asks the storage."""


def read_manifest(location: str) -> list[Input]:
    """Read a CSV, Excel or Parquet manifest at an absolute path or URL."""
    table = read_table(location, required="path")
    names = [plain_name(header) for header in table.header]
    extra = {}
    for number, (header, name) in enumerate(zip(table.header, names, strict=True)):
        cells = {line: row[number] for line, row in table.rows.items()}
        if name not in _CONSUMED and (header or any(cells.values())):
            known = name in _TEXT or name == "visit_date" or _usually_numeric(name)
            column = name if known else header or f"column_{number + 1}"
            column = f"manifest_{column}" if name in _RESULT_NAMES else column
            extra[column] = _column_values(location, name, cells, table.separator)

    inputs = []
    for line, row in table.rows.items():
        try:
            image = _input(location, {n: cell.strip() for n, cell in zip(names, row, strict=True)})
        except ValueError as error:
            raise UsageError(f"{location}, line {line}: {error}") from None
        image.extra = {column: values[line] for column, values in extra.items()}
        inputs.append(image)
    return inputs


def _input(manifest: str, cells: dict[str, str]) -> Input:
    def given(name: str) -> str | None:
        return None if is_blank(cells.get(name, "")) else cells[name]

    if not cells["path"]:
        raise UsageError("the path is empty. Fill it in or remove the row.")
    # Any device may be named, and passes through.
    device = given("device")
    if device:
        device = next((known for known in Device if known in device.lower()), Device.OTHER)
    scale = _number("axial_um_per_px", cells.get("axial_um_per_px", ""))
    stated = Stated.parse(
        given("eye"), scale, device, given("scan_order"), given("modality"), _age(given("age"))
    )
    default_id = cells["path"].replace("\\", "/").removeprefix("./")
    path = beside(manifest, cells["path"])
    return Input(cells.get("id") or default_id, path, bool(cells.get("id")), stated, manifest)


def _age(cell: str | None) -> float | None:
    """An age such as `>89` passes through as text, and adjusts no reference."""
    try:
        return parse_number(cell or "")
    except ValueError:
        return None


def _usually_numeric(name: str) -> bool:
    return name == "age" or name.startswith("true_")


def _number(name: str, cell: str) -> float | None:
    try:
        return parse_number(cell)
    except ValueError:
        raise UsageError(f"{name} is {cell!r}. Give a number, without a unit.") from None


def _yes_or_no(name: str, cell: str) -> float | None:
    if is_blank(cell):
        return None
    if re.fullmatch(r"[01]([.,]0+)?", cell):
        return float(cell[0])
    if cell.lower() not in _YES_OR_NO:
        raise UsageError(f"{name} is {cell!r}. Give 1 or 0, yes or no, or true or false.")
    return _YES_OR_NO[cell.lower()]


def _column_values(
    location: str, name: str, cells: dict[int, str], separator: str | None
) -> dict[int, Any]:
    stripped = {line: cell.strip() for line, cell in cells.items()}

    def each(parse: Callable[[str], Any]) -> dict[int, Any]:
        values = {}
        for line, cell in stripped.items():
            try:
                values[line] = parse(cell)
            except UsageError as error:
                raise UsageError(f"{location}, line {line}: {error}") from None
        return values

    if name in _TEXT:
        return each(lambda cell: cell or None)
    if name == "visit_date":
        try:
            return each(iso_dates(list(stripped.values())).get)
        except DateError as error:
            line = next(line for line, cell in stripped.items() if cell == error.cell)
            raise UsageError(f"{location}, line {line}: visit_date {error}") from None
    if name == "true_glaucoma":
        return each(partial(_yes_or_no, name))
    if not _usually_numeric(name):
        return _passed_through(cells, separator)
    try:
        return each(partial(_number, name))
    except UsageError:
        if name.removeprefix("true_") in _NUMERIC_RESULTS or name.endswith("_um"):
            raise
    # A diagnosis, or an age of ">89", makes its column text. There, "none" is a word.
    return each(lambda cell: None if is_blank(cell) and cell.lower() != "none" else cell)


def _passed_through(cells: dict[int, str], separator: str | None) -> dict[int, Any]:
    """Numbers only if that loses nothing: `007` stays text."""
    numbers = {line: cell.strip() for line, cell in cells.items()}
    # Alone, 1,234 may be a thousand and more. Beside 1,5 it is not.
    if separator not in (",", None) and any(
        re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", cell) for cell in numbers.values()
    ):
        numbers = {line: cell.replace(",", ".") for line, cell in numbers.items()}
    if all(_survives_as_number(cell) for cell in numbers.values() if cell):
        kind = float if any("." in cell for cell in numbers.values()) else int
        return {line: kind(cell) if cell else None for line, cell in numbers.items()}
    return {line: cell or None for line, cell in cells.items()}


def _survives_as_number(cell: str) -> bool:
    try:
        return len(cell) < 16 and str(float(cell) if "." in cell else int(cell)) == cell
    except ValueError:
        return False
