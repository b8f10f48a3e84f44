"""Tracing on the local machine. Its first process is the supervisor, since it already sees what tasks see."""

import os
import signal
from collections.abc import Callable

from probes.processes import Process
from probes.tracing.looks import Disturbance, Trace
from probes.tracing.seccomp import start_tracing, take_listener
from probes.tracing.supervisor import Supervisor


class Tracer:
    """It starts nothing until the first traced command."""

    def __init__(self) -> None:
        self._supervisor: Supervisor | None = None

    def fork(self) -> int:
        """Like `os.fork`, but the child is traced."""
        reader, writer = os.pipe()
        pid = os.fork()
        if pid == 0:
            start_tracing(writer)
            return 0
        os.close(writer)
        try:
            self._supervisor = self._supervisor or Supervisor()
            self._supervisor.watch(take_listener(pid, reader))
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            raise
        finally:
            os.close(reader)
        return pid

    def take(self) -> tuple[Trace, Disturbance | None]:
        assert self._supervisor
        return self._supervisor.take()

    def with_callers_busy(self, capture: Callable[[], list[Process]]) -> list[Process]:
        """If waiting for us passed for idleness, a server would be probed before it has its port."""
        if not self._supervisor:
            return capture()
        self._supervisor.forget_callers()
        processes = capture()
        callers = self._supervisor.callers() if processes else set()
        return [it._replace(busy=True) if it.pid in callers else it for it in processes]
