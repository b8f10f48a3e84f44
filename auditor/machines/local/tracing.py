"""Tracing on the local machine. Its first process is the supervisor, since it already sees what tasks see."""

from collections.abc import Callable

from probes.pretending.pretender import Pretence
from probes.processes import Process
from probes.tracing.callers import as_busy
from probes.tracing.looks import Disturbance, Trace
from probes.tracing.supervisor import Supervisor


class InitTracer:
    """It starts nothing until the first traced command."""

    def __init__(self) -> None:
        self._supervisor: Supervisor | None = None

    def fork(self, pretence: Pretence) -> int:
        self._supervisor = self._supervisor or Supervisor()
        return self._supervisor.fork(pretence=pretence)

    def take(self) -> tuple[Trace, Disturbance | None]:
        assert self._supervisor
        return self._supervisor.take()

    def with_callers_busy(self, capture: Callable[[], list[Process]]) -> list[Process]:
        if not self._supervisor:
            return capture()
        self._supervisor.forget_callers()
        processes = capture()
        return processes and as_busy(processes, self._supervisor.callers())
