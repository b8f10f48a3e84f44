"""The machine contract over a way to start `sh`, which is all that a subclass supplies."""

import math
import os
import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from weakref import WeakSet

from auditor.errors import MachineError, ProbeError
from auditor.machines.contract import Command, Completed, Counters, Machine
from auditor.machines.portable.activity import ProcessProbe
from auditor.machines.portable.commands import RunningCommand, launcher
from auditor.machines.portable.reading import read_files
from auditor.machines.portable.shell import Shell, new_marker, words
from auditor.machines.portable.transport import PATIENCE, Transport, as_descriptor, drain, in_background
from auditor.machines.portable.writing import write_files
from auditor.machines.timeouts import end_foreground
from probes.files import Deviation, Placement
from probes.leftovers import Activity, Capture

PRINT_OWNER = 'while read -r key id rest; do case $key in [UG]id:) echo "$id";; esac; done </proc/self/status'

_FULL_BELOW = 1 << 20
_AFTER_KILL_PATIENCE = 30


class ShellMachine(Machine):
    scan: Callable[[], Mapping[str, Deviation]]
    """The file probe, which the snapshot chooses."""

    shell_type = Shell
    has_private_network = False
    """If so, there is no port where there is no process."""
    has_our_init = False
    """If so, PID 1 does nothing but reap orphans."""

    def __init__(self, name: str, control: Transport, changes_user: bool) -> None:
        self.name, self.shell = name, self.shell_type(control, name)
        self._processes = ProcessProbe(self.shell, self._connect if changes_user else None, self.has_our_init)
        self._transports = WeakSet([control])
        self._is_closed = self._was_full = False

    @abstractmethod
    def connect(self, user: str | None) -> Transport:
        """Start one more `sh`."""

    def connect_for(self, command: Command) -> Transport:
        return self.connect(command.user)

    def _connect(self, user: str | None) -> Transport:
        return self._own(self.connect(user))

    def _own(self, transport: Transport) -> Transport:
        self._transports.add(transport)
        if self._is_closed:
            transport.close()
            raise MachineError(f"The machine {self.name} has been closed.")
        return transport

    def run(self, command: Command) -> Completed:
        was_full = self._was_full and self._is_disk_full(command.workdir)
        transport = self._own(self.connect_for(command))
        try:
            running = RunningCommand(transport, command)
            timed_out = not self._wait(running, time.monotonic() + (command.timeout or math.inf))
            if timed_out:
                self._end(running)
            status = transport.exit_status() if running.status is None else running.status
        except BaseException:
            transport.close()
            raise
        in_background(lambda: drain(transport))
        self._processes.note_ours(running.helpers)
        # Asking about the disk also proves that it was not the machine's death that ended the command.
        self._was_full, output = self._is_disk_full(command.workdir), running.output()
        # A disk that an earlier task filled is no evidence by itself.
        filled = self._was_full and (not was_full or b"No space left on device" in output)
        counters = self.counters(transport)._replace(disk_is_full=filled)
        return Completed(status, timed_out or transport.timed_out, output, counters)

    def _wait(self, running: RunningCommand, deadline: float) -> bool:
        if not running.wait(deadline):
            return False
        # A command that kills every other process takes our helpers with it, and goes on.
        while running.has_lost_transport and self._is_alive(running.shell):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
        return True

    def _is_alive(self, pid: int | None) -> bool:
        return any(row.pid == pid and row.state != "Z" for row in self._processes.table())

    def _end(self, running: RunningCommand) -> None:
        deadline = time.monotonic() + _AFTER_KILL_PATIENCE
        while running.shell is None and time.monotonic() < deadline:  # the timeout was shorter than the start
            if running.wait(time.monotonic() + 0.01):
                return
        if running.shell is not None:
            probe = self._processes
            with suppress(ProbeError):  # it shows below
                probe.kill(end_foreground(running.shell, probe.table, partial(probe.signal, "STOP")))
        if not running.wait(time.monotonic() + _AFTER_KILL_PATIENCE):
            raise MachineError(f"The machine {self.name} could not end a command that had timed out.")

    def counters(self, ended: Transport) -> Counters:
        """The machine's counters at the end of the command on that transport."""
        return Counters()

    def _is_disk_full(self, folder: str) -> bool:
        with suppress(ProbeError, ValueError):
            script = f"stat -f -c '%S %a %b %d %c' {words(['/', folder])} 2>/dev/null"
            for row in self.shell.use_tools("measure its disk", script).splitlines():
                block, free, blocks, free_inodes, inodes = map(int, row.split())
                if (blocks and free * block < _FULL_BELOW) or (inodes and not free_inodes):
                    return True
        return False

    def open_shell(self, command: Command, terminal: bool) -> int:
        transport, marker = self._connect(command.user), new_marker()
        transport.send(os.fsencode(f"{{ echo {marker}; {launcher(command)}; }} 2>&1\n"))
        # Input sent any sooner would be read ahead by the shell that is about to be replaced.
        received = b""
        while marker.encode() not in received and (data := transport.receive(PATIENCE)):
            received += data
        return as_descriptor(transport, terminal, received.partition(f"{marker}\n".encode())[2])

    def activity(self) -> Activity:
        return self._processes.activity(skips_idle_network=self.has_private_network)

    def capture(self) -> Capture:
        return Capture(self.scan(), self.activity())

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        return read_files(self.shell, paths)

    def write(self, placements: Sequence[Placement]) -> None:
        try:
            write_files(self.shell, placements)
        except ProbeError as error:
            if self._is_disk_full(os.path.dirname(placements[-1].path)):  # not every printf says why
                raise ProbeError(f"{error}: No space left on device") from error
            raise

    def kill(self, pids: Collection[int]) -> None:
        self._processes.kill(set(pids))

    def close(self) -> None:
        self._is_closed = True
        for transport in self._transports.copy():
            transport.close()


def parse_owner(output: bytes) -> tuple[int, int]:
    ids = output.split()[-2:]
    if len(ids) != 2 or not all(map(bytes.isdigit, ids)):
        raise MachineError("The machine has no /proc/self/status. The probes need Linux and /proc.")
    return int(ids[0]), int(ids[1])
