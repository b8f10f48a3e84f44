"""Reach into nested JSON with JMESPath, for --rows and for a column's path."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from auditor.scoring.readers.cells import canonical

_PLAIN_NAME = re.compile(r"[\w .-]+")


def search(expression: str, value: Any) -> Any:
    """Raises ValueError, with advice, where the expression is none or does not fit the value."""
    try:
        return jmespath.search(expression, value)
    except (JMESPathError, TypeError) as error:
        # The library's own message may quote a whole transcript.
        problem = "does not fit the values here" if fields_of(expression) is not None else "is no JMESPath"
        raise ValueError(
            f"{expression} {problem}. Write a path such as runs[0].cases, and quote an odd key: '\"my-key\"'"
        ) from error


@lru_cache(maxsize=64)
def fields_of(expression: str) -> frozenset[str] | None:
    """The keys that an expression names, or None if it is no JMESPath."""

    def below(node: Any) -> Iterator[str]:
        if isinstance(node, dict):
            if node["type"] == "field":
                yield node["value"]
            for child in node["children"]:
                yield from below(child)

    with suppress(JMESPathError):
        return frozenset(below(jmespath.compile(expression).parsed))
    return None


def keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from keys_in(inner)


class ChosenColumns:
    """The columns that the user named. Each is a column's name, in any spelling, or else a path."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        # A mistyped key is null to JMESPath, so `grade == 'A'` would be false in every row.
        self.unseen = {name: set(fields_of(name) or [name]) for name in self._names}
        """For each name that no row has had yet, the keys that it lacks."""

    def values(self, row: dict[str, Any], flat_row: Mapping[str, Any]) -> dict[str, Any]:
        values = {}
        for name in self._names:
            if (column := _column_named(name, flat_row)) is not None:
                values[name] = flat_row[column]
                self.unseen.pop(name, None)
            elif fields_of(name) is not None:
                values[name] = search(name, row)
                if name in self.unseen:
                    self.unseen[name].difference_update(keys_in(row))
                    is_found = values[name] is not None or not _PLAIN_NAME.fullmatch(name)
                    if is_found and not self.unseen[name]:
                        del self.unseen[name]
        return values


def _column_named(name: str, row: Mapping[str, Any]) -> str | None:
    if name in row:
        return name
    # Spelling ignores punctuation, but `!failed` is not the column `failed`.
    if _PLAIN_NAME.fullmatch(name) or fields_of(name) is None:
        return next((column for column in reversed(list(row)) if canonical(column) == canonical(name)), None)
    return None
