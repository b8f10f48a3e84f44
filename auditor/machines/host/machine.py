"""One lane's use of the host: the commands that it started, and a folder for their lists and results."""

import math
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import psutil

from auditor.errors import AuditError, MachineError
from auditor.machines.contract import Command, Completed, Machine
from auditor.machines.host.notes import HostNotes, Method
from auditor.machines.host.output import BoundedOutput
from auditor.machines.host.outside import LaneStart
from auditor.machines.temporary import TemporaryFolder, no_room
from probes.files import Placement
from probes.leftovers import Activity, Capture

_START_HELPER = (
    "import sys; sys.path += sys.argv[2:]; "
    "from auditor.machines.host.helper import main; main(int(sys.argv[1]))"
)
_SECONDS_TO_END = 5
_SECONDS_BETWEEN_SIZES = 0.2
_MOST_RESULT_BYTES = 1 << 30
_KILLED = 137


class HostMachine(Machine):
    """It shows no files and no processes, and writes only in its own folder."""

    def __init__(self, notes: HostNotes | None = None, start: LaneStart | None = None) -> None:
        """Without `notes`, a trace is only returned. `start` is given where the lane has already begun."""
        self.name, self._notes = f"host-{os.urandom(3).hex()}", notes
        self.start = start or (notes.lane_start() if notes else LaneStart([], []))
        self._logs: list[Path] = []
        self._temporary = TemporaryFolder()
        self._folder = str(self._temporary.path)
        self.invocation_folder = f"{self._folder}/invocation"
        self._helpers: list[tuple[Connection, subprocess.Popen[bytes]]] = []
        self._is_closed = False

    def run(self, command: Command) -> Completed:
        command = command._replace(env=os.environ | dict(command.env))
        method: Method = "none"
        if command.trace:
            method = self._notes.method if self._notes else "supervisor"
        began, log = self._now_on_disk(), None
        if self._notes and method != "none":
            log = self._notes.open_log(self.start, began, self._folder)
            self._logs.append(log)
        done = self._run_in_helper(command, method, log)
        if not (self._notes and command.trace):
            return done
        done = done._replace(outside=self._notes.used_by(done.trace, self.start, began, self._folder))
        if not done.disturbance:
            return done
        # Only a signal's disturbance is uncertain, and a debugger is safe from it. The look that the signal
        # ended was not seen, so the command is repeated whatever its result.
        self._notes.change_method("none" if done.disturbance.is_certain else "debugger")
        return done._replace(disturbance=done.disturbance._replace(is_certain=True))

    def _run_in_helper(self, command: Command, method: Method, log: Path | None) -> Completed:
        output = BoundedOutput()
        try:
            connection = self._start_helper(output.sink)
        finally:
            os.close(output.sink)
        status, trace, disturbance = _KILLED, None, None
        try:
            connection.send((command, method, log and str(log)))
            if has_ended := self._wait(connection, command.timeout):
                status, trace, disturbance = connection.recv()
            else:
                connection.send(None)  # Any message makes the helper end the command.
                with suppress(EOFError):
                    if connection.poll(_SECONDS_TO_END):
                        _, trace, disturbance = connection.recv()
                _let_go(connection)
        except (EOFError, OSError) as error:
            said = output.so_far()[-300:].decode(errors="replace").strip().rpartition("\n")[2]
            raise MachineError(f"The helper that ran the command on the host died. {said}") from error
        return Completed(status, not has_ended, output.so_far(), trace=trace, disturbance=disturbance)

    def _wait(self, connection: Connection, timeout: float | None) -> bool:
        """False if the time ran out. Raises AuditError if the command writes results without end."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # Results are read into memory and copied once, and the rest of the host needs room too.
        limit = min(_MOST_RESULT_BYTES, shutil.disk_usage(self._folder).free // 3)
        while True:
            has_ended = connection.poll(min(max(deadline - time.monotonic(), 0), _SECONDS_BETWEEN_SIZES))
            if has_ended and not shutil.disk_usage(self._folder).free:
                raise no_room("The disk that takes the harness's results is full.")
            if _size_of(self._folder) > limit:
                _let_go(connection)
                raise AuditError(
                    f"The harness wrote over {limit >> 20:,} MiB into $AUDIT_RESULTS, and was ended. Results "
                    f"may take {_MOST_RESULT_BYTES >> 30} GiB, and a third of the free room in "
                    f"{os.path.dirname(self._folder)}. Keep other files elsewhere, and run again."
                )
            if has_ended or time.monotonic() >= deadline:
                return has_ended

    def _now_on_disk(self) -> int:
        """Files are stamped by a coarser clock than ours."""
        try:
            os.utime(self._folder)
            return os.stat(self._folder).st_mtime_ns
        except FileNotFoundError:
            raise MachineError("The host's commands have been ended.") from None

    def _start_helper(self, output: int) -> Connection:
        if self._is_closed:
            raise MachineError("The host's commands have been ended.")
        ours, theirs = Pipe()
        with theirs:
            arguments = [
                str(theirs.fileno()),
                str(Path(__file__).parents[3]),
                str(Path(psutil.__file__).parents[1]),
            ]
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _START_HELPER, *arguments],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._helpers.append((ours, process))
        return ours

    def open_shell(self, command: Command, terminal: bool) -> int:
        raise MachineError("The harness runs on this host, so there is no machine to open a shell in.")

    def activity(self) -> Activity:
        return Activity()

    def capture(self) -> Capture:
        return Capture({})

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        return {}

    def read_folder(self, folder: str) -> dict[str, bytes]:
        files = (path for path in Path(folder).rglob("*") if path.is_file() and os.access(path, os.R_OK))
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}

    def write(self, placements: Sequence[Placement]) -> None:
        for placement in placements:
            path = Path(placement.path)
            assert path.is_relative_to(self._folder), path
            try:
                if placement.entry is None:
                    shutil.rmtree(path, ignore_errors=True)
                elif placement.entry.type == "folder":
                    path.mkdir(parents=True, exist_ok=True)
                else:
                    path.write_bytes(placement.data)
            except OSError as error:
                raise no_room(f"{path} cannot be written: {error.strerror}.") from error

    def kill(self, pids: Collection[int]) -> None:
        assert not pids

    def close(self) -> None:
        self._is_closed = True
        while self._helpers:
            connection, process = self._helpers.pop()
            _let_go(connection)
            with suppress(subprocess.TimeoutExpired):  # it stays for as long as a traced daemon does
                process.wait(0.2)
        if self._notes:
            self._notes.close_logs(self._logs)
        self._temporary.close()


def _let_go(connection: Connection) -> None:
    """Returns once the helper has ended the command's processes. A shutdown also wakes a waiting thread."""
    with suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as channel:
        channel.shutdown(socket.SHUT_WR)
        channel.settimeout(_SECONDS_TO_END)
        while channel.recv(1 << 16):
            pass


def _size_of(folder: str) -> int:
    """The bytes that reading its files would give."""
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += os.stat(os.path.join(parent, name)).st_size
    return size
