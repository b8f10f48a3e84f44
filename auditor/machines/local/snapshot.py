"""The local machine's snapshot: plans the mounts, owns the helper process, and starts machines from it."""

import itertools
import os
import pwd
import tempfile
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import cache
from multiprocessing.connection import Pipe
from pathlib import Path

from auditor.errors import MachineError, ProbeError
from auditor.machines import cgroups, inventory, proxy
from auditor.machines.contract import Command, Machine
from auditor.machines.limits import MOST_PROCESSES, read_back
from auditor.machines.local import disk, host, network, tools
from auditor.machines.local.helper_client import HelperClient
from auditor.machines.local.machine import LocalMachine
from auditor.machines.local.plan import (
    EMPTY_FOLDERS,
    HOME,
    HOSTS,
    KERNEL_FOLDERS,
    Mask,
    MountPlan,
    Planner,
    host_mounts,
)
from auditor.machines.local.usage import MachineCgroup
from auditor.machines.snapshot import Site, Snapshot
from auditor.machines.tracing import UntracedProcesses, try_tracing
from auditor.model.suite import DEFAULT_WORKDIR, MachineSpec
from probes.packages import installed_versions, is_record
from reports.document import MachineFacts


def scratch_parent() -> Path:
    """One private folder for all of a user's audits, so that each can hide the others."""
    folder = Path(os.environ.get("AUDIT_SCRATCH") or "/var/tmp", f"eval-auditor-{os.geteuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.is_symlink() or folder.stat().st_uid != os.geteuid():
            raise PermissionError(0, "it belongs to someone else")
    except OSError as error:
        raise MachineError(
            f"Machines' files cannot go in {folder}: {error.strerror}. Set AUDIT_SCRATCH to another folder."
        ) from error
    return folder.resolve()


def _homes() -> set[str]:
    homes = {os.path.expanduser("~")}
    with suppress(KeyError):
        homes.add(pwd.getpwuid(os.geteuid()).pw_dir)
    return {os.path.realpath(home) for home in homes if os.path.isdir(home)} - {"/"}


def _mask_for_ordinary_user(planner: Planner, search_path: str) -> None:
    # To write in a folder, the overlay first copies its parents, and without root it cannot copy root's.
    # A mask supplies them, so that the user's own tools under /opt or /usr/local stay writable.
    for folder in map(os.path.realpath, tools.path_folders(search_path)):
        if os.access(folder, os.W_OK) and not planner.lacks(folder):
            planner.mask(Mask(folder, "folder"))
    # A directory service, such as LDAP, cannot be asked from a machine.
    with suppress(KeyError, OSError):
        user, listed = pwd.getpwuid(os.geteuid()), Path("/etc/passwd").read_text(errors="replace")
        if f"\n{user.pw_name}:" not in f"\n{listed}":
            line = f"{user.pw_name}:x:{user.pw_uid}:{user.pw_gid}::{HOME}:/bin/sh"
            planner.mask(Mask("/etc/passwd", "text", f"{listed.rstrip()}\n{line}\n"))


def make_plan(spec: MachineSpec, workdir: str, search_path: str, site: Site, scratch: str) -> MountPlan:
    empty = {
        os.path.realpath(path): mode
        for path, mode in (EMPTY_FOLDERS | {workdir: 0o755} | EMPTY_FOLDERS).items()
    }
    empty.pop("/", None)
    targets = {os.path.realpath(mount.target): mount.source for mount in spec.mounts}
    shared = {*empty, *_homes(), *targets}
    private = {os.path.realpath(path) for path in (*site.private_paths, os.path.dirname(scratch))}
    planner = Planner(host_mounts(), shared | private, os.geteuid() == 0)
    finder = tools.ToolFinder(planner.lacks, shared | {"/", "/dev/shm"})
    for folder in tools.path_folders(search_path):
        finder.add_folder_of_tools(folder)
    if rustup := tools.pointers(os.path.expanduser("~")).get("RUSTUP_HOME"):
        finder.add(rustup)
    for path in sorted(finder.needed):
        if not path.startswith(tuple(f"{folder}/" for folder in KERNEL_FOLDERS)):
            planner.show(path)
    if os.geteuid():
        _mask_for_ordinary_user(planner, search_path)
    for path, mode in (empty | dict.fromkeys(KERNEL_FOLDERS, 0o755)).items():
        planner.mask(Mask(path, "empty", mode=mode))
    planner.mask(Mask("/etc/hosts", "text", HOSTS))
    planner.mask(Mask("/etc/resolv.conf", "text", network.RESOLV_CONF if spec.network == "open" else ""))
    for target, source in targets.items():
        planner.mount(target, source)
    return planner.finish(scratch)


@cache
def _packages_of_host(fingerprint: str, search_path: str) -> list[str]:
    """A dataset has a snapshot for each task. The fingerprint only tells when to list them anew."""
    return inventory.packages_on_host(inventory.records_on_host({"PATH": search_path}))


class LocalSnapshot(Snapshot):
    kind = "local"

    def __init__(self, spec: MachineSpec, site: Site) -> None:
        super().__init__(spec)
        self.workdir = spec.workdir or DEFAULT_WORKDIR
        path = os.pathsep.join(tools.path_folders())
        self.env = {"PATH": path, "HOME": HOME} | tools.pointers(os.path.expanduser("~")) | self.env
        if spec.network == "allow":
            self.env = proxy.env(spec.allowed_hosts) | self.env
        self.owner = os.geteuid(), os.getegid()
        self._numbers = itertools.count()
        self._disk = disk.choose(spec.limits.disk, spec.limits.memory is not None)
        self._inventory = host.inventory()
        self.host, self.pinned_to = host.describe(), host.fingerprint(self._inventory)
        scratch = tempfile.mkdtemp(prefix=f"{os.getpid()}-{site.run}-", dir=scratch_parent())
        try:
            self._plan = make_plan(spec, self.workdir, self.env["PATH"], site, scratch)
            self._helper = HelperClient(f"eval-auditor-{os.path.basename(scratch)}")
        except BaseException:
            os.rmdir(scratch)
            raise
        try:
            self._note_blind_spots(self._plan.gaps + self._helper.carry_out(self._plan))
            self._build(site)
            try_tracing(self, site)
        except BaseException:
            self.close()
            raise

    def _build(self, site: Site) -> None:
        with closing(self._start(None, {}, None)) as builder:  # limits are for tasks, not for `setup`
            trial = builder.run(Command("true", self.env, self.workdir, 60))
            if trial.exit_status:
                raise MachineError(
                    f"The local machine cannot run /bin/sh: {trial.output.decode(errors='replace')}"
                    "Is the workdir or a mount a system folder? Choose another, or use --machine docker."
                )
            if self.spec.files or self.spec.setup:
                self.prepare(builder)
                self.note_lost_processes(builder)
            self.list_packages(builder, site)
            if self.spec.files or self.spec.setup:
                self._helper.ask("freeze", builder.name)
        if self.spec.limits.asked():
            self._read_back_limits()

    def list_packages(self, machine: Machine, site: Site) -> None:
        """The host has environments that no task uses. Its probe shows all that `setup` added, anywhere."""
        if not site.lists_packages:
            return
        with suppress(ProbeError):
            if changed := set(filter(is_record, machine.capture().files if self.spec.setup else ())):
                records = changed | inventory.records_on_host({"PATH": self.env["PATH"]})
                self.packages = installed_versions(machine.read(records))
            else:
                self.packages = _packages_of_host(self.pinned_to, self.env["PATH"])

    def _read_back_limits(self) -> None:
        with closing(self.start({})) as machine:
            in_force = cgroups.limits_in_force(machine.cgroup.whole.read)
            if self._disk:
                in_force["disk"] = machine.disk_size()
        self.limits = read_back(self.spec.limits.asked(), in_force, self._helper.delegation.why_not_enforced)
        if "disk" in self.limits and not self._disk:
            self.limits["disk"].detail = "beside a memory limit, it needs root, loop devices and mkfs.ext4"

    def _note_blind_spots(self, gaps: list[str]) -> None:
        if gaps:
            self.blind_spots.append(f"These host paths could not be shown to tasks: {', '.join(gaps)}.")
        if not self._plan.is_root:
            folders = ", ".join(host.unwritable_system_folders()) or "the system's folders"
            self.blind_spots.append(
                f"Without root, a task cannot write root's files in {folders}, "
                "as on the host, and there is no second user. A leak that needs either cannot happen here."
            )

    def _remove(self, name: str) -> None:
        with suppress(MachineError):
            self._helper.ask("remove", name)

    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> LocalMachine:
        try:
            return self._start(replacing.name if replacing else None, self.spec.limits.asked(), self._disk)
        finally:
            if replacing:
                replacing.close()

    def start_beside(self, labels: Mapping[str, str], other: Machine) -> LocalMachine:
        assert isinstance(other, LocalMachine)
        machine = self.start(labels)
        try:
            for layer in self._plan.layers:
                if layer.outlives_machine:
                    machine.share_mount(layer.target, other)
        except BaseException:
            machine.close()
            raise
        return machine

    def _start(
        self, replacing: str | None, limits: Mapping[str, float], own_disk: disk.Disk | None
    ) -> LocalMachine:
        name = f"local-{os.urandom(3).hex()}{next(self._numbers)}"
        cgroup = self._helper.delegation.cgroup.child(name)
        cgroup.limit({"processes": MOST_PROCESSES, **limits})
        ours, theirs = Pipe()
        machine = LocalMachine(name, ours, MachineCgroup(cgroup))
        machine.on_close.callback(self._remove, name)
        machine.untraced = UntracedProcesses(machine) if self.can_trace else None
        try:
            with theirs:
                self._helper.ask("start", name, replacing, cgroup.paths, own_disk, descriptor=theirs.fileno())
            init_pid = self._helper.answer(ours)
            if self.spec.network == "open":
                machine.network.callback(network.Uplink(init_pid).close)
            elif self.spec.network == "allow":
                machine.proxy = proxy.Proxy(machine.listen(proxy.PORT), self.spec.allowed_hosts)
                machine.on_close.callback(machine.proxy.close)
        except BaseException:
            machine.close()
            raise
        return machine

    def facts(self) -> MachineFacts:
        """A mount lies where the links in its target lead, and probes name its files by that path."""
        facts = super().facts()
        return facts.model_copy(update={"mounts": list(map(os.path.realpath, facts.mounts))})

    def drift(self) -> list[str]:
        changed = sorted({path for path, _ in self._inventory.items() ^ host.inventory().items()})
        if not changed:
            return []
        more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
        return [f"The host's tools or packages changed during the run: {', '.join(changed[:3])}{more}."]

    def close(self) -> None:
        self._helper.close()
