"""Answer one command's stopped calls as another day or host would."""

from collections.abc import Sequence
from typing import NamedTuple

from probes.pretending import clock, cpus, vdso
from probes.tracing import seccomp
from probes.tracing.calls import CALLS, Call, calls_by_number
from probes.tracing.memory import BadAddress, ProcessMemory
from probes.tracing.recorder import StoppedCall


class Pretence(NamedTuple):
    """None leaves a thing alone. 0 shows the truth by the same means, as a control needs."""

    clock_seconds: int | None = None
    cpu_count: int | None = None


class Pretender:
    def __init__(self, proc: str, pretence: Pretence, began_at: float) -> None:
        memory, calls = ProcessMemory(), list[Call]()
        self._parts: list[clock.MovedClock | cpus.OtherCpus] = []
        if pretence.clock_seconds is not None and vdso.CAN_MOVE_CLOCK:
            self._parts.append(clock.MovedClock(proc, memory, pretence.clock_seconds, began_at))
            calls += clock.CALLS
        if pretence.cpu_count is not None:
            self._parts.append(cpus.OtherCpus(proc, memory, pretence.cpu_count))
            calls += cpus.CALLS
        self.own_calls = calls_by_number(seccomp.NATIVE, calls)
        """Those that are stopped for it alone, and are no looks."""
        self._calls = calls_by_number(seccomp.NATIVE, CALLS) | self.own_calls

    def answer(self, thread: int, number: int, values: Sequence[int]) -> int | bytes | None:
        """A native call's result, or the text of the file that it opens. None leaves it to the kernel."""
        if number not in self._calls:
            return None
        stopped = StoppedCall(thread, self._calls[number], values, True)
        try:
            for part in self._parts:
                if (answer := part.answer(stopped)) is not None:
                    return answer
        except BadAddress:
            pass
        return None
