"""One lane's use of the host: the commands that it started, and a folder for their lists and results."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import IO

import psutil

from auditor.errors import MachineError, ProbeError
from auditor.machines.contract import OUTPUT_LIMIT, Command, Completed, Machine, clip
from auditor.machines.host.notes import HostNotes
from auditor.machines.host.outside import LaneStart
from probes.files import Placement
from probes.leftovers import Activity, Capture

_START_HELPER = (
    "import sys; sys.path += sys.argv[2:]; "
    "from auditor.machines.host.helper import main; main(int(sys.argv[1]))"
)
_SECONDS_TO_END = 5


class HostMachine(Machine):
    """It shows no files and no processes, and writes only in its own folder."""

    def __init__(self, notes: HostNotes | None = None, start: LaneStart | None = None) -> None:
        """Without `notes`, a trace is only returned. `start` is given where the lane has already begun."""
        self.name, self._notes = f"host-{os.urandom(3).hex()}", notes
        self.start = start or (notes.lane_start() if notes else LaneStart([], []))
        self._logs: list[Path] = []
        self._folder = os.path.realpath(tempfile.mkdtemp(prefix="audit-"))
        self.invocation_folder = f"{self._folder}/invocation"
        self._helpers: list[tuple[Connection, subprocess.Popen[bytes]]] = []
        self._is_closed = False

    def run(self, command: Command) -> Completed:
        command = command._replace(env=os.environ | dict(command.env))
        with tempfile.TemporaryFile() as output:
            connection = self._start_helper(output)
            began = self._now_on_disk()
            log = None
            if self._notes and command.trace:
                log = self._notes.open_log(self.start, began, self._folder)
                self._logs.append(log)
            try:
                connection.send((command, log and str(log)))
                if not connection.poll(command.timeout):
                    _let_go(connection)
                    return Completed(137, True, _clipped(output))
                status, trace, disturbance = connection.recv()
            except (EOFError, OSError) as error:
                said = _clipped(output)[-300:].decode(errors="replace").strip().rpartition("\n")[2]
                raise MachineError(f"The helper that ran the command on the host died. {said}") from error
            used = (
                self._notes.used_by(trace, self.start, began, self._folder) if self._notes and trace else ()
            )
            return Completed(
                status, False, _clipped(output), trace=trace, disturbance=disturbance, outside=used
            )

    def _now_on_disk(self) -> int:
        """Files are stamped by a coarser clock than ours."""
        os.utime(self._folder)
        return os.stat(self._folder).st_mtime_ns

    def _start_helper(self, output: IO[bytes]) -> Connection:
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
        files = (it for it in Path(folder).rglob("*") if it.is_file() and os.access(it, os.R_OK))
        return {str(it.relative_to(folder)): it.read_bytes() for it in files}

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
                raise ProbeError(f"{path} cannot be written: {error.strerror}.") from error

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
        shutil.rmtree(self._folder, ignore_errors=True)


def _let_go(connection: Connection) -> None:
    """Returns once the helper has ended the command's processes. A shutdown also wakes a waiting thread."""
    with suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as channel:
        channel.shutdown(socket.SHUT_WR)
        channel.settimeout(_SECONDS_TO_END)
        while channel.recv(1 << 16):
            pass


def _clipped(output: IO[bytes]) -> bytes:
    size, half = os.fstat(output.fileno()).st_size, OUTPUT_LIMIT // 2
    head, tail = (os.pread(output.fileno(), half, start) for start in (0, max(size - half, half)))
    return clip(head, tail, size)
