"""Do something in a fork of this process, and then undo what it did to the machine.

A fork takes milliseconds where a new start takes seconds. It shows less, since it shares seeds and open files
with its parent, so the auditor holds what forks show against real starts.
"""

from __future__ import annotations

import ctypes
import marshal
import mmap
import os
import random
import shutil
import signal
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

_LARGEST_RESULT, _LARGEST_FILE = 1 << 20, 16 << 20
_PR_SET_CHILD_SUBREAPER = 36
_exit = os._exit  # a test may leave another in its place


def in_fork(work: Callable[[], Any], seconds: float = 0) -> Any:
    """What `work` returns, which must be plain data. None if the fork died, or ran out of its seconds."""
    with mmap.mmap(-1, _LARGEST_RESULT) as shared:
        # Python would give the fork a new seed, and so undo a test's own.
        seed = random.getstate()
        pid = os.fork()
        if not pid:
            try:
                random.setstate(seed)
                shared.write(marshal.dumps(work()))
            finally:
                _exit(0)
        handler = signal.signal(signal.SIGALRM, lambda *_: os.kill(pid, signal.SIGKILL))
        signal.setitimer(signal.ITIMER_REAL, seconds)
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
        return marshal.loads(shared) if shared[0] else None


class Checkpoint:
    """Some paths and this process's descendants, as they are now."""

    def __init__(self, paths: Sequence[str]) -> None:
        # From now on, a daemon whose parent has ended becomes our child, and so can be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._children = _children()
        self._marks = {path: _mark(path) for path in sorted(paths)}
        self._contents = {path: _content(path, mark) for path, mark in self._marks.items() if mark}

    def changes(self) -> list[str]:
        paths = [path for path, mark in self._marks.items() if _mark(path) != mark]
        return [*paths, "a process"] if _children() - self._children else paths

    def put_back(self) -> None:
        while _children() - self._children:
            for pid in _children() - self._children:
                try:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
                except OSError:  # it has ended, or it runs as another user
                    self._children.add(pid)
        for path, mark in self._marks.items():
            if _mark(path) != mark:
                with suppress(OSError):
                    _restore(path, mark, self._contents.get(path))
                if mark:
                    self._marks[path] = _mark(path)


def _children() -> set[int]:
    with suppress(OSError):
        listing = os.open(f"/proc/self/task/{os.getpid()}/children", os.O_RDONLY)
        try:
            return set(map(int, os.read(listing, 1 << 16).split()))
        finally:
            os.close(listing)
    return set()


def _mark(path: str) -> tuple[int, ...]:
    """Empty if nothing is there. A folder's time changes with its names, which have marks of their own."""
    try:
        found = os.lstat(path)
    except OSError:
        return ()
    return (
        (found.st_mode,) if stat.S_ISDIR(found.st_mode) else (found.st_mode, found.st_size, found.st_ctime_ns)
    )


def _content(path: str, mark: tuple[int, ...]) -> bytes | None:
    with suppress(OSError):
        if stat.S_ISLNK(mark[0]):
            return os.readlink(os.fsencode(path))
        if stat.S_ISREG(mark[0]) and mark[1] <= _LARGEST_FILE:
            with open(path, "rb") as file:
                return file.read()
    return None


def _restore(path: str, mark: tuple[int, ...], content: bytes | None) -> None:
    if mark and content is None and not stat.S_ISDIR(mark[0]):
        return
    now = _mark(path)
    if now and not (mark and stat.S_IFMT(now[0]) == stat.S_IFMT(mark[0]) != stat.S_IFLNK):
        shutil.rmtree(path) if stat.S_ISDIR(now[0]) else os.unlink(path)
    if not mark:
        return
    if content is None:
        os.makedirs(path, exist_ok=True)
    elif stat.S_ISLNK(mark[0]):
        os.symlink(content, path)
        return
    else:
        with open(path, "wb") as file:
            file.write(content)
    os.chmod(path, stat.S_IMODE(mark[0]))
