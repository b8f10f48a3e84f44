"""The Ray actor on each node. It starts the node's worker and passes messages to it."""

from multiprocessing.connection import Connection

from auditor.cluster.lines import ServerProcess
from auditor.cluster.release import own_release


class Relay:
    def __init__(self) -> None:
        self._worker = ServerProcess("auditor.cluster.worker", {})
        self._lines: dict[str, Connection] = {}

    def release(self) -> str:
        return own_release()

    def exchange(self, line: str, message: bytes) -> bytes:
        if line not in self._lines:
            self._lines[line] = self._worker.dial()
        self._lines[line].send_bytes(message)
        return self._lines[line].recv_bytes()

    def hang_up(self, line: str) -> None:
        if connection := self._lines.pop(line, None):
            connection.close()
