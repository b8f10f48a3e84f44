"""A leftover as JSON data and back."""

from collections.abc import Mapping
from typing import Any

from probes.canonical import as_data
from probes.files import Entry
from probes.leftovers import Leftover
from probes.packages import Stanza


def encode(leftover: Leftover) -> dict[str, Any]:
    """By field name, without the fields that hold their default."""
    data: dict[str, Any] = as_data(leftover)
    return data


def decode(data: Mapping[str, Any]) -> Leftover:
    named = _with_tuples(data)
    named["files"] = tuple(
        (path, entry and Entry(**_with_tuples(entry))) for path, entry in named.get("files", ())
    )
    if stanza := named.get("stanza"):
        named["stanza"] = Stanza(**stanza)
    return Leftover(**named)


def _with_tuples(data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _as_tuple(value) for name, value in data.items()}


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value
