"""Run one of the suite's commands on this host."""

import os
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from auditor.errors import MachineError
from auditor.machines.host.output import BoundedOutput
from auditor.machines.portable.transport import Transport

_ERROR_BYTES = 1000
_PIPE_BYTES = 64 << 10
_SECONDS_FOR_ERRORS = 1
_SECONDS_BETWEEN_LOOKS = 0.05
_PASS_ON_OR_DISCARD = "command -p cat || command -p cat >/dev/null"


class _Errors:
    """A command's stderr, which takes no room on disk however much it writes.

    A process of its own passes it on, and discards it once we are gone. Otherwise a broken pipe would end a
    `create` half way if we are killed, or a server that a `reset` has started.
    """

    def __init__(self) -> None:
        """Give `sink` to the command, and then close it."""
        self._output = BoundedOutput()
        try:
            relay = subprocess.Popen(
                ["/bin/sh", "-c", _PASS_ON_OR_DISCARD],
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=self._output.sink,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        finally:
            os.close(self._output.sink)
        assert relay.stdin is not None
        self.sink = relay.stdin
        self._waiter = threading.Thread(target=relay.wait, daemon=True)
        self._waiter.start()

    def last(self) -> str:
        self._waiter.join(_SECONDS_FOR_ERRORS)  # Something that the command started may still hold the pipe.
        return self._output.so_far()[-_ERROR_BYTES:].decode(errors="replace").strip()


class HostCommand:
    """In its own session, so that Ctrl-C cannot cut a clean-up short."""

    def __init__(
        self,
        script: str,
        folder: str,
        env: Mapping[str, str],
        source: int = subprocess.DEVNULL,
        sink: int = subprocess.DEVNULL,
    ) -> None:
        self._lock = threading.Lock()
        try:
            self._errors = _Errors()
            with self._errors.sink as errors:
                self.process = subprocess.Popen(
                    ["/bin/sh", "-c", script],
                    cwd=folder,
                    env={**os.environ, **env},
                    stdin=source,
                    stdout=sink,
                    stderr=errors,
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            raise MachineError(f"The suite's commands cannot run in {folder}: {error}.") from error

    def end(self, patience: float) -> int:
        """Returns its exit status, which is negative if it had to be killed."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        with self._lock:
            if self.process.poll() is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.process.pid, signal.SIGKILL)
            return self.process.wait()

    def read_to_end(self, patience: float, most_bytes: int) -> bytes:
        """What it prints, if its sink is a pipe. It is killed once that is over `most_bytes`."""
        assert self.process.stdout is not None
        deadline, printed = time.monotonic() + patience, bytearray()
        with self.process.stdout as pipe:
            poll = select.poll()
            poll.register(pipe, select.POLLIN)
            while len(printed) <= most_bytes and time.monotonic() < deadline:
                has_ended = self.process.poll() is not None
                if poll.poll(0 if has_ended else _SECONDS_BETWEEN_LOOKS * 1000):
                    if not (data := os.read(pipe.fileno(), _PIPE_BYTES)):
                        break
                    printed += data
                elif has_ended:  # Something that it started still holds the pipe.
                    break
            self.end(max(deadline - time.monotonic(), 0) if len(printed) <= most_bytes else 0)
        return bytes(printed)

    def said(self) -> str:
        """The end of what it wrote to stderr. Ask once it has ended."""
        return self._errors.last()


class ExecTransport(Transport):
    def __init__(self, script: str, folder: str, env: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        with theirs:
            self._command = HostCommand(script, folder, env, theirs.fileno(), theirs.fileno())

    def complaint(self) -> str:
        status = self._command.end(1)
        advice = "" if status else "It must start `sh` and pass its input on, as `docker exec -i` does. "
        return f"Its `exec` command exited with {status}. {advice}{self._command.said()}".strip()

    def close(self) -> None:
        super().close()
        self._command.end(0)
