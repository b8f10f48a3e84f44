"""The auditor's end of tracing one container. It needs root on the engine's host."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import sendfds
from pathlib import Path
from typing import Any

from auditor.errors import MachineError
from auditor.machines.contract import Completed
from auditor.machines.docker.streams import Stream
from auditor.machines.portable.transport import PATIENCE, Transport, in_background
from probes.leftovers import Activity
from probes.pretending.pretender import Pretence
from probes.tracing.callers import as_busy
from probes.tracing.looks import Look, Trace

OUT_OF_REACH = "on Docker, tracing needs root on the engine's host"

_START_HELPER = (
    "import sys; sys.path.append(sys.argv[3]); "
    "from auditor.machines.docker.tracing_helper import main; main(*map(int, sys.argv[1:3]))"
)
# The engine reads these to find the command's user, groups and home.
_LOOKS_OF_THE_ENGINE = [Look("/etc/passwd", "read", ""), Look("/etc/group", "read", "")]


class _Refusal(MachineError):
    """The helper lives, but could not do as it was asked."""


class _TracedShell(Transport):
    def __init__(self, connection: socket.socket, exit_status: Callable[[], int]) -> None:
        super().__init__(connection)
        self._exit_status = exit_status

    def exit_status(self) -> int:
        return (
            self._exit_status() or 126
        )  # it never got to report, so whatever ended well was not the command


class ContainerTracer:
    """It starts nothing until the first traced command."""

    def __init__(self, machine: str, container_pid: int, volumes: Sequence[str]) -> None:
        self._machine, self._container_pid = machine, container_pid
        self._volumes = volumes
        self._connection: Connection | None = None
        self._why_missed = ""
        """Why a command had to run untraced. It stays, since that command may have left a daemon."""

    def connect(self, connect_untraced: Callable[[], Stream], pretence: Pretence) -> Transport:
        """A traced `sh`, with the rights of an untraced one."""
        self._connection = self._connection or self._start_helper()
        with closing(connect_untraced()) as model:
            model.send(b"echo\n")
            try:
                if model.receive(PATIENCE) == b"\n":
                    return self._copy(model, pretence)
                self._why_missed = "Its shell did not start."  # the engine will say why, such as no such user
            except _Refusal as refusal:
                self._why_missed = str(refusal)
        return connect_untraced()

    def _copy(self, model: Stream, pretence: Pretence) -> Transport:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            pid = self._ask("start_shell", model.pid(), pretence, descriptor=theirs.fileno())
            return _TracedShell(ours.dup(), lambda: int(self._ask("exit_status", pid)))

    def with_trace(self, done: Completed) -> Completed:
        trace, disturbance = self._ask("take")
        looks = [*_LOOKS_OF_THE_ENGINE, *self._as_probed(trace.looks())]
        trace = Trace.of(looks, self._why_missed or trace.why_incomplete)
        return done._replace(trace=trace, disturbance=disturbance)

    def _as_probed(self, looks: list[Look]) -> Iterator[Look]:
        """The probe names a volume's files by its target as it was spelled, which may lead through a link,
        such as /var/run. So a look there gets that name too."""
        real = self._ask("real_paths", self._volumes) if self._volumes else ()
        names = [
            (f"{kind}{folder}", f"{kind}{spelled}")
            for folder, spelled in zip(real, self._volumes, strict=True)
            for kind in ("", "unix:")
            if folder != spelled
        ]
        for look in looks:
            yield look
            for folder, spelled in names:
                if f"{look.name}/".startswith(f"{folder}/"):
                    yield look._replace(name=spelled + look.name.removeprefix(folder))

    def with_callers_busy(self, probe: Callable[[], Activity]) -> Activity:
        if not self._connection:
            return probe()
        self._ask("forget_callers")
        activity = probe()
        return activity._replace(processes=as_busy(activity.processes, self._ask("callers")))

    def _start_helper(self) -> Connection:
        ours, theirs = Pipe()
        arguments = map(str, (theirs.fileno(), self._container_pid, Path(__file__).parents[3]))
        with theirs:
            helper = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _START_HELPER, *arguments],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                start_new_session=True,
            )
        in_background(helper.wait)
        return ours

    def _ask(self, method: str, *arguments: object, descriptor: int | None = None) -> Any:
        assert self._connection
        try:
            self._connection.send((method, arguments))
            if descriptor is not None:
                with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
                    sendfds(channel, [descriptor])
            succeeded, answer = self._connection.recv()
        except (EOFError, OSError) as error:
            raise MachineError(f"The tracer of the machine {self._machine} died.") from error
        if not succeeded:
            raise _Refusal(f"The machine {self._machine} could not be traced: {answer}.")
        return answer

    def close(self) -> None:
        if self._connection:
            self._connection.close()
