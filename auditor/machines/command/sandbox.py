"""One sandbox, from `create` to `destroy`. The journal names it for the whole of that time."""

import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import Any

from auditor.errors import MachineError
from auditor.machines import journal
from auditor.machines.command.host import HostCommand
from auditor.machines.owners import Orphan
from auditor.machines.portable.transport import PATIENCE
from auditor.model.suite import SandboxCommands

_CREATE_GRACE = 30
"""Seconds that an abort waits for a `create` to print the id that `destroy` needs."""
_CREATING, _CREATED = ".creating", ".created"


class Sandbox:
    def __init__(self, commands: SandboxCommands, env: Mapping[str, str]) -> None:
        """Starts `create`, whose output gets to the journal even if we are killed meanwhile."""
        self.name, self.began = "", time.monotonic()
        self.env = env
        self._facts = commands.model_dump(include={"destroy", "folder"}) | {"env": env}
        self._entry = journal.note("command", **self._facts)
        self._lock, self._is_destroyed = threading.Lock(), False
        creating, created = (quote(str(self._entry.with_suffix(suffix))) for suffix in (_CREATING, _CREATED))
        script = (
            f"if /bin/sh -c {quote(commands.create)} >{creating}; then mv {creating} {created}; "
            f"else status=$?; rm {creating}; exit $status; fi"
        )
        try:
            self._create = HostCommand(script, commands.folder, env)
        except MachineError:
            self.forget()
            raise

    def wait(self, timeout: float) -> None:
        status = self._create.end(timeout)
        self.name = _printed_id(self._entry)
        if not self.name:
            ending = f"exited with {status}" if status else "printed no id"
            ending = f"was stopped after {timeout:g} s" if status < 0 else ending
            said = self._create.said()
            raise MachineError(f"The sandbox's `create` command {ending}. Try it by hand. {said}".strip())
        self.env = {**self.env, "AUDIT_MACHINE": self.name}

    def forget(self) -> None:
        _forget(self._entry)

    def destroy(self) -> None:
        with self._lock:
            if self._is_destroyed:
                return
            self._create.end(_CREATE_GRACE)
            if failure := _destroy(self._entry, self._facts):
                logging.getLogger(__name__).warning(
                    "The sandbox %s is still there; `audit clean` will try again. %s", self.name, failure
                )
            self._is_destroyed = True


def _printed_id(entry: Path) -> str:
    with suppress(FileNotFoundError):
        printed = os.fsdecode(entry.with_suffix(_CREATED).read_bytes()).replace("\0", "")
        return printed.strip().rpartition("\n")[2].strip()
    return ""


def _forget(entry: Path) -> None:
    for path in (entry.with_suffix(_CREATING), entry.with_suffix(_CREATED), entry):
        path.unlink(missing_ok=True)


def _destroy(entry: Path, facts: Mapping[str, Any]) -> str | None:
    """Run `destroy`. If that fails, return what went wrong, and keep the entry for `audit clean`."""
    if name := _printed_id(entry):
        try:
            command = HostCommand(facts["destroy"], facts["folder"], facts["env"] | {"AUDIT_MACHINE": name})
        except MachineError as error:
            return f"{error} To give up on it, delete {entry}."
        if status := command.end(PATIENCE):
            return f"`destroy` exited with {status}. {command.said()} To give up on it, delete {entry}."
    _forget(entry)
    return None


def remove_orphans(run: str | None = None) -> Iterator[Orphan]:
    deadline = time.monotonic() + _CREATE_GRACE
    for entry, facts in journal.of_ended_audits("command"):
        if run not in (None, facts["env"]["AUDIT_RUN"]):
            continue
        while (is_creating := entry.with_suffix(_CREATING).exists()) and time.monotonic() < deadline:
            time.sleep(0.1)
        if is_creating:
            yield Orphan(
                f"a sandbox of the run {facts['env']['AUDIT_RUN']}",
                f"Its `create` command has not ended. Clean again later, or to give up on it delete {entry}.",
            )
        elif name := _printed_id(entry):
            yield Orphan(f"sandbox {name}", _destroy(entry, facts))
        else:
            _forget(entry)
