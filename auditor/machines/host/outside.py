"""What a harness on the host uses that an earlier lane could have changed: its files, and listeners."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

import psutil

from probes.tracing.looks import UNTRACED, How, Look, Trace

Written = dict[str, tuple[int, int, int]]
"""By path: the inode, size and time that a file had when the harness was last seen to write it."""

_HOLDS_NO_RESULTS = re.compile(
    r"^/(proc|sys|dev(?!/shm))/|/__pycache__/|/(\.[a-z]+_cache|\.cache/(pip|uv|fontconfig|matplotlib))/"
    r"|^unix:(@|/dev/log$|(/var)?/run/(nscd|systemd|dbus|user/\d+/bus)|/var/lib/sss/)"
)
_CACHE = re.compile(r"cache[^/]*(/|\.(json|jsonl|db|sqlite3?|pkl|pickle|txt|csv)$)", re.IGNORECASE)
_CODE = (".py", ".js", ".sh", ".so")
_WRITES = ("write", "replace", "create")


def _signature(path: str) -> tuple[int, int, int] | None:
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.lstat(path)).st_mode):
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None


class LaneStart(NamedTuple):
    """What a lane finds on the host. It is taken after the shared resets, so it lacks what they put right."""

    kept: list[str]
    """The files that are still as an earlier lane wrote them."""
    listeners: list[str]

    @classmethod
    def now(cls, written: Written) -> Self:
        kept = [path for path, signature in written.items() if _signature(path) == signature]
        connections = psutil.net_connections("tcp")
        addresses = [each.laddr for each in connections if each.status == psutil.CONN_LISTEN]
        return cls(kept, [f"tcp:{address.port}" for address in addresses if address])


class Outside:
    """Judges the looks of one command, and adds the files that it wrote to `written`."""

    def __init__(
        self,
        written: Written,
        start: LaneStart,
        suite_folder: str,
        began_ns: int,
        ended_ns: int | None = None,
    ) -> None:
        self._written, self._suite_folder = written, os.path.join(os.path.realpath(suite_folder), "")
        self._kept, self._listeners = set(start.kept), set(start.listeners)
        self._began_ns, self._ended_ns = began_ns, ended_ns

    def used_by(self, trace: Trace, own_folder: str) -> tuple[str, ...]:
        """Addresses as HOST:PORT or unix:PATH, and paths, which are relative beside the suite file."""
        by_name: dict[str, list[Look]] = defaultdict(list)
        for look in trace.looks():
            if not (_HOLDS_NO_RESULTS.search(look.name) or look.name.startswith(f"{own_folder}/")):
                by_name[look.name].append(look)
        used = (name.replace(self._suite_folder, "./", 1) for name in self._used(by_name))
        return tuple(used) if trace.is_complete else (*used, UNTRACED)

    def _used(self, by_name: dict[str, list[Look]]) -> Iterator[str]:
        for name, looks in by_name.items():
            hows = [look.how for look in looks]
            if not name.startswith("/"):
                if "connect" in hows and "bind" not in hows and self._is_listener(name):
                    yield name.replace("tcp:", "localhost:", 1) if name.startswith("tcp:") else name
            elif signature := _signature(name):
                is_written = self._began_ns <= signature[2] <= (self._ended_ns or signature[2])
                if is_written:
                    self._written[name] = signature
                if _depends_on_it(hows) and (name in self._kept or self._is_old_cache(name, is_written)):
                    yield name
            elif name in self._kept and _depends_on_it(hows):
                yield name

    def _is_listener(self, name: str) -> bool:
        return name in self._listeners or (name.startswith("unix:/") and os.path.exists(name[5:]))

    def _is_old_cache(self, path: str, is_written: bool) -> bool:
        """A cache that was full before the audit is only ever read, so nothing but its name gives it away."""
        inside = path.removeprefix(self._suite_folder)
        is_data = inside != path and not path.endswith(_CODE) and "/site-packages/" not in path
        return is_data and not is_written and path not in self._written and bool(_CACHE.search(inside))


def _depends_on_it(hows: list[How]) -> bool:
    """Not on a file that it first replaces, nor on a log, whose size a writer merely asks for."""
    for how in hows:
        if how in ("remove", "replace"):
            return False
        if how in ("read", "exec") or (how == "lookup" and set(hows).isdisjoint((*_WRITES, "remove"))):
            return True
    return False
