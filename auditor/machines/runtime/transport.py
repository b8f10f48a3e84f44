"""A shell in a Runtime sandbox.

It is a spawned process, because the SDK's `exec` keeps only 64 KiB of text and takes no later input.
"""

import socket
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from withruntime._sync_client import Sandbox as Sandbox  # the public one is only a subclass

from auditor.errors import MachineError
from auditor.machines.portable.shell import Shell
from auditor.machines.portable.transport import Transport, in_background
from auditor.machines.runtime.service import FAILURES, asking_service, reason

_EXIT_PATIENCE = 1

_PAGE = 256 << 10
_SPOOL = "/proc/self/fd/9"
# A file without a name, which no task or probe sees. Tasks are least likely to fill /dev.
_OPEN_SPOOL = (
    "for spool in /dev/.audit /dev/shm/.audit /tmp/.audit; do "
    "true >$spool && exec 9>$spool && rm $spool && break; done"
)


def _program(user: str | None) -> list[str]:
    """Runtime knows only its own user and root, so root changes to any other."""
    if user in (None, "root", "0", "0:0"):
        return ["/bin/sh"]
    names = [f"#{name}" if name.isdigit() else name for name in str(user).split(":")]
    options = [word for pair in zip(("-u", "-g"), names, strict=False) for word in pair]
    return ["sudo", "-n", "-E", "-H", *options, "--", "/bin/sh"]


class ProcessTransport(Transport):
    def __init__(self, sandbox: Sandbox, user: str | None, may_lose_output: bool) -> None:
        """Runtime drops output that is not read fast enough. A command's may go, a probe's answer may not."""
        with asking_service(f"start a shell in {sandbox.id}"):
            self._process = sandbox.spawn(_program(user), user="root", stdin="pipe", output_encoding="base64")
        ours, self._feed = socket.socketpair()
        super().__init__(ours)
        self._may_lose_output = may_lose_output
        self._exit: dict[str, Any] = {}
        self._failure, self._errors, self._ended = "", b"", threading.Event()
        in_background(self._follow)

    def _follow(self) -> None:
        with self._feed:
            try:
                for event in self._process.output_bytes():
                    if event["type"] == "stdout":
                        self._feed.sendall(event["data"])
                    elif event["type"] == "stderr":
                        self._errors = (self._errors + event["data"])[-1000:]
                    elif event["type"] == "exit":
                        self._exit, self.timed_out = event, bool(event.get("timedOut"))
                    elif event["type"] == "truncated" and not self._may_lose_output:
                        self._failure = "Runtime dropped part of a probe's answer."
                        break
            except FAILURES as error:
                self._failure = self._failure or f"Runtime said: {reason(error)}"
            self._ended.set()

    def send(self, data: bytes) -> None:
        try:
            self._process.write(data)
        except FAILURES as error:
            self._failure = self._failure or f"Runtime said: {reason(error)}"
            with suppress(OSError):
                self._feed.shutdown(socket.SHUT_WR)

    def end_input(self) -> None:
        with suppress(*FAILURES):
            self._process.write(b"", eof=True)

    def exit_status(self) -> int:
        if not self._exit:
            return super().exit_status()
        if self._errors:
            raise MachineError(f"A command could not start. {self.complaint()}")
        code: int | None = self._exit.get("exitCode")
        if code is None:  # it was killed
            return 137
        if code < 0:  # Runtime gives a signal as its number, negated
            return 128 - code
        # The command never reported its status, so a 0 is the shell's and must not count as a success.
        return code or 126

    def oom_kills(self) -> int:
        """Call it once the command has ended. The shell then ends too, unless a daemon holds its output."""
        if self._ended.wait(_EXIT_PATIENCE):
            report = self._exit.get("outOfMemory")
        else:
            with asking_service("say how a command ended"):
                report = self._process.refresh().get("outOfMemory")
        return max(report.get("processesKilled") or 0, 1) if report else 0

    def complaint(self) -> str:
        killed = "It was killed for memory." if self._exit.get("outOfMemory") else ""
        return self._failure or killed or self._errors.decode(errors="replace").strip()


class PagingShell(Shell):
    """Runtime keeps only the end of output that is not read in time, so a long answer is read in pages."""

    _has_spool = False

    def use_tools(self, purpose: str, script: str, tolerated: Collection[str] = ()) -> bytes:
        if not self._has_spool:
            self.ask(_OPEN_SPOOL)
            self._has_spool = True
        spooled = f"(:\n{script}\n) >{_SPOOL}; status=$?; head -c {_PAGE} {_SPOOL}; exit $status"
        pages = [super().use_tools(purpose, spooled, tolerated)]
        while len(pages[-1]) == _PAGE:
            page = f"tail -c +{len(pages) * _PAGE + 1} {_SPOOL} 2>/dev/null | head -c {_PAGE}"
            pages.append(super().use_tools(purpose, page))
        if len(pages) > 1:
            self.ask(f"true >{_SPOOL}")  # it is held in the tasks' memory
        return b"".join(pages)
