"""Globs for leftovers whose names hold a random word, a number or the time."""

import glob
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from os.path import commonprefix

_SEPARATORS = (re.compile(r"([^A-Za-z0-9]+)"), re.compile(r"([^A-Za-z0-9_-]+)"))
"""The second is for random words that may hold `_` or `-`, as those of Python's tempfile do."""
_MOMENT = "\0"
"""Stands for a date while names are compared. No name can hold it."""
_TIME_OF_DAY = r"(?:[T_ .:-]?\d\d(?:[-_:.]?\d\d){1,2}(?!\d))?"
_CLOCK_BEFORE_A_STAR = re.compile(r"(?<!\d)(?:\d{2,}[-_:.T]){2,}\*")
"""An audit sees the seconds change, but seldom the minutes and hours that stand before them."""


def pattern_for(key: str, runs: Sequence[Sequence[str]], left_at: float) -> str | None:
    """A glob for a key, or None if its name is always the same.

    `runs` holds, for other runs of its source, the keys that each left in place of it. `left_at` is when
    it was left, in seconds since 1970.
    """
    dates = _dates_around(left_at)
    undated = _without_dates(key, dates)
    runs = [[_without_dates(other, dates) for other in run] for run in runs]
    pattern = next(filter(None, (_among(undated, runs, separators) for separators in _SEPARATORS)), None)
    if pattern is None and undated == key:
        return None
    pattern = _CLOCK_BEFORE_A_STAR.sub("*", (pattern or glob.escape(undated)).replace(_MOMENT, "*"))
    return re.sub(r"\*+", "*", pattern)


def _dates_around(moment: float) -> re.Pattern[str]:
    """A name with the day's date is another tomorrow. The machine's time zone may be a day off ours."""
    days = (datetime.fromtimestamp(moment, UTC) + timedelta(offset) for offset in (-1, 0, 1))
    dates = "|".join(f"{day:%Y}[-_./]?{day:%m}[-_./]?{day:%d}" for day in days)
    return re.compile(rf"(?<!\d)(?:{dates}){_TIME_OF_DAY}")


def _without_dates(key: str, dates: re.Pattern[str]) -> str:
    # A shell's star does not cross folders, so a date that is spread over several keeps its slashes.
    return dates.sub(lambda date: re.sub(r"[^/]+", _MOMENT, date[0]), key)


def _among(key: str, runs: Sequence[Sequence[str]], separators: re.Pattern[str]) -> str | None:
    """Every run has a say, since a part such as a process id can be the same in most of them."""
    words = separators.split(key)
    closest = [other for run in runs for other in _closest(words, list(map(separators.split, run)))]
    if not closest:
        return None
    return "".join(_word_pattern(set(column)) for column in zip(words, *closest, strict=True))


def _closest(words: list[str], others: list[list[str]]) -> list[list[str]]:
    alike = [
        other
        for other in others
        if len(other) == len(words) and other[1::2] == words[1::2] and all(map(_could_vary, words, other))
    ]
    differences = [sum(ours != theirs for ours, theirs in zip(words, other, strict=True)) for other in alike]
    fewest = min(differences, default=0)
    return [other for other, count in zip(alike, differences, strict=True) if count == fewest]


def _could_vary(ours: str, theirs: str) -> bool:
    """A number can change into another, and a random word into one as long."""
    if ours == theirs or (len(ours) == len(theirs) >= 4):
        return True
    stems = ours.rstrip("0123456789"), theirs.rstrip("0123456789")
    return stems[0] == stems[1] and ours != stems[0] and theirs != stems[1]


def _word_pattern(words: set[str]) -> str:
    if len(words) == 1:
        return glob.escape(words.pop())
    # A short shared start is chance, and shared digits are a clock's or a counter's.
    stem = commonprefix(list(words)).rstrip("0123456789")  # noqa: RUF071 - words, not paths
    is_numbered = len({word.rstrip("0123456789") for word in words}) == 1
    shared_end = commonprefix([word[len(stem) :][::-1] for word in words])[::-1]  # noqa: RUF071 - as above
    ending = re.search(r"[-_][A-Za-z].*", shared_end)
    stem = re.sub(r"(?<=[-_])\d.*", "", stem)
    return f"{stem if is_numbered or len(stem) >= 3 else ''}*{ending[0] if ending else ''}"
