"""Give every usual way of counting CPUs the same answer. A command still runs on the CPUs that it had."""

import os
import re

from probes.tracing.calls import Call
from probes.tracing.memory import ProcessMemory
from probes.tracing.recorder import StoppedCall

CALLS = (
    Call("sched_getaffinity", 204, 123, "get_affinity"),
    Call("sched_setaffinity", 203, 122, "set_affinity"),
)
"""What must be stopped, beyond the calls that are traced."""

_ONLINE = b"/sys/devices/system/cpu/online"
_UPPER_BOUNDS = (b"/sys/devices/system/cpu/possible", b"/sys/devices/system/cpu/present")
_LONGEST_MASK = 1024


class OtherCpus:
    def __init__(self, proc: str, memory: ProcessMemory, count: int) -> None:
        """A count of 0 stands for the true one."""
        self._proc, self._memory = proc, memory
        self._true_cpus = os.sched_getaffinity(0)
        self._count = count or len(self._true_cpus)
        self._at_start: set[int] | None = None

    def answer(self, stopped: StoppedCall) -> int | bytes | None:
        """The call's result, or the text of the file that it opens. None leaves it to the kernel."""
        meaning, thread, (_, size, address, *_) = stopped.call.meaning, stopped.thread, stopped.values
        if self._at_start is None:
            self._at_start = os.sched_getaffinity(thread)
        if meaning == "open":
            return self._text_of(self._memory.read_path(thread, stopped.argument("p")))
        size &= 0xFFFFFFFF
        if meaning == "get_affinity":
            mask = ((1 << self._count) - 1).to_bytes(-(-self._count // 64) * 8, "little")
            # A task that has pinned itself to some CPUs must see just those.
            if len(mask) <= size and os.sched_getaffinity(thread) == self._at_start:
                self._memory.write(thread, address, mask)
                return len(mask)
        elif meaning == "set_affinity":
            asked = int.from_bytes(self._memory.read(thread, address, min(size, _LONGEST_MASK)), "little")
            if asked % (1 << self._count) and not any(asked >> cpu & 1 for cpu in self._at_start):
                return 0  # the kernel would refuse CPUs that only we have told of
        return None

    def _text_of(self, path: bytes) -> bytes | None:
        numbers = range(self._count)
        # Programs size tables by the upper bounds, and index them by the CPU that they truly run on.
        if path == _ONLINE or (path in _UPPER_BOUNDS and self._count > max(self._true_cpus)):
            return b"0-%d\n" % numbers[-1] if numbers[-1] else b"0\n"
        if path == b"/proc/cpuinfo":
            first = self._read("cpuinfo").partition(b"\n\n")[0] + b"\n\n"
            return b"".join(
                re.sub(rb"(?m)^((?:processor|core id)\s*: )\d+", rb"\g<1>%d" % cpu, first) for cpu in numbers
            )
        if path == b"/proc/stat":
            total, first, *rest = self._read("stat").splitlines(keepends=True)
            each = (b"cpu%d %b" % (cpu, first.partition(b" ")[2]) for cpu in numbers)
            return b"".join([total, *each, *(line for line in rest if not line.startswith(b"cpu"))])
        return None

    def _read(self, name: str) -> bytes:
        with open(f"{self._proc}/{name}", "rb") as file:
            return file.read()
