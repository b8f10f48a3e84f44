"""PID 1 of a local machine: runs commands, reaps orphans, drains daemons' output and answers probes.

No signal sent from inside the machine can end it, and when it ends, so does every other process there.
"""

import fcntl
import os
import select
import shutil
import signal
import socket
import struct
import termios
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import recvfds, sendfds
from typing import NamedTuple, NoReturn

from auditor.machines.contract import OUTPUT_LIMIT, Command, Completed, Counters, clip
from auditor.machines.local import placing, syscalls
from auditor.machines.local.disk import Gauge
from auditor.machines.local.tracing import InitTracer
from auditor.machines.timeouts import end_foreground
from probes.files import Deviation, Placement
from probes.following import FileFollower
from probes.kernel_files import read_kernel_files
from probes.kinds import KERNEL_FILES
from probes.layers import LayerScanner
from probes.leftovers import Activity
from probes.ports import capture_ports, has_closing_ports
from probes.processes import Stat, Zombie, capture_processes, parse_stat

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_KILL_PATIENCE, _GAUGE_INTERVAL = 10, 0.1


def raise_loopback() -> None:
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def describe(error: Exception) -> str:
    """One line. The kinds that we expect explain themselves; any other is a fault, and needs its name."""
    is_expected = isinstance(error, (OSError, OverflowError, RuntimeError, ValueError))
    return str(error) if is_expected else f"{type(error).__name__}: {error}"


