"""Read the arguments of a stopped call from its process's memory."""

import ctypes
import errno
import os

_LONGEST_PATH, _USUAL_PATH = 4096, 256

# These calls take a microsecond, which is less than it costs to give up the interpreter's lock.
_libc = ctypes.PyDLL(None, use_errno=True)
_read, _write = _libc.process_vm_readv, _libc.process_vm_writev
# Converted once, as ctypes would do it for each call.
_ONE, _NO_FLAGS = ctypes.c_ulong.from_param(1), ctypes.c_ulong.from_param(0)


class BadAddress(Exception):
    """The kernel cannot read the argument either, so the call fails without a look."""


class ProcessMemory:
    """For one thread, since it reuses its buffers."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(1 << 15)
        self._ours = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), len(self._buffer))
        self._theirs = (ctypes.c_size_t * 2)()
        self._ours_at, self._theirs_at = ctypes.byref(self._ours), ctypes.byref(self._theirs)
        self._view = memoryview(self._buffer)

    def read(self, thread: int, address: int, size: int) -> bytes:
        """Less than `size` where the mapped memory ends first. At most 32 KiB."""
        self._theirs[0], self._theirs[1] = address, size
        count = _read(thread, self._ours, _ONE, self._theirs, _ONE, _NO_FLAGS)
        if count < 0:
            raise _failure()
        return bytes(self._view[:count])

    def read_exactly(self, thread: int, address: int, size: int) -> bytes:
        data = self.read(thread, address, size)
        if len(data) < size:
            raise BadAddress
        return data

    def read_path(self, thread: int, address: int) -> bytes:
        """Empty for a null pointer, which some calls take in the place of an empty path."""
        if not address:
            return b""
        self._theirs[0], self._theirs[1] = address, _USUAL_PATH
        count = _read(thread, self._ours_at, _ONE, self._theirs_at, _ONE, _NO_FLAGS)
        if len(path := self._buffer.value) < count:  # it ends at the first null byte
            return path
        path, ended, _ = self.read(thread, address, _LONGEST_PATH).partition(b"\0")
        if not ended:
            raise BadAddress
        return path

    def write(self, thread: int, address: int, data: bytes) -> None:
        ctypes.memmove(self._buffer, data, len(data))
        self._theirs[0], self._theirs[1] = address, len(data)
        if _write(thread, self._ours, _ONE, self._theirs, _ONE, _NO_FLAGS) < 0:
            raise _failure()


def _failure() -> Exception:
    number = ctypes.get_errno()
    return BadAddress() if number == errno.EFAULT else OSError(number, os.strerror(number))
