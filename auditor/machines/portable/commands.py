"""Run one command through a shell of its own, and collect its output."""

import os
import re
import time
from shlex import quote

from auditor.machines.contract import OUTPUT_LIMIT, Command, clip
from auditor.machines.portable.shell import new_marker, words
from auditor.machines.portable.transport import Transport

# A shell cannot assign other names, and bash keeps these for itself.
_ASSIGNABLE = re.compile(r"(?!(E?UID|PPID|SHELLOPTS|BASHOPTS)$)[A-Za-z_]\w*", re.ASCII)
_GROUP_SIGNALS = "HUP INT QUIT TERM"


def launcher(command: Command) -> str:
    """Shell text that replaces its shell with the command."""
    plain = [f"{name}={value}" for name, value in command.env.items() if _ASSIGNABLE.fullmatch(name)]
    odd = [f"{name}={value}" for name, value in command.env.items() if not _ASSIGNABLE.fullmatch(name)]
    program = [*(["/usr/bin/env", "--", *odd] if odd else []), "/bin/sh", "-c", command.script]
    steps = [f"cd {quote(command.workdir)} || exit 126", "unset OLDPWD"]
    if plain:
        steps.append(f"export {words(plain)}")
    steps.append(f"exec {words(program)}")
    text = "; ".join(steps)
    return "echo 'cannot start the shell: embedded null byte'; exit 126" if "\0" in text else text


class RunningCommand:
    """The command writes to a pipe that `cat` empties for as long as any daemon holds it.

    So the connection stays open and no daemon dies of SIGPIPE, while a marker tells us at once that the
    command's shell has ended.
    """

    def __init__(self, transport: Transport, command: Command) -> None:
        self.status: int | None = None
        self.shell: int | None = None
        self.helpers: list[str] = []
        """/proc/PID/stat of each process that serves the command."""
        self.has_lost_transport = False
        self._transport = transport
        self._head = self._tail = self._pending = b""
        self._total = 0
        marker = new_marker()
        self._marker = marker.encode()
        self._message = re.compile(self._marker + rb" (\w+) (.*)\n")

        def announce(role: str) -> str:
            return f'read -r audit_stat </proc/self/stat; echo "{marker} {role} $audit_stat"'

        # The helpers ignore a command's `kill 0` from before it starts, and outlast it in a kill for memory.
        # It holds its own pipe open for reading, so that it can still print after it has killed them.
        # Its pid bypasses that pipe, since it may kill `cat` before `cat` has passed anything on.
        script = (
            f"{{ {announce('helper')}; trap '' {_GROUP_SIGNALS}; "
            f"{{ {announce('helper')}; "
            f"(trap - {_GROUP_SIGNALS}; echo 900 >/proc/self/oom_score_adj; "
            "command exec 9</proc/self/fd/1; "
            f"{announce('shell')} >&8; exec 2>&1 8>&-; {launcher(command)}); "
            f'echo "{marker} status $?"; }} </dev/null 2>/dev/null | '
            f"{{ {announce('helper')}; PATH=/usr/bin:/bin:$PATH; exec cat; }}; "
            "exit; } 2>&1 8>&1\n"
        )
        transport.send(os.fsencode(script))

    def wait(self, deadline: float) -> bool:
        """Wait for the command to end. Return False if the deadline came first."""
        while self.status is None and not self.has_lost_transport:
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                return False
            try:
                data = self._transport.receive(min(remaining, 3600))
            except TimeoutError:
                continue
            self.has_lost_transport = not data
            self._take(data)
        return True

    def output(self) -> bytes:
        self._keep(self._pending)
        self._pending = b""
        return clip(self._head, self._tail, self._total)

    def _take(self, data: bytes) -> None:
        self._pending += data
        while match := self._message.search(self._pending):
            self._keep(self._pending[: match.start()])
            self._pending = self._pending[match.end() :]
            role, value = match[1], os.fsdecode(match[2])
            if role == b"status":
                self.status, self._pending = int(value), b""
            elif role == b"shell" and value:
                self.shell = int(value.partition(" ")[0])
            elif value:
                self.helpers.append(value)
        held_back = 1024  # room for a message that has only partly arrived
        self._keep(self._pending[:-held_back])
        self._pending = self._pending[-held_back:]

    def _keep(self, data: bytes) -> None:
        room = OUTPUT_LIMIT // 2 - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-OUTPUT_LIMIT // 2 :]
        self._total += len(data)
