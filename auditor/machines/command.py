"""The command machine: any sandbox of the user's, through their `create`, `exec` and `destroy` commands."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from shlex import quote

from auditor.errors import MachineError, ProbeError
from auditor.machines import owners
from auditor.machines.contract import Machine
from auditor.machines.limits import read_back
from auditor.machines.local.snapshot import scratch_parent
from auditor.machines.portable import listing
from auditor.machines.portable.channel import PATIENCE, Channel
from auditor.machines.portable.machine import PRINT_OWNER, ShellMachine, parse_owner
from auditor.machines.portable.reading import read_contents
from auditor.machines.snapshot import Site, Snapshot
from auditor.suites.model import MachineSpec, SandboxCommands
from probes.files import Entry, digest_of

_CREATE_GRACE = 30
"""Seconds that an abort waits for a `create` to print the id that `destroy` needs."""


class _HostCommand:
    """One of the user's three commands, in its own session so that Ctrl-C cannot cut a clean-up short."""

    def __init__(self, script: str, folder: str, env: Mapping[str, str], stdin: int, stdout: int) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - `end` closes it
        self._said = ""
        self._lock = threading.Lock()
        try:
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", script],
                cwd=folder,
                env={**os.environ, **env},
                stdin=stdin,
                stdout=stdout,
                stderr=self._errors,
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            raise MachineError(f"The sandbox's commands cannot run in {folder}: {error.strerror}.") from error

    def end(self, patience: float) -> str:
        """Returns the end of what it wrote to stderr."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        with self._lock:
            if self.process.poll() is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.process.pid, signal.SIGKILL)
                self.process.wait()
            if not self._errors.closed:
                with self._errors as errors:
                    errors.seek(max(errors.seek(0, os.SEEK_END) - 1000, 0))
                    self._said = errors.read().decode(errors="replace").strip()
        return self._said


class _ExecChannel(Channel):
    def __init__(self, commands: SandboxCommands, env: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        with theirs:
            self._command = _HostCommand(
                commands.exec, commands.folder, env, theirs.fileno(), theirs.fileno()
            )

    def complaint(self) -> str:
        said = self._command.end(1)
        return f"Its `exec` command exited with {self._command.process.returncode}. {said}".strip()

    def close(self) -> None:
        super().close()
        self._command.end(0)


def _journal() -> Path:
    folder = scratch_parent() / "sandboxes"
    folder.mkdir(exist_ok=True)
    return folder


def _destroy(entry: Path) -> str | None:
    """Returns what went wrong, and then keeps the entry for `audit clean`."""
    noted = json.loads(entry.read_text())
    try:
        command = _HostCommand(noted["destroy"], noted["folder"], noted["env"], *[subprocess.DEVNULL] * 2)
    except MachineError as error:
        return str(error)
    said = command.end(PATIENCE)
    if command.process.returncode:
        return f"`destroy` exited with {command.process.returncode}. {said} To give up on it, delete {entry}."
    entry.unlink(missing_ok=True)
    return None


def remove_orphans() -> Iterator[tuple[str, str | None]]:
    """Each sandbox of an audit that has ended, with the reason if it could not be destroyed."""
    for entry in sorted(_journal().glob("*.json")):
        with suppress(FileNotFoundError, ValueError):  # a live audit is writing or removing it
            noted = json.loads(entry.read_text())
            if owners.has_ended(noted["owner"]):
                yield f"sandbox {noted['env']['AUDIT_MACHINE']}", _destroy(entry)


class CommandMachine(ShellMachine):
    def __init__(self, snapshot: "CommandSnapshot", env: Mapping[str, str]) -> None:
        self._snapshot, self._env = snapshot, env
        super().__init__(env["AUDIT_MACHINE"], self.connect(None), changes_user=False)

    def connect(self, user: str | None) -> Channel:
        if user is not None and not self._snapshot.is_own_user(user):
            raise MachineError(
                f"A command must run as {user}, but a command machine has only the user that `exec` gives. "
                "Use --machine docker."
            )
        return _ExecChannel(self._snapshot.commands, self._env)

    def close(self) -> None:
        super().close()
        self._snapshot.release(self)


class CommandSnapshot(Snapshot):
    """There is nothing to freeze, so `copy` and `setup` run on each new sandbox."""

    kind = "command"

    def __init__(self, spec: MachineSpec, site: Site) -> None:
        super().__init__(spec)
        if spec.sandbox is None:
            raise MachineError("--machine command needs `create`, `exec` and `destroy` under [machine].")
        if spec.mounts or spec.network == "allow":
            raise MachineError(
                f"A command machine cannot be given {'`mounts`' if spec.mounts else 'an allow-list'} by us. "
                "Arrange that in its `create` command and remove the key, or use --machine docker."
            )
        self.commands, self._site = spec.sandbox, site
        self.pinned_to = (
            "commands:" + digest_of(self.commands.model_dump_json(exclude={"folder"}).encode())[:32]
        )
        self.limits = read_back(spec.limits, {}, "a sandbox has the limits that its `create` command sets")
        self._entries: dict[str, Path] = {}
        self._machines: dict[str, CommandMachine] = {}
        self._under_way: set[object] = set()
        self._changed, self._is_closed = threading.Condition(), False
        self._untouched: dict[str, str] = {}
        try:
            self._survey(self._create({}))
        except BaseException:
            self.close()
            raise

    def _survey(self, machine: CommandMachine) -> None:
        with closing(machine):
            self.owner = parse_owner(machine.shell.ask(PRINT_OWNER))
            start, user, self.host = os.fsdecode(
                machine.shell.ask('pwd; echo "$(id -un)"; echo "$(uname -srm)"')
            ).splitlines()[-3:]
            self._user_names = {user, str(self.owner[0])}
            self.workdir = self.spec.workdir or start
            self._furnish(machine)
        self.blind_spots += [
            "The sandboxes are the user's own: their image is not pinned, their network is what `create` "
            "gives them, and a kill for memory cannot be told from a failure.",
            "Each sandbox is compared with its own first listing, so what it inherits from an earlier one "
            "shows only in results.",
            listing.BLIND_SPOT,
        ]
        if self.owner[0]:
            self.blind_spots.append(f"Commands ran as {user}. What that user cannot read was not probed.")
        if self.spec.image or self.spec.dockerfile:
            self.blind_spots.append("The suite's image was not used: tasks ran in what `create` made.")

    def is_own_user(self, user: str) -> bool:
        return user in self._user_names

    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> CommandMachine:
        if replacing:
            replacing.close()
        machine = self._create(labels)
        try:
            self._furnish(machine)
        except BaseException:
            machine.close()
            raise
        return machine

    def _furnish(self, machine: CommandMachine) -> None:
        try:
            clock = machine.shell.use_tools("make the workdir", f"date +%s; mkdir -p {quote(self.workdir)}")
            self.prepare(machine)
            own_since = int(clock.split()[-1]) - 2
            baseline = listing.Baseline(machine.shell, self._read_untouched, own_since)
            machine.scan = listing.ListingScanner(machine.shell, baseline).scan
            machine.native_activity = machine.activity()
        except ProbeError as error:
            raise MachineError(
                f"{error}\nA sandbox needs `sh`, /proc, and coreutils with find, or busybox."
            ) from error

    def _read_untouched(self, entries: Mapping[str, Entry]) -> dict[str, str]:
        if unread := {path: entry for path, entry in entries.items() if path not in self._untouched}:
            with closing(self._create({})) as machine:
                self._untouched |= dict.fromkeys(unread, "") | read_contents(machine.shell, unread)
        return {path: self._untouched[path] for path in entries}

    def _create(self, labels: Mapping[str, str]) -> CommandMachine:
        env = {f"AUDIT_{name.upper()}": value for name, value in {"run": self._site.run, **labels}.items()}
        with tempfile.TemporaryFile() as printed:
            with self._changed:
                if self._is_closed:
                    raise MachineError("The command machines have been closed.")
                command = _HostCommand(
                    self.commands.create, self.commands.folder, env, subprocess.DEVNULL, printed.fileno()
                )
                self._under_way.add(command)
            try:
                with suppress(subprocess.TimeoutExpired):
                    command.process.wait(self.spec.build_timeout or PATIENCE)
                said = command.end(0)
            finally:  # even on Ctrl-C, what it made must be known in order to be destroyed
                command.end(_CREATE_GRACE)
                printed.seek(0)
                name = os.fsdecode(printed.read()).replace("\0", "").strip().rpartition("\n")[2].strip()
                env["AUDIT_MACHINE"] = name
                with self._changed:
                    is_taken = name in self._entries
                    if name and not is_taken and not command.process.returncode:
                        self._note(name, env)
                    self._under_way.discard(command)
                    self._changed.notify_all()
        if command.process.returncode or not name:
            ending = (
                f"exited with {command.process.returncode}" if command.process.returncode else "printed no id"
            )
            raise MachineError(f"The sandbox's `create` command {ending}. Try it by hand. {said}".strip())
        if is_taken:
            raise MachineError(
                f"The sandbox's `create` command printed {name}, which is still in use. "
                "It must make a separate sandbox each time."
            )
        with self._changed:
            if self._is_closed:
                raise MachineError("The command machines have been closed.")
            machine = self._machines[name] = CommandMachine(self, env)
        return machine

    def _note(self, name: str, env: Mapping[str, str]) -> None:
        entry = self._entries[name] = _journal() / f"{os.urandom(8).hex()}.json"
        noted = self.commands.model_dump(include={"destroy", "folder"})
        entry.write_text(json.dumps(noted | {"owner": owners.this_audit(), "env": env}))

    def release(self, machine: CommandMachine) -> None:
        with self._changed:
            if self._machines.get(machine.name) is not machine:
                return
            del self._machines[machine.name]
        self._destroy(machine.name)

    def _destroy(self, name: str) -> None:
        with self._changed:
            if (entry := self._entries.pop(name, None)) is None:
                return
            self._under_way.add(entry)
        try:
            if _destroy(entry):
                self.notes.append(f"The sandbox {name} could not be destroyed. Run `audit clean`.")
        finally:
            with self._changed:
                self._under_way.discard(entry)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            machines, under_way = list(self._machines.values()), list(self._under_way)
        for machine in machines:
            machine.close()
        for work in under_way:
            if isinstance(work, _HostCommand):
                work.end(_CREATE_GRACE)
        with self._changed:
            self._changed.wait_for(lambda: not self._under_way)
        for name in list(self._entries):
            self._destroy(name)
