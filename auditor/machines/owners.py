"""Name the audit that made something, so that `audit clean` can tell an orphan from what is in use."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


def _place() -> str:
    """The user, the host and the pid namespace. A pid names the same process only where all three agree."""
    namespace = 0
    with suppress(OSError):
        namespace = os.stat("/proc/self/ns/pid").st_ino
    return f"{os.geteuid()}@{socket.gethostname()}/{namespace}"


def _birth(pid: int) -> str | None:
    """The process's start time, which tells it from a later one with its pid. None once it has ended."""
    with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        if sys.platform != "linux":
            return str(process.create_time())
        # In ticks since boot: psutil's figure moves when the clock is set.
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()[19].decode()
    return None


def this_audit() -> str:
    return f"{_place()}/{os.getpid()}/{_birth(os.getpid())}"


def is_running(pid: int) -> bool:
    try:
        return _birth(pid) is not None
    except (psutil.AccessDenied, PermissionError):
        return True


def has_ended(owner: str) -> bool:
    """False for an audit of another user or host, of which we cannot know."""
    with suppress(ValueError, psutil.AccessDenied, PermissionError):
        place, pid, birth = owner.rsplit("/", 2)
        return place == _place() and _birth(int(pid)) != birth
    return False


class Orphan(NamedTuple):
    """Something that an ended audit left."""

    name: str
    failure: str | None = None
    """Why it could not be removed."""
