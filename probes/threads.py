"""What each thread of a process is doing, as far as /proc tells: working, or waiting with or without end."""

import math
import os
import re
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

THREAD_FILES = ("status", "syscall", "wchan")
"""The files in /proc/PID/task/TID that `parse_thread` takes, in its order."""

State = Literal["working", "timed", "blocked", "unknown"]
"""`timed` wakes by itself after a time. `blocked` wakes only if something else wakes it."""

ReadMemory = Callable[[int, int], bytes]
"""Gives so many bytes at an address of the process. Fewer if they cannot be read."""


class Thread(NamedTuple):
    id: int
    name: str
    state: State
    switches: int
    """How often it has gone to sleep. A change shows that it woke in between."""
    seconds_left: float = 0
    """A timed wait lasts at least this much longer."""


class _Timeout(NamedTuple):
    """Where a system call takes its timeout."""

    argument: int
    form: Literal["milliseconds", "pointer"]


# The numbers of system calls, as on x86-64 and on the architectures that use the kernel's generic table.
_CALLS: dict[str, tuple[int | None, int | None, _Timeout | None]] = {
    "read": (0, 63, None),
    "readv": (19, 65, None),
    "write": (1, 64, None),
    "open": (2, None, None),
    "openat": (257, 56, None),
    "splice": (275, 76, None),
    "sendfile": (40, 71, None),
    "pause": (34, None, None),
    "rt_sigsuspend": (130, 133, None),
    "wait4": (61, 260, None),
    "waitid": (247, 95, None),
    "accept": (43, 202, None),
    "accept4": (288, 242, None),
    "recvfrom": (45, 207, None),
    "recvmsg": (47, 212, None),
    "flock": (73, 32, None),
    "fcntl": (72, 25, None),
    "semop": (65, 193, None),
    "msgrcv": (70, 188, None),
    "poll": (7, None, _Timeout(2, "milliseconds")),
    "epoll_wait": (232, None, _Timeout(3, "milliseconds")),
    "epoll_pwait": (281, 22, _Timeout(3, "milliseconds")),
    "epoll_pwait2": (441, 441, _Timeout(3, "pointer")),
    "ppoll": (271, 73, _Timeout(2, "pointer")),
    "select": (23, None, _Timeout(4, "pointer")),
    "pselect6": (270, 72, _Timeout(4, "pointer")),
    "futex": (202, 98, _Timeout(3, "pointer")),
    "rt_sigtimedwait": (128, 137, _Timeout(2, "pointer")),
    "semtimedop": (220, 192, _Timeout(3, "pointer")),
    "nanosleep": (35, 101, _Timeout(0, "pointer")),
    "clock_nanosleep": (230, 115, _Timeout(2, "pointer")),
}
_X86_CALLS = {number: name for name, (number, _, _) in _CALLS.items()}
_GENERIC_CALLS = {number: name for name, (_, number, _) in _CALLS.items()}
_CALLS_BY_ARCHITECTURE = {"x86_64": _X86_CALLS, "aarch64": _GENERIC_CALLS, "riscv64": _GENERIC_CALLS}

_BLOCKED_IN = re.compile(r"do_wait$|pipe_(read|wait)|sigsuspend|sys_pause|_accept|locks_|unix_stream_")
"""Functions of the kernel in which a thread waits with no timeout."""
_TIMER_ABSTIME = 1
_FUTEX_COMMAND, _FUTEX_WAIT_BITSET, _FUTEX_CLOCK_REALTIME = 0x7F, 9, 0x100
_CLOCK_REALTIME, _CLOCK_MONOTONIC = 0, 1
_SECONDS = struct.Struct("q")
"""Both a timespec and a timeval begin with their whole seconds."""


def parse_thread(
    thread_id: int,
    texts: Sequence[str],
    architecture: str,
    age: float = math.inf,
    read_memory: ReadMemory | None = None,
) -> Thread | None:
    """`texts` are those of THREAD_FILES, each empty if it could not be read. None if the thread has ended.

    `age` is how long its process has run. A wait cannot have begun earlier, which bounds what is left of it.
    """
    status, syscall, wchan = texts
    fields = dict(re.findall(r"^(\w+):\t(.*)$", status, re.MULTILINE))
    letter = fields.get("State", "X")[0]
    if letter in "XZ":
        return None
    thread = Thread(thread_id, fields["Name"], "unknown", int(fields.get("voluntary_ctxt_switches", 0)))
    if letter in "RD" or syscall.startswith("running"):
        return thread._replace(state="working")
    if letter == "T":
        return thread._replace(state="blocked")
    number, *registers = syscall.split() or ["-1"]
    call = _CALLS_BY_ARCHITECTURE.get(architecture, {}).get(int(number))
    if call is None:
        # Only a process that may trace another can read its system call, but more can read its `wchan`.
        if "nanosleep" in wchan:
            return thread._replace(state="timed")
        return thread._replace(state="blocked") if _BLOCKED_IN.search(wchan) else thread
    seconds = _seconds_left(call, [int(register, 16) for register in registers], age, read_memory)
    if seconds is None:
        return thread._replace(state="blocked")
    return thread._replace(state="timed", seconds_left=max(seconds, 0))


def _seconds_left(
    call: str, arguments: Sequence[int], age: float, read_memory: ReadMemory | None
) -> float | None:
    """None if the call has no timeout, and 0 if its length cannot be read."""
    timeout = _CALLS[call][2]
    if timeout is None:
        return None
    value = arguments[timeout.argument]
    if timeout.form == "milliseconds":
        is_negative = value & 1 << 31
        return None if is_negative else (value & 0xFFFFFFFF) / 1000 - age
    if not value:
        return None
    data = read_memory(value, _SECONDS.size) if read_memory else b""
    if len(data) < _SECONDS.size:
        return 0
    seconds: int = _SECONDS.unpack(data)[0]
    clock = _clock_of_deadline(call, arguments)
    if clock is None:
        return seconds - age
    return seconds - time.clock_gettime(clock) if clock in (_CLOCK_REALTIME, _CLOCK_MONOTONIC) else 0


def _clock_of_deadline(call: str, arguments: Sequence[int]) -> int | None:
    """None if the call's timeout is a length of time, and not a moment."""
    if call == "clock_nanosleep" and arguments[1] & _TIMER_ABSTIME:
        return arguments[0]
    if call == "futex" and arguments[1] & _FUTEX_COMMAND == _FUTEX_WAIT_BITSET:
        return _CLOCK_REALTIME if arguments[1] & _FUTEX_CLOCK_REALTIME else _CLOCK_MONOTONIC
    return None


def capture_threads(pid: int, age: float) -> tuple[Thread, ...]:
    """For a process that our own /proc shows."""

    def read_memory(address: int, size: int) -> bytes:
        with suppress(OSError, OverflowError), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)
        return b""

    threads = []
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/task"):
            texts = [_read_text(f"/proc/{pid}/task/{name}/{file}") for file in THREAD_FILES]
            if thread := parse_thread(int(name), texts, os.uname().machine, age, read_memory):
                threads.append(thread)
    return tuple(threads)


def _read_text(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read())
    return ""
