"""Keep all that the kernel dates in step with a moved clock. Otherwise a file that a task has just written
would look a year old, and a wait until a second from now would last a year.
"""

import os
import struct
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from ctypes import create_string_buffer

from probes.pretending import vdso
from probes.tracing.calls import Call, Condition
from probes.tracing.memory import ProcessMemory
from probes.tracing.paths import AT_FDCWD
from probes.tracing.recorder import StoppedCall, as_int
from probes.tracing.seccomp import system_call

_REAL_TIME_FUTEX_WAITS = tuple(wait | private for wait in (6, 9 | 256, 11 | 256) for private in (0, 128))

CALLS = (
    # The C libraries and Go all make this call before a program's own code runs.
    Call("arch_prctl", 158, None, "start"),
    # In these, t is the address of a deadline, and T that of an interval and then a deadline.
    Call("futex", 202, None, "wait", "---t", only_if=Condition(1, _REAL_TIME_FUTEX_WAITS)),
    Call("clock_nanosleep", 230, None, "wait", "--t", only_if=Condition(1, (1,))),
    Call("timerfd_settime", 286, None, "wait", "--T", only_if=Condition(1, (1, 3))),
    Call("timer_settime", 223, None, "wait", "--T", only_if=Condition(1, (1,))),
    Call("mq_timedsend", 242, None, "wait", "----t"),
    Call("mq_timedreceive", 243, None, "wait", "----t"),
)
"""What must be stopped, beyond the calls that are traced."""

_FSTAT, _STATX, _OPENAT2 = 5, 332, 437
_AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = 0x100, 0x1000
_RESOLVE_NO_MAGICLINKS, _RESOLVE_IN_ROOT = 0x02, 0x10
_ANSWER_AT = {"stat": 1, "lstat": 1, "fstat": 1, "newfstatat": 2, "statx": 4}
_SIZE_OF_STAT, _TIMES_IN_STAT = 144, (72, 88, 104)
_SIZE_OF_STATX, _TIMES_IN_STATX = 256, (64, 80, 96, 112)
_TIME = struct.Struct("=qI")
_CLOCK_REALTIME_COARSE = 5


def file_clock() -> float:
    """The kernel dates files by this clock, which lags a few milliseconds."""
    return time.clock_gettime(_CLOCK_REALTIME_COARSE)


class MovedClock:
    def __init__(self, proc: str, memory: ProcessMemory, seconds: int, moved_at: float) -> None:
        """A file that is older than `moved_at`, by `file_clock`, has aged like the rest of the image."""
        self._proc, self._memory, self._seconds, self._moved_at = proc, memory, seconds, moved_at
        self._proc_device = os.stat("/proc").st_dev

    def answer(self, stopped: StoppedCall) -> int | None:
        """The call's result, or None to leave it to the kernel."""
        if stopped.call.meaning == "start":
            vdso.move_clock(f"{self._proc}/{stopped.thread}", self._seconds)
        elif stopped.call.meaning == "wait":
            self._move_deadline_back(stopped)
        elif stopped.call.name in _ANSWER_AT and (status := self._moved_status(stopped)):
            self._memory.write(stopped.thread, stopped.values[_ANSWER_AT[stopped.call.name]], status)
            return 0
        return None

    def _move_deadline_back(self, stopped: StoppedCall) -> None:
        if not (address := stopped.argument("t") or (stopped.argument("T") and stopped.argument("T") + 16)):
            return
        (deadline,) = struct.unpack("=q", self._memory.read_exactly(stopped.thread, address, 8))
        # Any other deadline is by a monotonic clock, or was moved back when this wait was first tried.
        if abs(deadline - self._seconds - time.time()) < abs(self._seconds) / 2:
            self._memory.write(stopped.thread, address, struct.pack("=q", deadline - self._seconds))

    def _moved_status(self, stopped: StoppedCall) -> bytes | None:
        """None unless the file has a time from after the clock was moved."""
        is_statx = stopped.call.name == "statx"
        status = create_string_buffer(_SIZE_OF_STATX if is_statx else _SIZE_OF_STAT)
        with suppress(OSError), ExitStack() as stack:
            file = self._find(stopped, stack)
            # Our /proc/self is not the caller's.
            if os.fstat(file).st_dev == self._proc_device:
                return None
            if is_statx:
                system_call("statx", _STATX, file, b"", _AT_EMPTY_PATH, stopped.values[3], status)
            else:
                system_call("fstat", _FSTAT, file, status)
            return self._with_moved_times(status.raw, _TIMES_IN_STATX if is_statx else _TIMES_IN_STAT)
        return None

    def _with_moved_times(self, status: bytes, places: Sequence[int]) -> bytes | None:
        moved, now, has_new_time = bytearray(status), time.time(), False
        for place in places:
            seconds, nanoseconds = _TIME.unpack_from(status, place)
            if self._moved_at <= seconds + nanoseconds / 1e9 <= now:
                _TIME.pack_into(moved, place, seconds + self._seconds, nanoseconds)
                has_new_time = True
        return bytes(moved) if has_new_time else None

    def _find(self, stopped: StoppedCall, stack: ExitStack) -> int:
        """A descriptor of the file that the call asks about."""
        path = self._memory.read_path(stopped.thread, stopped.argument("p"))
        folder = as_int(
            stopped.values[0] if stopped.call.name == "fstat" else stopped.argument("d", AT_FDCWD)
        )
        start = "root" if path.startswith(b"/") else "cwd" if folder == AT_FDCWD else f"fd/{folder}"
        file = os.open(f"{self._proc}/{stopped.thread}/{start}", os.O_PATH)
        stack.callback(os.close, file)
        if not path and (stopped.call.name == "fstat" or stopped.argument("f") & _AT_EMPTY_PATH):
            return file
        follows_link = stopped.call.follows_link and not stopped.argument("f") & _AT_SYMLINK_NOFOLLOW
        flags = os.O_PATH | os.O_CLOEXEC | (0 if follows_link else os.O_NOFOLLOW)
        rules = _RESOLVE_NO_MAGICLINKS | (_RESOLVE_IN_ROOT if start == "root" else 0)
        how = struct.pack("=3Q", flags, 0, rules)
        file = system_call("openat2", _OPENAT2, file, path, how, len(how))
        stack.callback(os.close, file)
        return file
