"""A shell in a container, over one of the engine's attached connections."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import docker

from auditor.errors import MachineError
from auditor.machines.portable.transport import Transport

_HEADER = 8
_STATUS_PATIENCE = 10


class Stream(Transport):
    """Without a terminal, the engine sends frames that each begin with their length."""

    def __init__(self, attached: Any, is_framed: bool, inspect: Callable[[], Mapping[str, Any]]) -> None:
        """`inspect` gives what the engine says of the shell."""
        super().__init__(getattr(attached, "_sock", attached))  # docker-py wraps all but TLS sockets
        self._attached, self._is_framed, self._inspect = attached, is_framed, inspect
        self._header, self._owed = b"", 0

    def receive(self, timeout: float) -> bytes:
        while data := super().receive(timeout):
            if payload := self._unframe(data) if self._is_framed else data:
                return payload
        return b""

    def _unframe(self, data: bytes) -> bytes:
        parts, position = [], 0
        while position < len(data):
            part = data[position : position + (self._owed or _HEADER - len(self._header))]
            position += len(part)
            if self._owed:
                parts.append(part)
                self._owed -= len(part)
            elif len(header := self._header + part) == _HEADER:
                self._header, self._owed = b"", int.from_bytes(header[4:])
            else:
                self._header = header
        return b"".join(parts)

    def pid(self) -> int:
        """The shell's pid on the engine's host."""
        return self._await(lambda details: details.get("Pid") or None)

    def exit_status(self) -> int:
        status = self._await(lambda details: None if details.get("Running") else details.get("ExitCode"))
        # The command never reported its status, so a 0 is the shell's and must not count as a success.
        return status or 126

    def _await(self, find: Callable[[Mapping[str, Any]], int | None]) -> int:
        deadline = time.monotonic() + _STATUS_PATIENCE
        while (found := find(self._inspect())) is None:
            if time.monotonic() > deadline:
                raise MachineError("The connection to the Docker engine ended during a command.")
            time.sleep(0.02)
        return found

    def complaint(self) -> str:
        return "Its container was stopped, or the Docker engine has gone."

    def close(self) -> None:
        super().close()
        with suppress(AttributeError, OSError, ValueError):
            self._attached._response.close()


def attach(client: docker.APIClient, container: str) -> Stream:
    """Attach to the container's first process. Call it before the container starts."""
    return Stream(client.attach_socket(container, {"stdin": 1, "stdout": 1, "stream": 1}), True, dict)
