"""The log of one command's looks on the host, in lines of JSON: a heading, the looks, and when it ended."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from probes.tracing.looks import How, Look


def create(path: Path, heading: Mapping[str, object]) -> None:
    path.write_text(json.dumps(heading) + "\n")


class LookLog:
    """The helper's end. It buffers nothing, since the helper may be killed at any moment."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)

    def add(self, name: bytes, how: How) -> None:
        self._write([name.decode(errors="surrogateescape"), how])

    def end(self) -> None:
        """The time comes from a file, because files are stamped by a coarser clock than ours."""
        with suppress(OSError):
            os.utime(self._descriptor)
            self._write(os.fstat(self._descriptor).st_mtime_ns)

    def _write(self, entry: object) -> None:
        os.write(self._descriptor, f"{json.dumps(entry)}\n".encode())


def read(path: Path) -> tuple[dict[str, Any], list[Look], int | None]:
    """The heading, the looks, and the time by which all of its processes had ended, if that is known."""
    heading: dict[str, Any] = {}
    looks, ended_ns = [], None
    for line in path.read_bytes().splitlines():
        try:
            entry = json.loads(line)
        except ValueError:  # A kill or a full disk has cut the line short.
            continue
        if isinstance(entry, dict):
            heading = entry
        elif isinstance(entry, int):
            ended_ns = entry
        else:
            looks.append(Look(entry[0], entry[1], ""))
    return heading, looks, ended_ns
