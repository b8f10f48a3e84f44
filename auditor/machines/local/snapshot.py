"""The local machine's snapshot: plans the mounts, owns the helper process, and starts machines from it."""

import itertools
import os
import pwd
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import sendfds
from pathlib import Path
from typing import Any

import psutil

from auditor.errors import MachineError
from auditor.machines import cgroups, proxy
from auditor.machines.contract import Command, Machine
from auditor.machines.limits import MOST_PROCESSES, read_back
from auditor.machines.local import disk, host, network, tools
from auditor.machines.local.machine import LocalMachine
from auditor.machines.local.plan import (
    EMPTY_FOLDERS,
    HOME,
    HOSTS,
    KERNEL_FOLDERS,
    Mask,
    Plan,
    Planner,
    host_mounts,
)
from auditor.machines.snapshot import Site, Snapshot
from auditor.suites.model import DEFAULT_WORKDIR, MachineSpec

# Isolated mode, so that nothing is imported from the working directory.
_START_HELPER = (
    "import sys; sys.path += sys.argv[2:]; "
    "from auditor.machines.local.helper import main; main(int(sys.argv[1]))"
)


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


def make_plan(spec: MachineSpec, workdir: str, search_path: str, site: Site, scratch: str) -> Plan:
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
    for path, mode in (empty | dict.fromkeys(KERNEL_FOLDERS, 0o755)).items():
        planner.mask(Mask(path, "empty", mode=mode))
    planner.mask(Mask("/etc/hosts", "text", HOSTS))
    planner.mask(Mask("/etc/resolv.conf", "text", network.RESOLV_CONF if spec.network == "open" else ""))
    for target, source in targets.items():
        planner.mount(target, source)
    return planner.finish(scratch)


class LocalSnapshot(Snapshot):
    kind = "local"

    def __init__(self, spec: MachineSpec, site: Site) -> None:
        super().__init__(spec)
        self.workdir = spec.workdir or DEFAULT_WORKDIR
        path = os.pathsep.join(tools.path_folders())
        self.env = {"PATH": path, "HOME": HOME} | tools.pointers(os.path.expanduser("~")) | self.env
        if spec.network == "allow":
            self.env = proxy.env(spec.allowed_hosts) | self.env
        self._numbers, self._lock = itertools.count(), threading.Lock()
        scratch = tempfile.mkdtemp(prefix=f"{os.getpid()}-{site.run}-", dir=scratch_parent())
        self._cgroup = cgroups.Cgroup.of_process().child(f"eval-auditor-{os.path.basename(scratch)}")
        self._disk = disk.choose(spec.limits.disk, spec.limits.memory is not None)
        self._start_helper()
        try:
            self._inventory = host.inventory()
            self.host, self.pinned_to = host.describe(), host.fingerprint(self._inventory)
            self._plan = make_plan(spec, self.workdir, self.env["PATH"], site, scratch)
            self._connection.send((self._plan, self._cgroup.paths))
            self._note_blind_spots(self._plan.gaps + self._answer())
            self._build()
        except BaseException:
            self.close()
            raise

    def _start_helper(self) -> None:
        self._connection, theirs = Pipe()
        imports = [
            str(Path(module).parents[depth]) for module, depth in ((__file__, 3), (psutil.__file__, 1))
        ]
        with theirs:
            self._helper = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _START_HELPER, str(theirs.fileno()), *imports],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.pathsep.join([os.defpath, *tools.path_folders()]), "LC_ALL": "C.UTF-8"},
                cwd="/",
                start_new_session=True,
            )

    def _build(self) -> None:
        with closing(self._start(None, {}, None)) as builder:  # limits are for tasks, not for `setup`
            trial = builder.run(Command("true", self.env, self.workdir, 60))
            if trial.exit_status:
                raise MachineError(
                    f"The local machine has no working /bin/sh: {trial.output.decode(errors='replace')}"
                    "Is the workdir or a mount a system folder? Choose another, or use --machine docker."
                )
            if self.spec.files or self.spec.setup:
                self.prepare(builder)
                self.note_lost_processes(builder)
                self._ask("freeze", builder.name)
        if self.spec.limits.asked():
            self._read_back_limits()

    def _read_back_limits(self) -> None:
        with closing(self.start({})) as machine:
            in_force = cgroups.limits_in_force(machine.cgroup.read)
            in_force |= {"disk": machine.disk_size()} if self._disk else {}
        self.limits = read_back(
            self.spec.limits, in_force, "the kernel lacks this setting, or this user may not make cgroups"
        )
        if "disk" in self.limits and not self._disk:
            self.limits["disk"].detail = "beside a memory limit, it needs root, loop devices and mkfs.ext4"

    def _note_blind_spots(self, gaps: list[str]) -> None:
        if gaps:
            self.blind_spots.append(f"These host paths could not be shown to tasks: {', '.join(gaps)}.")
        if not self._plan.is_root:
            self.blind_spots.append(
                f"Without root, most of {', '.join(host.unwritable_system_folders())} is unwritable, "
                "as on the host, and there is no second user. A leak that needs either cannot happen here."
            )

    def _answer(self, connection: Connection | None = None) -> Any:
        try:
            succeeded, answer = (connection or self._connection).recv()
        except (EOFError, OSError) as error:
            raise MachineError("The local machines' helper process died. Run `audit doctor`.") from error
        if not succeeded:
            raise MachineError(host.explain_refusal(str(answer)))
        return answer

    def _ask(self, method: str, *arguments: object, descriptor: int | None = None) -> None:
        with self._lock:
            with suppress(OSError):  # a dead helper shows in the answer
                self._connection.send((method, arguments))
                if descriptor is not None:
                    with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
                        sendfds(channel, [descriptor])
            self._answer()

    def _remove(self, name: str) -> None:
        with suppress(MachineError):
            self._ask("remove", name)

    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> LocalMachine:
        try:
            return self._start(replacing.name if replacing else None, self.spec.limits.asked(), self._disk)
        finally:
            if replacing:
                replacing.close()

    def _start(
        self, replacing: str | None, limits: Mapping[str, float], own_disk: disk.Disk | None
    ) -> LocalMachine:
        name = f"local-{os.urandom(3).hex()}{next(self._numbers)}"
        cgroup = self._cgroup.child(name)
        cgroup.limit({"processes": MOST_PROCESSES, **limits})
        ours, theirs = Pipe()
        machine = LocalMachine(name, ours, cgroup)
        machine.on_close.callback(self._remove, name)
        try:
            with theirs:
                self._ask("start", name, replacing, cgroup.doors, own_disk, descriptor=theirs.fileno())
            init_pid = self._answer(ours)
            if self.spec.network == "open":
                machine.on_close.callback(network.Uplink(init_pid).close)
            elif self.spec.network == "allow":
                way_out = proxy.Proxy(machine.listen(proxy.PORT), self.spec.allowed_hosts)
                machine.take_refused_hosts = way_out.take_refused
                machine.on_close.callback(way_out.close)
        except BaseException:
            machine.close()
            raise
        return machine

    def drift(self) -> list[str]:
        changed = sorted({path for path, _ in self._inventory.items() ^ host.inventory().items()})
        if not changed:
            return []
        more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
        return [f"The host's tools or packages changed during the run: {', '.join(changed[:3])}{more}."]

    def close(self) -> None:
        with self._lock:
            self._connection.close()
        self._helper.wait()
