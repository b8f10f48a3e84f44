"""Runs one command on the host, traced if asked, and ends what it left running once the auditor lets go.

The auditor's end of the connection closes even if it is killed, so nothing of an audit is left behind.
"""

import ctypes
import os
import signal
import stat
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, cast

from auditor.machines.contract import Command
from auditor.machines.host.look_log import LookLog
from probes.tracing.looks import Disturbance, Trace

if TYPE_CHECKING:
    from probes.tracing.debugger import Debugger
    from probes.tracing.supervisor import Supervisor

_PR_SET_NO_NEW_PRIVS = 38
_SECONDS_TO_REPORT = 3


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    command, method, log_path = connection.recv()
    log = LookLog(log_path) if log_path else None
    group = _start_group(connection)
    tracer = _make_tracer(method, log)
    try:
        shell = tracer.fork(_give_up_new_rights) if tracer else os.fork()
        if shell == 0:
            _become(command, group)

        def report() -> None:
            ending = cast("Debugger", tracer).wait() if method == "debugger" else os.waitpid(shell, 0)[1]
            status = os.waitstatus_to_exitcode(ending)
            trace, disturbance = tracer.take() if tracer else (None, None)
            disturbance = (_refused_rights(trace) if trace else None) or disturbance
            with suppress(OSError):
                connection.send((status if status >= 0 else 128 - status, trace, disturbance))

        with suppress(OSError):  # the child does the same, and either may come first
            os.setpgid(shell, group)
        reporter = threading.Thread(target=report, daemon=True)
        reporter.start()
        with suppress(EOFError, OSError):
            connection.recv()
    finally:
        os.killpg(group, signal.SIGKILL)
    reporter.join(_SECONDS_TO_REPORT)  # A command that has timed out has a trace too.
    connection.close()
    # A daemon that has left the group still has our filter, and its calls would fail without us.
    if tracer:
        os.waitpid(group, 0)
        while tracer.has_traced_processes:
            time.sleep(0.05)
    if log:
        log.end()


def _make_tracer(method: str, log: LookLog | None) -> "Supervisor | Debugger | None":
    """They are imported late, since only Linux has them."""
    on_look = log.add if log else None
    if method == "supervisor":
        from probes.tracing.supervisor import Supervisor

        return Supervisor(on_look=on_look)
    if method == "debugger":
        from probes.tracing.debugger import Debugger

        return Debugger(on_look)
    return None


def _start_group(connection: Connection) -> int:
    """Its leader only waits. As our child, it keeps the group's number from being given to another."""
    reader, writer = os.pipe()
    leader = os.fork()
    if leader == 0:
        connection.close()
        os.close(writer)
        os.read(reader, 1)  # returns if the helper dies
        os.killpg(os.getpid(), signal.SIGKILL)
    os.setpgid(leader, leader)
    return leader


def _give_up_new_rights() -> None:
    """Without root, the kernel allows a filter only to a process that has."""
    if os.geteuid():
        ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _refused_rights(trace: Trace) -> Disturbance | None:
    for path in (look.name for look in trace.looks() if look.how == "exec" and os.geteuid()):
        with suppress(OSError):
            if os.stat(path).st_mode & (stat.S_ISUID | stat.S_ISGID):
                return Disturbance(f"It ran {path}, which gains no rights while it is traced.", True)
    return None


def _become(command: Command, group: int) -> None:
    try:
        os.setpgid(0, group)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.chdir(command.workdir)
        os.execve("/bin/sh", ["sh", "-c", command.script], command.env)
    except (OSError, ValueError) as error:
        print(f"cannot start the shell: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(126)
