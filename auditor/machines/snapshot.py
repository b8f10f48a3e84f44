"""A machine spec made ready: image pinned, files copied, `setup` run. Machines start from it."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from auditor.errors import MachineError, SetupError
from auditor.machines.contract import Command, Machine
from auditor.machines.inventory import packages_in
from auditor.machines.uploads import upload
from auditor.model.suite import MachineSpec
from auditor.suites.environment import fill
from reports.document import Limit, MachineFacts


class Site(NamedTuple):
    """What a machine must know of the run that it serves."""

    run: str
    private_paths: tuple[str, ...] = ()
    """Host paths that no task may see."""
    trace: bool = False
    """Whether to see what tasks look at, where the machine allows it."""
    lists_packages: bool = False


class Snapshot(ABC):
    """Constructors raise MachineError, with the cause and the ways out, where this kind cannot be had."""

    kind: str
    pinned_to: str
    workdir: str
    host: str | None = None
    owner: tuple[int, int] = (0, 0)
    """The uid and gid that commands run as."""
    can_trace = False
    """True only if the site asks for tracing, and a trial has shown that it works."""
    why_untraced = "this kind of machine cannot be traced"
    """The reason, as a clause for a message. Empty if it can trace."""
    packages: list[str] | None = None
    """What the image and `setup` installed. None unless the site asks, and they could be listed."""

    def __init__(self, spec: MachineSpec) -> None:
        self.spec = spec
        self.env = fill(spec.env)
        self.limits: dict[str, Limit] = {}
        self.blind_spots: list[str] = []
        self.notes: list[str] = []

    @abstractmethod
    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> Machine:
        """A new machine with pristine mounts, or with those of `replacing`, which it closes."""

    def start_beside(self, labels: Mapping[str, str], other: Machine) -> Machine:
        """A new machine that shares the mounts of one that goes on running. It cannot be probed."""
        return self.start(labels)

    @abstractmethod
    def close(self) -> None:
        """Remove all that was made, machines included. Safe to call twice, and from another thread."""

    def keep_notes_in(self, run_folder: Path) -> None:  # noqa: B027 - most kinds have nothing to keep
        """Keep in the run folder what was learnt from machines, and load what was kept there before."""

    def files_read(self) -> Collection[str] | None:
        """Where attempts keep no trace: the files that traced commands ran or read, if all were traced."""
        return None

    def drift(self) -> list[str]:
        """What has changed underneath the machines since this snapshot was made."""
        return []

    def facts(self) -> MachineFacts:
        return MachineFacts(
            kind=self.kind,
            pinned_to=self.pinned_to,
            image=None if self.kind == "local" else self.spec.image,
            host=self.host,
            network=self.spec.network,
            allowed_hosts=list(self.spec.allowed_hosts),
            limits=self.limits,
            mounts=[mount.target for mount in self.spec.mounts],
            env_names=sorted(self.spec.env),
            has_reset=self.spec.reset is not None,
        )

    def prepare(self, machine: Machine) -> None:
        """Copy the suite's files and run its `setup`."""
        if self.spec.files:
            upload(machine, self.spec.files, self.workdir, self.owner)
        if not self.spec.setup:
            return
        done = machine.run(Command(self.spec.setup, self.env, self.workdir, self.spec.setup_timeout))
        if done.timed_out or done.exit_status:
            ending = "timed out" if done.timed_out else f"exited with {done.exit_status}"
            hint = ""
            if self.spec.network == "none":
                hint = " The machine has no network unless you set `network`."
            raise SetupError(
                f"The machine's `setup` {ending}, so no task ran. Mend it and run again.{hint} "
                f"Its output ends:\n{done.output[-2000:].decode(errors='replace')}"
            )

    def list_packages(self, machine: Machine, site: Site) -> None:
        """On a machine that has been prepared."""
        if site.lists_packages:
            self.packages = packages_in(machine, self.env, self.workdir, bool(self.spec.setup))

    def note_lost_processes(self, machine: Machine) -> None:
        native = {process.pid for process in machine.native_activity.processes}
        if self.spec.setup and any(process.pid not in native for process in machine.activity().processes):
            self.notes.append(
                "The machine's `setup` left processes running. A snapshot keeps only files, "
                "so start a service in each task's own `setup`."
            )


class Gate:
    """Lets one thread close a snapshot while others make machines, so that none is made after the close."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._changed, self._calls, self._is_closed = threading.Condition(), 0, False

    @contextmanager
    def passing(self) -> Iterator[None]:
        with self._changed:
            if self._is_closed:
                raise MachineError(f"The {self._kind} machines have been closed.")
            self._calls += 1
        try:
            yield
        finally:
            with self._changed:
                self._calls -= 1
                self._changed.notify_all()

    def close(self) -> None:
        """Refuse new calls, and wait until every call that has already passed has ended."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._calls)
