"""A process that serves private lines, each in a thread of its own, for as long as its starter lives."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

PACKAGES_FOLDER = Path(__file__).parents[2]

_START = "import sys; sys.path.append(sys.argv[2]); from {} import main; main(int(sys.argv[1]))"


class ServerProcess:
    def __init__(self, module: str, env: Mapping[str, str], stderr: int | None = None) -> None:
        """The module's `main` is to call `serve`."""
        self._socket, theirs = socket.socketpair()
        self._lock = threading.Lock()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START.format(module), str(theirs.fileno()), PACKAGES_FOLDER],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                env={**os.environ, **env},
                cwd="/",
                start_new_session=True,
            )

    def dial(self) -> Connection:
        """If the process has ended, that shows when the line is used."""
        ours, theirs = Pipe()
        with theirs, self._lock, suppress(OSError):
            socket.send_fds(self._socket, [b"."], [theirs.fileno()])
        return ours

    def close(self) -> None:
        with self._lock:
            self._socket.close()


def serve(descriptor: int, attend: Callable[[Connection], None]) -> list[threading.Thread]:
    """Returns once the server is closed, with the threads that are still on a line."""

    def attend_until_hung_up(line: Connection) -> None:
        with line, suppress(EOFError, ConnectionError):
            attend(line)

    threads: list[threading.Thread] = []
    os.set_inheritable(descriptor, False)
    with socket.socket(fileno=descriptor) as server:
        while received := socket.recv_fds(server, 1, 1)[1]:
            os.set_inheritable(received[0], False)
            thread = threading.Thread(
                target=attend_until_hung_up, args=[Connection(received[0])], daemon=True
            )
            thread.start()
            threads = [it for it in (*threads, thread) if it.is_alive()]
    return threads
