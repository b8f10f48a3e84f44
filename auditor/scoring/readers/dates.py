"""A table's column of times. It is read as a whole, since one date can settle the order of all."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from dateutil import parser

from auditor.scoring.readers import cells

_DAY_AND_MONTH = re.compile(r"(?<![\d./:-])(\d{1,2})([./-])(\d{1,2})\2(?:\d{4}|\d{2})(?!\d)")
# dateutil reads GMT+2 as POSIX does, two hours behind. People mean two hours ahead.
_BEFORE_AN_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")
_EPOCH = datetime(1970, 1, 1)
# A spreadsheet's date without its format is a count of days. These are the years 2000 to 2099.
_DAY_ZERO, _FIRST_DAY, _LAST_DAY = datetime(1899, 12, 30, tzinfo=UTC), 36526, 73050
_ADVICE = "Write times as 2026-03-14 09:20."


def read_times(values: Sequence[Any]) -> tuple[list[float | None], list[str]]:
    """Seconds since 1970 for each value, and warnings. Only leads depend on times, so nothing is refused."""
    texts = ["" if value is None else cells.word(value).upper() for value in values]
    written = list(dict.fromkeys(filter(None, texts)))
    if all(_FIRST_DAY <= cells.number(text) <= _LAST_DAY for text in written):
        days = {text: round((_DAY_ZERO + timedelta(cells.number(text))).timestamp()) for text in written}
        return [days.get(text) for text in texts], []
    times = {text: cells.moment(text) for text in written}
    others = [text for text in written if times[text] is None]
    is_day_first, warnings = _order(others)
    zones: set[str] = set()
    times |= {text: _parsed(text, is_day_first, zones) for text in others}
    if zones:
        warnings.append(f"The time zone {min(zones)} was read as UTC. Write its offset, such as -08:00.")
    if unread := [text for text in others if times[text] is None]:
        warnings.append(f"Times such as {unread[0][:40]!r} cannot be read, and give no lead. {_ADVICE}")
    return [times.get(text) for text in texts], warnings


def _order(texts: Sequence[str]) -> tuple[bool, list[str]]:
    """Whether the day comes before the month, and a warning if the dates leave that open."""
    dates = [date for date in map(_DAY_AND_MONTH.search, texts) if date]
    day_first = next((date[0] for date in dates if int(date[1]) > 12), None)
    month_first = next((date[0] for date in dates if int(date[3]) > 12), None)
    unclear = next((date for date in dates if int(date[1]) != int(date[3])), None)
    if day_first and month_first:
        return False, [f"Day and month are ambiguous: there are {day_first} and {month_first}. {_ADVICE}"]
    if day_first or month_first or not unclear:
        return bool(day_first), []
    first = "day" if unclear[2] == "." else "month"
    warning = f"Day and month are ambiguous in {unclear[0]}, which was read with the {first} first. {_ADVICE}"
    return first == "day", [warning]


def _parsed(text: str, is_day_first: bool, unknown_zones: set[str]) -> float | None:
    def offset_of(zone: str | None, offset: int | None) -> int:
        if zone and offset is None:
            unknown_zones.add(zone)
        return offset or 0

    try:
        return parser.parse(
            _BEFORE_AN_OFFSET.sub(" ", text),
            default=_EPOCH,
            dayfirst=is_day_first and bool(_DAY_AND_MONTH.search(text)),
            tzinfos=offset_of,
        ).timestamp()
    except (ValueError, ArithmeticError):
        return None
