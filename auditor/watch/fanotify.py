"""The kernel's notices of what is done to files. They need root, and hold up nobody: none is answered."""

import ctypes
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from auditor.machines.local.syscalls import call_libc

ACCESS, MODIFY, CLOSE_WRITE, CLOSE_NOWRITE, OPEN_EXEC = 0x1, 0x2, 0x8, 0x10, 0x1000
OVERFLOW, ON_FOLDER = 0x4000, 0x40000000

_ON_CHILD = 0x08000000
_EVENTS = ACCESS | MODIFY | CLOSE_WRITE | CLOSE_NOWRITE | OPEN_EXEC | ON_FOLDER
_CLOEXEC, _NONBLOCK, _REPORT_FID, _REPORT_DFID_NAME = 0x1, 0x2, 0x200, 0xC00
_MARK_ADD, _MARK_MOUNT = 0x1, 0x10
_AT_FDCWD = -100
_EVENT = struct.Struct("IBBHQii")
_INFO = struct.Struct("BBH8sI")
_INFO_OF_FILE = 1
_FSID_BYTES = 8


class Event(NamedTuple):
    mask: int
    pid: int
    file: bytes
    """Its filesystem's id and its handle, which stay the same when it is renamed. Empty for a folder."""
    folder: bytes
    name: bytes


class Group:
    """A queue of events. Raises OSError without root, or before Linux 5.9."""

    def __init__(self) -> None:
        flags = _CLOEXEC | _NONBLOCK | _REPORT_FID | _REPORT_DFID_NAME
        self._descriptor = call_libc("fanotify_init", flags, os.O_RDONLY)

    def fileno(self) -> int:
        return self._descriptor

    def watch_mount(self, path: str) -> None:
        """All that is done through this one mount, and so by the one container that has it."""
        self._mark(_MARK_MOUNT, _EVENTS, path)

    def watch_children(self, path: str) -> None:
        """All that anybody does to this file, or to those directly in this folder."""
        self._mark(0, _EVENTS | _ON_CHILD, path)

    def _mark(self, kind: int, events: int, path: str) -> None:
        name = os.fsencode(path)
        call_libc("fanotify_mark", self._descriptor, _MARK_ADD | kind, events, _AT_FDCWD, name, path=path)

    def read(self) -> list[Event]:
        """As many as fit one read, and none if the queue is empty."""
        try:
            return list(_events_in(os.read(self._descriptor, 1 << 18)))
        except BlockingIOError:
            return []

    def close(self) -> None:
        os.close(self._descriptor)


def _events_in(data: bytes) -> Iterator[Event]:
    start = 0
    while start < len(data):
        length, _, _, header_length, mask, _, pid = _EVENT.unpack_from(data, start)
        place, file, folder, name = start + header_length, b"", b"", b""
        while place < start + length:
            kind, _, info_length, _, handle_bytes = _INFO.unpack_from(data, place)
            # After the handle's length come its type and the handle itself.
            end = place + _INFO.size + 4 + handle_bytes
            if kind == _INFO_OF_FILE:
                file = data[place + 4 : end]
            else:
                folder, name = data[place + 4 : end], data[end : place + info_length].partition(b"\0")[0]
            place += info_length
        yield Event(mask, pid, file, folder, name)
        start += length


def path_of(folder: bytes, beside: str) -> str:
    """`beside` is any folder on the same filesystem. Raises OSError if the folder is gone."""
    filesystem = os.open(beside, os.O_RDONLY | os.O_DIRECTORY)
    try:
        handle = ctypes.create_string_buffer(folder[_FSID_BYTES:])
        descriptor = call_libc("open_by_handle_at", filesystem, handle, os.O_PATH)
    finally:
        os.close(filesystem)
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)
