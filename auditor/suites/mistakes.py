"""Wording for the mistakes that any input format can hold."""

import difflib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic_core import ErrorDetails

from auditor.errors import InputError

MOST_TASKS = 100_000

_EXPECTED = {
    "string_type": "must be text, in quotes",
    "float_type": "must be a number, without quotes or a unit",
    "int_type": "must be a whole number, without quotes",
    "bool_type": "must be true or false",
    "list_type": "must be a list, in [ ]",
    "dict_type": "must be a table of keys and values",
    "model_type": "must be a table of keys and values",
}


def suggest(word: str, known: Sequence[str], plural: str) -> str:
    near = difflib.get_close_matches(word.lower(), known, n=1) or [
        name for name in known if name in word.lower().split("_")
    ]
    return f"Did you mean `{near[0]}`?" if near else f"The {plural} are {', '.join(known)}."


def wrong_value(key: str, error: ErrorDetails) -> str:
    """The value itself is never shown: it may be a secret."""
    cause = _EXPECTED.get(error["type"]) or re.sub(r"^(Value error, |Input |String )", "", error["msg"])
    return f"`{key}` {cause}. Mend it and run again."


def refuse_too_many(path: Path, tasks: object) -> None:
    if isinstance(tasks, list) and len(tasks) > MOST_TASKS:
        raise InputError(f"{path} is over the limit of {MOST_TASKS:,} tasks. Split the suite.")


def refuse_duplicates(path: Path, ids_and_places: Iterable[tuple[str, str]]) -> None:
    seen: dict[str, str] = {}
    for task, place in ids_and_places:
        if task in seen:
            raise InputError(f"{path}: duplicate id {task!r} ({seen[task]} and {place}). Rename one.")
        seen[task] = place
