"""The process on the engine's host that starts one container's traced shells, and supervises them.

It sees the container's files, but is in neither its cgroups nor its list of processes.
"""

import os
import signal
import socket
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recvfds
from typing import NoReturn

from auditor.machines.docker import rights
from auditor.machines.local import syscalls
from probes.pretending.pretender import Pretence
from probes.tracing.looks import Disturbance, Trace
from probes.tracing.supervisor import Supervisor

_REAPING_PATIENCE, _REMOVAL_PATIENCE = 5, 120


def main(descriptor: int, container_pid: int) -> NoReturn:
    connection = Connection(descriptor)
    os.set_inheritable(descriptor, False)  # no task may get our connection to the auditor
    try:
        TracingHelper(connection, container_pid).serve()
    except OSError as error:
        connection.send((False, str(error)))
    finally:
        os._exit(0)


class TracingHelper:
    def __init__(self, connection: Connection, container_pid: int) -> None:
        self._connection = connection
        os.chdir("/proc")
        host_proc, self._container = os.open(".", os.O_DIRECTORY), syscalls.pidfd_open(container_pid)
        self._cgroups = rights.open_cgroups(container_pid)
        kinds = ("net", "ipc", "uts", "mnt", "pid", "cgroup")
        *others, pids, self._cgroup_namespace = (
            os.open(f"{container_pid}/ns/{kind}", os.O_RDONLY) for kind in kinds
        )
        rights.hide_from_tasks()
        sys.path.clear()  # a late import would load what a task had put there
        for namespace in others:
            syscalls.setns(namespace)
        os.fchdir(host_proc)
        self._supervisor = Supervisor(".")
        syscalls.setns(pids)  # it holds for our children, and after it no thread can be started
        self._filters: list[bytes] | None = None
        self._shells: dict[int, int] = {}
        """Their pids, by pidfd."""
        self._statuses: dict[int, int] = {}

    def serve(self) -> None:
        connection = self._connection
        with suppress(EOFError, ConnectionError):
            while True:
                if self._wait_for(connection.fileno(), None):
                    method, arguments = connection.recv()
                    try:
                        reply = True, getattr(self, method)(*arguments)
                    except OSError as error:
                        reply = False, str(error)
                    connection.send(reply)
        # Without us every look would fail, and a daemon could then spoil a mount that outlives the machine.
        deadline = time.monotonic() + _REMOVAL_PATIENCE
        while (seconds := deadline - time.monotonic()) > 0 and not self._wait_for(self._container, seconds):
            pass

    def _wait_for(self, descriptor: int, seconds: float | None) -> bool:
        """Reaps meanwhile, since a container cannot end while it holds a zombie of ours."""
        ready = wait([descriptor, *self._shells], seconds)
        for ended in self._shells.keys() & ready:
            self._reap(ended)
        return descriptor in ready

    def _reap(self, pidfd: int) -> None:
        pid = self._shells.pop(pidfd)
        os.close(pidfd)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        self._statuses[pid] = code if code >= 0 else 128 - code

    def start_shell(self, model: int, pretence: Pretence) -> int:
        """Replace a shell that the engine has started by a traced copy, on the socket that we are sent."""
        with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
            (streams,) = recvfds(channel, 1)
        os.set_inheritable(streams, False)
        try:
            wanted = rights.read_rights(model)
            if self._filters is None:
                self._filters = rights.read_filters(model, wanted)
            _end(model)
            pid = self._supervisor.fork(lambda: self._prepare(wanted, streams), pretence)
            if pid == 0:
                _become_shell(wanted)
        finally:
            os.close(streams)
        self._shells[syscalls.pidfd_open(pid)] = pid
        return pid

    def _prepare(self, wanted: rights.Rights, streams: int) -> None:
        for target in range(3):
            os.dup2(streams, target)
        rights.take_limits(wanted, self._cgroups, self._filters or (), self._cgroup_namespace)

    def exit_status(self, pid: int) -> int:
        for pidfd in [descriptor for descriptor, shell in self._shells.items() if shell == pid]:
            self._reap(pidfd)
        return self._statuses[pid]

    def take(self) -> tuple[Trace, Disturbance | None]:
        return self._supervisor.take()

    def real_paths(self, paths: list[str]) -> list[str]:
        return list(map(os.path.realpath, paths))

    def forget_callers(self) -> None:
        self._supervisor.forget_callers()

    def callers(self) -> set[int]:
        return self._supervisor.callers()


def _end(pid: int) -> None:
    """Returns once the engine has reaped it, so that no task or probe meets it."""
    os.kill(pid, signal.SIGKILL)
    deadline = time.monotonic() + _REAPING_PATIENCE
    while os.path.exists(str(pid)) and time.monotonic() < deadline:
        time.sleep(0.0005)


def _become_shell(wanted: rights.Rights) -> NoReturn:
    try:
        rights.take_identity(wanted)
        os.execve("/bin/sh", ["/bin/sh"], wanted.environment)
    except OSError as error:
        os.write(2, f"cannot start the shell: {error}\n".encode(errors="replace"))
    finally:
        os._exit(126)