class _Output:
    def __init__(self) -> None:
        self.head = self.tail = b""
        self.total = 0

    def add(self, data: bytes) -> None:
        room = OUTPUT_LIMIT // 2 - len(self.head)
        self.head += data[:room]
        self.tail = (self.tail + data[room:])[-OUTPUT_LIMIT // 2 :]
        self.total += len(data)


class _Job(NamedTuple):
    """A command that is running."""

    command: Command
    shell: int
    reader: int
    output: _Output
    gauge: Gauge
    deadline: float

    def must_end(self) -> bool:
        return time.monotonic() >= self.deadline or self.gauge.endangers_host()


class Init:
    def __init__(self, connection: Connection, scanner: LayerScanner, has_own_disk: bool) -> None:
        self._has_own_disk = has_own_disk
        self._files = FileFollower(scanner)
        self._connection = connection
        """The connection whose request is being answered."""
        self._connections = {connection.fileno(): connection}
        self._jobs: dict[Connection, _Job] = {}
        self._outputs: dict[int, _Output] = {}
        self._exits: dict[int, int | None] = {}
        self._zombies: dict[str, Zombie] = {}
        """By name, the latest orphan that was reaped."""
        self._killed: Collection[int] = ()
        self._our_port = ""
        self._tracer = InitTracer()
        self._cpu_seconds, self._peak_memory = 0.0, 0
        self._child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._poll = select.poll()
        self._poll.register(self._child_ended, select.POLLIN)
        self._poll.register(connection.fileno(), select.POLLIN)

    def serve(self) -> NoReturn:
        while True:
            deadline = min((job.deadline for job in self._jobs.values()), default=None)
            patience = None if deadline is None else min(deadline - time.monotonic(), _GAUGE_INTERVAL)
            for connection in self._wait(patience):
                if connection in self._jobs:
                    os._exit(0)  # nothing is sent during a command, so the auditor has gone
                self._connection = connection
                method, arguments = connection.recv()
                self._reply(connection, partial(getattr(self, method), *arguments))
            for connection, job in list(self._jobs.items()):
                if self._exits[job.shell] is not None or job.must_end():
                    del self._jobs[connection]
                    self._reply(connection, partial(self._finish, job))

    def _reply(self, connection: Connection, work: Callable[[], object]) -> None:
        try:
            reply = True, work()
        except Exception as error:
            reply = False, describe(error)
        if connection not in self._jobs:
            connection.send(reply)

    def admit(self) -> None:
        """One more connection, whose commands overlap those of the others."""
        (descriptor,) = self._receive_descriptors(1)
        os.set_inheritable(descriptor, False)
        self._connections[descriptor] = Connection(descriptor)
        self._poll.register(descriptor, select.POLLIN)

    def lend_mount(self, target: str) -> None:
        self._send_descriptor(syscalls.copy_mount(target))

    def take_mount(self, target: str) -> None:
        (descriptor,) = self._receive_descriptors(1)
        syscalls.attach_mount(descriptor, target)
        os.close(descriptor)

    def run(self, command: Command, cgroup_count: int) -> None:
        """The reply follows when the command has ended."""
        cgroups = self._receive_descriptors(cgroup_count)
        reader, writer = os.pipe()
        os.fchmod(writer, 0o666)  # so that a command that changes user can still open /dev/stdout
        self._peak_memory, gauge = 0, Gauge(self._has_own_disk)
        shell = self._spawn(command, os.open("/dev/null", os.O_RDONLY), writer, cgroups)
        self._exits[shell] = None
        output = self._outputs[reader] = _Output()
        self._poll.register(reader, select.POLLIN)
        deadline = time.monotonic() + (command.timeout or float("inf"))
        self._jobs[self._connection] = _Job(command, shell, reader, output, gauge, deadline)

    def _finish(self, job: _Job) -> Completed:
        timed_out = self._exits[job.shell] is None and time.monotonic() >= job.deadline
        while (status := self._exits[job.shell]) is None:
            self.kill(end_foreground(job.shell, _process_table, _stop))
        del self._exits[job.shell]
        if self._outputs.get(job.reader) is job.output and select.select([job.reader], [], [], 0)[0]:
            self._drain(job.reader)
        text = clip(job.output.head, job.output.tail, job.output.total)
        counters = Counters(
            self._cpu_seconds, None, self._peak_memory, disk_is_full=job.gauge.shows_full_disk(text)
        )
        has_left_processes = bool(_pids())
        trace, disturbance = self._tracer.take() if job.command.trace else (None, None)
        self._files.touched.add_trace(None if has_left_processes else trace)
        return Completed(status, timed_out, text, counters, trace=trace, disturbance=disturbance)

    def disk_size(self) -> int:
        return shutil.disk_usage("/").total

    def open_shell(self, command: Command, terminal: bool, cgroup_count: int) -> None:
        cgroups = self._receive_descriptors(cgroup_count)
        self._files.touched.lose_track()
        theirs, ours = os.openpty() if terminal else (end.detach() for end in socket.socketpair())
        self._spawn(command, os.dup(ours), ours, cgroups)
        self._send_descriptor(theirs)

    def listen(self, port: int) -> None:
        """Hand the auditor a socket on this machine's loopback."""
        self._our_port = f"tcp:{port}"
        self._send_descriptor(socket.create_server(("127.0.0.1", port)).detach())

    def activity(self) -> Activity:
        self._reap()
        processes = self._tracer.with_callers_busy(lambda: capture_processes(_pids()))
        with open("/proc/net/sockstat") as sockstat:
            worth_reading = processes or has_closing_ports(sockstat.read())
        ports = capture_ports() if worth_reading else []
        ports = [port for port in ports if port.name != self._our_port]
        unreaped = [
            Zombie(row.name, row.pid) for row in _process_table() if row.state == "Z" and row.parent != 1
        ]
        return Activity(
            processes, ports, [*self._zombies.values(), *unreaped], read_kernel_files(KERNEL_FILES)
        )

    def capture(self) -> tuple[dict[str, Deviation], list[str], Activity]:
        """Only what is new since the last call: the deviations that changed, and those that are gone."""
        changed, gone = self._files.changes(is_idle=not _pids())
        return changed, gone, self.activity()

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        return placing.read(paths)

    def write(self, placements: Sequence[Placement]) -> None:
        self._files.touched.add_placed([placement.path for placement in placements])
        placing.write(placements)

    def kill(self, pids: Collection[int]) -> None:
        self._killed = pids
        _stop(pids)  # or a parent could replace a child that died first
        _signal(pids, signal.SIGKILL)
        self._reap()
        deadline = time.monotonic() + _KILL_PATIENCE
        while any(row.pid in pids and (row.state != "Z" or row.parent == 1) for row in _process_table()):
            if time.monotonic() > deadline:
                raise RuntimeError("a process outlived SIGKILL")
            self._wait(0.005)

    def _send_descriptor(self, descriptor: int) -> None:
        with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
            sendfds(channel, [descriptor])
        os.close(descriptor)

    def _receive_descriptors(self, count: int) -> list[int]:
        if not count:
            return []
        with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
            return recvfds(channel, count)

    def _spawn(self, command: Command, source: int, sink: int, cgroups: Sequence[int]) -> int:
        """`cgroups` are the open files through which the command joins them. Closes all that it is given."""
        pid = self._tracer.fork(command.pretence) if command.trace else os.fork()
        if pid == 0:
            try:
                os.setsid()
                for target, descriptor in enumerate((source, sink, sink)):
                    os.dup2(descriptor, target)
                if os.isatty(0):
                    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
                for members in cgroups:
                    os.write(members, b"0")
                    os.close(members)
                # If the host runs out of memory, the kernel should take a task and not the auditor.
                os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"900")
                for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                    signal.signal(ignored_by_python, signal.SIG_DFL)
                os.chdir(command.workdir)
                os.execve("/bin/sh", ["sh", "-c", command.script], command.env)
            except (OSError, ValueError) as error:
                os.write(2, f"cannot start the shell: {error}\n".encode(errors="replace"))
            finally:
                os._exit(126)
        for descriptor in (source, sink, *cgroups):
            os.close(descriptor)
        return pid

    def _wait(self, seconds: float | None) -> list[Connection]:
        """Attend to children for up to this long. Returns the connections that have something to say."""
        ready = {
            descriptor
            for descriptor, _ in self._poll.poll(None if seconds is None else max(seconds, 0) * 1000)
        }
        for reader in ready & self._outputs.keys():
            self._drain(reader)
        if self._child_ended in ready:
            os.read(self._child_ended, 4096)
            self._reap()
        return [self._connections[descriptor] for descriptor in ready & self._connections.keys()]

    def _drain(self, reader: int) -> None:
        # A pipe stays open for as long as any daemon holds it: closing it would kill the daemon.
        if data := os.read(reader, 1 << 16):
            self._outputs[reader].add(data)
        else:
            self._poll.unregister(reader)
            del self._outputs[reader]
            os.close(reader)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if ended.si_pid not in self._exits and ended.si_pid not in self._killed:
                    self._zombies |= {row.name: Zombie(row.name, row.pid) for row in _stats([ended.si_pid])}
                pid, status, usage = os.wait4(ended.si_pid, 0)
                self._cpu_seconds += usage.ru_utime + usage.ru_stime
                self._peak_memory = max(self._peak_memory, usage.ru_maxrss << 10)
                if pid in self._exits:
                    code = os.waitstatus_to_exitcode(status)
                    self._exits[pid] = code if code >= 0 else 128 - code


def _pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def _process_table() -> list[Stat]:
    return _stats(_pids())


def _stats(pids: Collection[int]) -> list[Stat]:
    table = []
    for pid in pids:
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            table.append(parse_stat(os.fsdecode(file.read())))
    return table


def _signal(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _stop(pids: Collection[int]) -> None:
    _signal(pids, signal.SIGSTOP)
