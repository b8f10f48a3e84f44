"""io_uring takes its requests from shared memory, where no filter sees them. So we read that memory.

Node uses it from its start, but only to wait for events, which looks at nothing.
"""

import mmap
import os
import re
from contextlib import ExitStack

from probes.tracing import seccomp

_POLLED_BY_THE_KERNEL, _LONG_ENTRIES, _OWN_MEMORY, _NO_DESCRIPTOR = 1 << 1, 1 << 10, 1 << 14, 1 << 15
_FIRST_UNKNOWN_FLAG = 1 << 17
_BY_REGISTERED_NUMBER = 1 << 4
_ENTRIES_OFFSET, _ENTRY_SIZE = 0x10000000, 64
_LOOK_AT_NOTHING = {
    0: "nop",
    1: "readv",
    2: "writev",
    3: "fsync",
    6: "poll_add",
    7: "poll_remove",
    11: "timeout",
    19: "close",
    22: "read",
    23: "write",
    29: "epoll_ctl",
}
"""Operations on descriptors that are already open. Their plain system calls are not traced either."""


def can_be_read(setup_flags: int) -> bool:
    """Whether every request to such a ring passes through `io_uring_enter`, in memory that we can map."""
    hiding = _POLLED_BY_THE_KERNEL | _LONG_ENTRIES | _OWN_MEMORY | _NO_DESCRIPTOR
    return not setup_flags & hiding and setup_flags < _FIRST_UNKNOWN_FLAG


def looks_at_nothing(thread_folder: bytes, descriptor: int, enter_flags: int) -> bool:
    """Judges all entries of the ring, spent ones too. `thread_folder` is in /proc. Raises OSError."""
    if enter_flags & _BY_REGISTERED_NUMBER:
        return False
    with ExitStack() as stack:
        facts = stack.enter_context(open(b"%b/fdinfo/%d" % (thread_folder, descriptor), "rb")).read()
        last_entry = re.search(rb"^SqMask:\s*(\w+)", facts, re.MULTILINE)
        if not last_entry:
            return False
        ring = seccomp.take_thread_descriptor(thread_folder, descriptor)
        stack.callback(os.close, ring)
        size = (int(last_entry[1], 16) + 1) * _ENTRY_SIZE
        entries = stack.enter_context(mmap.mmap(ring, size, prot=mmap.PROT_READ, offset=_ENTRIES_OFFSET))
        return set(entries[::_ENTRY_SIZE]) <= _LOOK_AT_NOTHING.keys()
