"""A column of dates, however it is spelled, as ISO 8601 text."""

import re
from datetime import datetime, time

from dateutil import parser

from rnfl_ray.sources.manifests.text_tables import is_blank

_YEAR_OR_MONTH = re.compile(r"\d{4}(-(0[1-9]|1[0-2]))?")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b")
# A date with a missing part reads differently against these two.
_FILLERS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


class DateError(ValueError):
    def __init__(self, cell: str, cause: str) -> None:
        super().__init__(f"{cell!r} {cause}. Write dates as 2024-03-25.")
        self.cell = cell


def iso_dates(cells: list[str]) -> dict[str, str | None]:
    """Each cell's date. 01/02/2024 is read only if another, such as 25/02/2024, shows how."""
    distinct = list(dict.fromkeys(cells))
    year_last = {cell: match for cell in distinct if (match := _YEAR_LAST.match(cell))}
    # Nobody writes the month first with dots.
    day_first = [c for c, match in year_last.items() if int(match[1]) > 12 or match[2] == "."]
    month_first = [cell for cell, match in year_last.items() if int(match[3]) > 12]
    if day_first and month_first:
        raise DateError(month_first[0], f"has the month first, unlike {day_first[0]!r}")
    for cell, match in year_last.items():
        if match[2] == "-" and len(match[4]) == 2:
            raise DateError(cell, "may have the year first or last")
        if not day_first and not month_first and int(match[1]) != int(match[3]):
            raise DateError(cell, "may have the day or the month first")
    return {cell: _iso_date(cell, bool(day_first) and cell in year_last) for cell in distinct}


def _iso_date(cell: str, day_first: bool) -> str | None:
    if is_blank(cell):
        return None
    if _YEAR_OR_MONTH.fullmatch(cell):  # De-identified data often keeps no more.
        return cell
    try:
        # A short run of digits may be a spreadsheet's count of days.
        if re.fullmatch(r"[\d.,]{,7}|\d{5}[.,]\d+", cell) and not _YEAR_LAST.match(cell):
            raise ValueError(cell)
        (moment,) = {
            parser.parse(cell, default=filler, ignoretz=True, dayfirst=day_first)
            for filler in _FILLERS
        }
    except (ValueError, OverflowError):
        raise DateError(cell, "is not a whole date") from None
    return (moment.date() if moment.time() == time() else moment).isoformat()
