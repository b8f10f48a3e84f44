"""Read one cell of a table. A value that cannot be read for certain raises ValueError, with advice."""

import json
import math
import re
import reprlib
import shlex
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from click import unstyle

_BLANKS = {"", "null", "none", "nan", "na", "n/a", "#n/a", "-"}
_PASSES = {"true", "t", "yes", "y", "pass", "passed", "success", "resolved", "correct"}
_FAILS = {"false", "f", "no", "n", "fail", "failed", "failure", "unresolved", "incorrect"}
_LONGEST_LABEL = 200
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_IN_PERCENT = re.compile(r"%|(^|[\W_])(percent|percentage|pct)($|[\W_])", re.IGNORECASE)
_DECORATION = re.compile(r"</?(b|i|em|strong)>|&nbsp;|\*\*|\x00")
_GROUPED = re.compile(r"[1-9]\d{0,2}([., ])\d{3}(\1\d{3})*")
_AMBIGUOUS_COUNT = re.compile(r"[1-9]\d{0,2}[.,]000")
_AMBIGUOUS_AMOUNT = re.compile(r"[1-9]\d{0,2},\d{3}")


@lru_cache(maxsize=1024)
def canonical(name: str) -> str:
    """`Task ID`, `task_id` and `taskId` are one column."""
    return re.sub(r"[\W_]", "", name).lower()


def words_in(name: str) -> list[str]:
    """The words of a column's name, in lower case."""
    return [part.lower() for part in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_short(value: Any) -> bool:
    """Whether it could be a name, a number or a brief message."""
    return isinstance(value, int | float) or (isinstance(value, str) and len(value) <= _LONGEST_LABEL)


def is_a_failure(value: Any) -> bool:
    return word(value) in _FAILS or number(word(value)) == 0


def word(value: Any) -> str:
    """The cell in lower case, or nothing where it is blank in any of the usual spellings."""
    text = unicodedata.normalize("NFKC", str(value)).strip().lower()
    return "" if text in _BLANKS else text


def undecorated(text: str) -> str:
    """Without what a terminal, a web page or Markdown puts around a name."""
    return unicodedata.normalize("NFKC", _DECORATION.sub("", unstyle(text))).strip()


def is_set(value: Any) -> bool:
    return bool(value) and word(value) not in {"", "0", "0.0", "0,0", "false", "f", "no", "n"}


def label(value: Any, column: str) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float) or not str(value).strip() or value != value:
        shown = "blank" if not word(value) else reprlib.repr(value)
        raise ValueError(
            f"{column} is {shown}. Give it a name or number, or remove the row if it is no trial"
        )
    return str(value).strip()


@lru_cache(maxsize=64)
def is_in_percent(column: str) -> bool:
    return bool(_IN_PERCENT.search(column))


def reward(value: Any, column: str) -> float | None:
    text = word(value)
    if not text:
        return None
    if text in _PASSES or text in _FAILS:
        return float(text in _PASSES)
    is_percent = text.endswith("%") or (is_in_percent(column) and not isinstance(value, bool))
    share = number(text.removesuffix("%").strip()) / (100 if is_percent else 1)
    if not 0 <= share <= 1:
        raise ValueError(
            f"{column} is {reprlib.repr(value)}. Write true, false, a reward from 0 to 1 or a percentage "
            f"with its % sign, or choose another column with --scorer. That also takes a rule, as in "
            f"--scorer {shlex.quote(_rule_for(column, share))}"
        )
    return share


def path_of(column: str) -> str:
    """A column's name as a JMESPath."""
    return column if re.fullmatch(r"[A-Za-z_][\w.]*", column, re.ASCII) else json.dumps(column)


def _rule_for(column: str, number: float) -> str:
    path = path_of(column)
    return f'{path} == `"pass"`' if math.isnan(number) else f"to_number({path}) >= `{number:g}`"


def amount(value: Any, column: str, *, whole: bool = False) -> float | None:
    text = word(value).strip("$€£ ")
    if not text:
        return None
    if isinstance(value, str) and (_AMBIGUOUS_COUNT if whole else _AMBIGUOUS_AMOUNT).fullmatch(text):
        raise ValueError(
            f"{column} is {value!r}, where the separator may mark thousands or decimals. "
            "Write numbers without thousands separators, and with a decimal point"
        )
    if whole and isinstance(value, str) and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped[1], "")
    quantity = number(text)
    if not 0 <= quantity <= 1e18:
        raise ValueError(f"{column} is {reprlib.repr(value)}. Write a plain number, 0 or more")
    return quantity


def number(text: str) -> float:
    """NaN where the text is no number."""
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text.lower()) else math.nan


def moment(value: Any) -> float | None:
    """Seconds since 1970 of a time as programs write it, or None. `dates` reads the other forms."""
    with suppress(ValueError, OverflowError, OSError):
        if _NUMBER.fullmatch(text := str(value).strip()):
            seconds = number(text) / (1000 if number(text) > 1e11 else 1)
            return datetime.fromtimestamp(seconds, UTC).timestamp()
        parsed = datetime.fromisoformat(text)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    return None
