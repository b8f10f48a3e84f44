"""A long-lived `sh` that answers our questions, so that a probe costs no new connection."""

import os
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from shlex import quote
from typing import TypeVar

from auditor.errors import MachineError, ProbeError
from auditor.machines.portable.transport import PATIENCE, Transport

UNREADABLE = ("No such file", "No such process", "Permission denied", "Not a directory", "not permitted")
"""Complaints about one path, which may have gone since it was named."""

# The system's own tools come first, since a task may put others of the same name on PATH.
_SETTINGS = 'export LC_ALL=C TZ=UTC0 PATH="/usr/bin:/bin:$PATH"; unset QUOTING_STYLE; umask 022'
_MOST_ARGUMENTS = 200

Item = TypeVar("Item")


def new_marker() -> str:
    """A random word that is sent only on a shell's input, so that no task's output or file can hold it."""
    return os.urandom(12).hex()


SHELL_REPLACED = new_marker()
"""A line from a machine that starts another shell when a task has killed ours."""


def words(items: Iterable[object]) -> str:
    return " ".join(quote(str(item)) for item in items)


def batches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    for start in range(0, len(items), _MOST_ARGUMENTS):
        yield items[start : start + _MOST_ARGUMENTS]


class Shell:
    def __init__(self, transport: Transport, machine: str) -> None:
        self.transport, self._machine = transport, machine
        self._lock = threading.Lock()

    def ask(self, script: str) -> bytes:
        """Run a script of builtins, which work even where nothing can be forked and /bin is gone."""
        marker = new_marker()
        # Through `command`, an error such as a refused fork does not end the shell.
        request = f"command eval {quote(script)} </dev/null 2>/dev/null; echo {marker}\n"
        with self._lock:
            while True:
                answer, answered, _ = self._exchange(request, marker).partition(f"{marker}\n".encode())
                if answered:
                    return answer

    def _exchange(self, request: str, marker: str) -> bytes:
        """A shell that is being killed can take a request with it. Then the answer lacks the marker."""
        replaced = f"{SHELL_REPLACED}\n".encode()
        self.transport.send(os.fsencode(request))
        answer = bytearray()
        while True:
            new = max(len(answer) - len(replaced), 0)
            answer += self._receive()
            if (found := answer.rfind(replaced, new)) >= 0:
                del answer[: found + len(replaced)]
                marker = new_marker()
                self.transport.send(f"echo {marker}\n".encode())
            elif answer.find(f"{marker}\n".encode(), new) >= 0:
                return bytes(answer)

    def _receive(self) -> bytes:
        try:
            data = self.transport.receive(PATIENCE)
        except TimeoutError:
            self.transport.close()
            raise MachineError(f"The machine {self._machine} stopped answering.") from None
        if not data:
            said = self.transport.complaint()
            raise MachineError(f"The machine {self._machine} died: its shell is gone. {said}".strip())
        return data

    def use_tools(self, purpose: str, script: str, tolerated: Collection[str] = ()) -> bytes:
        """Raises ProbeError on any complaint that is not tolerated: half an answer would mislead."""
        marker = new_marker()
        answer = self.ask(
            f"{{ said=$(exec 2>&1 >&3; {_SETTINGS}\n{script}\n); }} 3>&1; printf '{marker}%s %s' $? \"$said\""
        )
        output, answered, ending = answer.rpartition(marker.encode())
        status, _, said = ending.decode(errors="replace").partition(" ")
        # A complaint may quote a name with line breaks, so it runs up to the next tool's name.
        complaints = filter(None, re.split(r"\n(?=[\w/]+: )", said))
        serious = [
            complaint for complaint in complaints if not any(harmless in complaint for harmless in tolerated)
        ]
        if not answered:
            serious = ["it cannot start a process"]
        elif int(status) > 125:
            serious.append(f"a tool ended with status {status}")
        if serious:
            raise ProbeError(f"The machine {self._machine} could not {purpose}: {serious[0][:300]}")
        return output
