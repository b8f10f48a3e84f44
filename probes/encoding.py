"""A leftover as JSON data and back, and the rows that record format 1 stored."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from probes.canonical import as_data
from probes.files import SECOND_NS, Entry, digest_of
from probes.leftovers import Leftover
from probes.packages import Stanza


def encode(leftover: Leftover) -> dict[str, Any]:
    """By field name, without the fields that hold their default."""
    data: dict[str, Any] = as_data(leftover)
    return data


def decode(data: Mapping[str, Any] | Sequence[Any]) -> Leftover:
    """From what `encode` gave, or from a row of format 1."""
    named = _with_tuples(data if isinstance(data, Mapping) else _named(data))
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


# What follows describes format 1 as it was released. It must not follow changes to the classes.
_FORMAT_1_LEFTOVER = ("kind", "name", "change", "detail", "files", "stanza", "other_ports", "pids", "saved")
_FORMAT_1_ENTRY = ("type", "mode", "uid", "gid", "size", "content")
_FORMAT_1_STANZA = ("registry", "package", "text")
_FORMAT_1_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]*pyc$")


def _named(row: Sequence[Any]) -> dict[str, Any]:
    named = dict(zip(_FORMAT_1_LEFTOVER, row, strict=True))
    named["files"] = [(path, entry and _named_entry(*entry)) for path, entry in named["files"]]
    named["stanza"] = named["stanza"] and dict(zip(_FORMAT_1_STANZA, named["stanza"], strict=True))
    return named


def _named_entry(*values: Any) -> dict[str, Any]:
    *named, mtime = values
    return dict(zip(_FORMAT_1_ENTRY, named, strict=True), mtime_ns=round(mtime * SECOND_NS) or None)


def format_1_id(row: Sequence[Any]) -> str:
    """The id by which the proofs in a record of format 1 refer to the leftover in this row."""
    kind, name, change, _, files, stanza, other_ports, _, _ = row
    if kind == "package":
        own = {path for path, _ in files}
        files = [
            (path, entry)
            for path, entry in files
            if not (_FORMAT_1_BYTECODE.search(path) and _FORMAT_1_BYTECODE.sub(r"/\1.py", path) in own)
        ]
    entries = ", ".join(
        f"({path!a}, {entry and f'Entry({_spelled(_FORMAT_1_ENTRY, entry[:-1])}, mtime=0)'})"
        for path, entry in files
    )
    paragraph = stanza and f"Stanza({_spelled(_FORMAT_1_STANZA, stanza)})"
    stopped = change in ("stopped", "closing") and change
    text = f"([{entries}], {paragraph}, {tuple(other_ports)!a}, {stopped!a})"
    return f"{digest_of(text.encode())[:16]}:{kind}:{name}"


def _spelled(names: Sequence[str], values: Sequence[Any]) -> str:
    return ", ".join(f"{name}={value!a}" for name, value in zip(names, values, strict=True))
