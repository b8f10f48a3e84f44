"""Records as JSON data, by field name. Defaults are left out, so a new field changes no older record."""

import dataclasses
import json
from functools import cache
from typing import Any, NamedTuple

from probes.files import digest_of


class _Field(NamedTuple):
    name: str
    default: object
    is_compared: bool


@cache
def _fields(record: type) -> tuple[_Field, ...]:
    """Of a dataclass or a named tuple. Empty for any other type."""
    if dataclasses.is_dataclass(record):
        return tuple(
            _Field(part.name, part.default, part.compare) for part in dataclasses.fields(record) if part.init
        )
    defaults = getattr(record, "_field_defaults", {})
    names = getattr(record, "_fields", ())
    return tuple(_Field(name, defaults.get(name, dataclasses.MISSING), True) for name in names)


def as_data(value: object, *, only_compared: bool = False) -> Any:
    """With `only_compared`, without the fields that `==` ignores."""
    record: type = type(value)
    if fields := _fields(record):
        return {
            field.name: as_data(held, only_compared=only_compared)
            for field in fields
            if (field.is_compared or not only_compared)
            and (held := getattr(value, field.name)) != field.default
        }
    if isinstance(value, tuple | list):
        return [as_data(item, only_compared=only_compared) for item in value]
    return value


def identity(data: object) -> str:
    """A short digest of JSON data, whatever the order of its keys."""
    return digest_of(json.dumps(data, sort_keys=True, separators=(",", ":")).encode())[:16]
