"""The file that the kernel opens to run a program, without any call of the program's own."""

import os
import re
import stat
import struct

_SCRIPT = re.compile(rb"#![ \t]*([^ \t\n\0]+)")
_ELF_64 = b"\x7fELF\x02"
_PT_INTERP = 3


def interpreter_of(path: bytes) -> bytes | None:
    """A script's `#!` program, or a binary's loader. A 32-bit binary gives itself away by its calls."""
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):  # opening a fifo or a device has effects
            return None
    except OSError:
        return None
    file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        head = os.read(file, 256)
        if script := _SCRIPT.match(head):
            return script[1]
        if not head.startswith(_ELF_64) or len(head) < 64:
            return None
        table_at, entry_size, entries = struct.unpack_from("=Q14xHH", head, 32)
        table = os.pread(file, min(entry_size * entries, 1 << 16), min(table_at, 1 << 62))
        for start in range(0, len(table) - 55, 56):
            kind, offset, size = struct.unpack_from("=I4xQ16xQ", table, start)
            if kind == _PT_INTERP:
                return os.pread(file, min(size, 4096), min(offset, 1 << 62)).partition(b"\0")[0]
        return None
    finally:
        os.close(file)
