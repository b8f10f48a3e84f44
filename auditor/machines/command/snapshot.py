"""The command machine's snapshot, and its machines."""

import os
import threading
from collections.abc import Mapping
from contextlib import closing
from shlex import quote

from auditor.errors import MachineError, ProbeError
from auditor.machines.command.host import ExecTransport
from auditor.machines.command.sandbox import Sandbox
from auditor.machines.contract import Machine
from auditor.machines.limits import read_back
from auditor.machines.portable.first_listing import BLIND_SPOTS, FirstListings
from auditor.machines.portable.listing import NEEDS
from auditor.machines.portable.machine import PRINT_OWNER, ShellMachine, parse_owner
from auditor.machines.portable.transport import PATIENCE, Transport
from auditor.machines.snapshot import Site, Snapshot
from auditor.model.suite import MachineSpec
from probes.files import digest_of


class CommandMachine(ShellMachine):
    def __init__(self, snapshot: "CommandSnapshot", sandbox: Sandbox) -> None:
        self._snapshot, self._sandbox, self.began = snapshot, sandbox, sandbox.began
        super().__init__(sandbox.name, self.connect(None), changes_user=False)

    def connect(self, user: str | None) -> Transport:
        if user is not None and not self._snapshot.is_own_user(user):
            raise MachineError(
                f"A command must run as {user}, but a command machine has only the user that `exec` gives. "
                "Use --machine docker."
            )
        commands = self._snapshot.commands
        return ExecTransport(commands.exec, commands.folder, self._sandbox.env)

    def close(self) -> None:
        super().close()
        self._snapshot.release(self._sandbox)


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
        self.limits = read_back(
            spec.limits.asked(), {}, "a sandbox has the limits that its `create` command sets"
        )
        self._sandboxes: dict[Sandbox, CommandMachine | None] = {}
        self._lock, self._is_closed = threading.Lock(), False
        self._listings = FirstListings(lambda: self._create({}))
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
            self.list_packages(machine, self._site)
        self.blind_spots += [
            "The sandboxes are the user's own: their image is not pinned, their network is what `create` "
            "gives them, and a kill for memory cannot be told from a failure.",
            *BLIND_SPOTS,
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
            machine.shell.use_tools("make the workdir", f"mkdir -p {quote(self.workdir)}")
            self.prepare(machine)
        except ProbeError as error:
            raise MachineError(f"{error}\n{NEEDS}") from error
        self._listings.watch(machine, machine.began)

    def _create(self, labels: Mapping[str, str]) -> CommandMachine:
        named = {"run": self._site.run, "task": "", "trial": "", **labels}
        with self._lock:
            self._check_open()
            sandbox = Sandbox(
                self.commands, {f"AUDIT_{name.upper()}": value for name, value in named.items()}
            )
            self._sandboxes[sandbox] = None
        try:
            sandbox.wait(self.spec.build_timeout or PATIENCE)
            with self._lock:
                self._check_open()
                if any(other and other.name == sandbox.name for other in self._sandboxes.values()):
                    sandbox.forget()
                    raise MachineError(
                        f"The sandbox's `create` command printed {sandbox.name}, which is still in use. "
                        "It must make a separate sandbox each time."
                    )
                machine = self._sandboxes[sandbox] = CommandMachine(self, sandbox)
        except BaseException:
            self.release(sandbox)
            raise
        return machine

    def _check_open(self) -> None:
        if self._is_closed:
            raise MachineError("The command machines have been closed.")

    def release(self, sandbox: Sandbox) -> None:
        with self._lock:
            if sandbox in self._sandboxes:
                self._sandboxes[sandbox] = None  # a pool may give its name out again before `destroy` returns
        sandbox.destroy()
        with self._lock:
            self._sandboxes.pop(sandbox, None)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            sandboxes = self._sandboxes.copy()
        for sandbox, machine in sandboxes.items():
            if machine:
                machine.close()
            sandbox.destroy()
