"""A leftover as JSON data and back."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from probes.canonical import as_data
from probes.leftovers import Leftover


def encode(leftover: Leftover) -> dict[str, Any]:
    """By field name, without the fields that hold their default."""
    data: dict[str, Any] = as_data(leftover)
    return data


def decode(data: Mapping[str, Any]) -> Leftover:
    # The caller parses the JSON, since pydantic's own parser rejects file names that are not UTF-8.
    return _adapter().validate_python(data)


@cache
def _adapter() -> TypeAdapter[Leftover]:
    return TypeAdapter(Leftover)
