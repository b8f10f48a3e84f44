"""The Docker machine's snapshot: one committed image, and an untouched container to compare with."""

import os
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from shlex import quote
from typing import Any

from auditor.errors import ImageError, MachineError, ProbeError
from auditor.machines import cgroups, proxy
from auditor.machines.contract import Command, Machine
from auditor.machines.cpu_waits import CpuWaits
from auditor.machines.docker import engine, reach
from auditor.machines.docker.allow_list import AllowList
from auditor.machines.docker.containers import Containers, without_own_entries
from auditor.machines.docker.entrypoint import Entrypoint, begin_watching, why_unhealthy
from auditor.machines.docker.file_probe import FileProbe
from auditor.machines.docker.images import DEFAULT_IMAGE, find_image, has_moved
from auditor.machines.docker.machine import INIT, DockerMachine
from auditor.machines.docker.tracing import OUT_OF_REACH
from auditor.machines.limits import read_back
from auditor.machines.portable import listing
from auditor.machines.portable.machine import PRINT_OWNER, parse_owner
from auditor.machines.portable.reading import read_contents
from auditor.machines.snapshot import Site, Snapshot
from auditor.machines.tracing import try_tracing
from auditor.machines.uploads import upload
from auditor.model.suite import DEFAULT_WORKDIR, MachineSpec, Upload
from probes.files import Deviation, Entry, Placement, parents
from reports.document import MachineFacts

PORTABLE_SWITCH = "AUDIT_PORTABLE_PROBES"
_HOSTS = "/etc/hosts"


class DockerSnapshot(Snapshot):
    kind = "docker"

    def __init__(self, spec: MachineSpec, site: Site) -> None:
        super().__init__(spec)
        if spec.network == "allow":
            self.env = proxy.env(spec.allowed_hosts) | self.env
        self._client = engine.connect()
        self._limits = spec.limits.asked()
        self._mounts = [os.path.normpath(mount.target) for mount in spec.mounts]
        self._outside_image: list[Placement] = []
        self._hosts: list[Placement] = []
        self._allow_list: AllowList | None = None
        self._entrypoint: Entrypoint | None = None
        self._config_to_start: Mapping[str, Any] | None = None
        self._start_failure = ""
        self._closing, self._is_closed = threading.Lock(), False
        try:
            image, self.notes = find_image(self._client, spec)
        except BaseException:
            self._client.close()
            raise
        self.pinned_to = image["Id"]
        if spec.pinned_to and spec.image and has_moved(self._client, spec.image, self.pinned_to):
            self.notes.append(f"{spec.image} now names another image. The recorded one was used.")
        self.workdir = spec.workdir or image["Config"].get("WorkingDir") or "/"
        self._containers = Containers(self._client, site.run, image, spec.network == "open")
        try:
            self._build(site)
            self._start_reference()
            self._try_start(image["Config"])
            self._describe()
            try_tracing(self, site, "" if self._is_in_reach else OUT_OF_REACH)
        except BaseException as error:
            self.close()
            if isinstance(error, ProbeError):
                evidence = f"The image cannot be probed. {listing.NEEDS}"
                raise ImageError(f"{error}\n{listing.NEEDS}", evidence) from error
            raise

    def _build(self, site: Site) -> None:
        # Limits are for tasks, not for `setup`. The mounts' pristine contents go into the image.
        with closing(self._start_builder()) as builder:
            is_in_reach = not os.environ.get(PORTABLE_SWITCH) and reach.is_in_reach(builder.details)
            self._is_in_reach = is_in_reach
            self.reads_layers = is_in_reach and reach.upper_layer(builder.details) is not None
            if self.spec.network == "allow":
                hosts = self.spec.allowed_hosts
                self._allow_list = AllowList(self._client, self._containers, hosts, builder, is_in_reach)
                self._allow_list.connect(builder, {})
            self._find_owner(builder)
            self._make_folders(builder)
            self.prepare(builder)
            self.note_lost_processes(builder)
            self._image = self._containers.commit(builder)
            self._save_outside_image(builder)
            self.list_packages(builder, site)

    def _start_builder(self) -> DockerMachine:
        try:
            return self._containers.start(self.pinned_to, {}, {})
        except MachineError as error:
            # The engine has only prose to tell an image without a shell from a fault of its own.
            if INIT[0] in str(error):
                raise ImageError(str(error), f"The image has no {INIT[0]} that can start.") from error
            raise

    def _find_owner(self, builder: DockerMachine) -> None:
        trial = builder.run(Command(PRINT_OWNER, {}, "/", 120))
        if trial.exit_status:
            needs = "It needs /bin/sh, `cat` and a USER that exists."
            raise ImageError(
                f"No command can run in the image {self.spec.image or self.pinned_to}: "
                f"{trial.output.decode(errors='replace').strip()}\n{needs}",
                f"No command can run in the image. {needs}",
            )
        self.owner = parse_owner(trial.output)

    def _make_folders(self, builder: DockerMachine) -> None:
        workdir, folder = quote(self.workdir), Entry("folder", 0o755, *self.owner)
        found = builder.shell.use_tools("list the workdir", f"[ -d {workdir} ] && ls -a {workdir}").split()
        if len(found) > 2 and self.spec.workdir == DEFAULT_WORKDIR:
            self.notes.append(f"What the image has in {self.workdir} was removed: that workdir starts empty.")
            builder.shell.use_tools(
                "empty the workdir", f"find {workdir}/ -mindepth 1 -maxdepth 1 -exec rm -rf {{}} +"
            )
        if not found or self.spec.workdir == DEFAULT_WORKDIR:
            builder.write([Placement(self.workdir, folder)])
        for target, mount in zip(self._mounts, self.spec.mounts, strict=True):
            builder.write([Placement(target, folder)])
            builder.shell.use_tools(
                "empty a mount", f"find {quote(target)} -mindepth 1 -maxdepth 1 -exec rm -rf {{}} +"
            )
            if mount.source:
                upload(builder, Upload(folder=mount.source, target=target), self.workdir, self.owner)
        builder.shell.use_tools("make the workdir", f"mkdir -p {workdir}")

    def _save_outside_image(self, builder: DockerMachine) -> None:
        """A commit leaves out volumes, /dev/shm and the engine's own files, so each machine is given them."""
        hosts = builder.read([_HOSTS]).get(_HOSTS, b"")
        if (constant := without_own_entries(hosts)) != hosts:
            self._hosts = [Placement(_HOSTS, Entry("file", 0o644), constant)]
        places = [*self._containers.image_volumes, "/dev/shm", *reach.ENGINE_FILES]
        if self.spec.setup or self._containers.image_volumes:
            with closing(self._containers.start(self.pinned_to, {}, {})) as untouched:
                read = partial(read_contents, untouched.shell)
                baseline = listing.Baseline(untouched.shell, read, places=places)
                changed = listing.ListingScanner(builder.shell, baseline).scan()
            files = [
                path for path, deviation in changed.items() if deviation.now and deviation.now.type == "file"
            ]
            contents = builder.read(files)
            if lost := [path for path in files if path not in contents]:
                raise MachineError(
                    f"The machine's `setup` wrote {lost[0]}, which is in a volume and over 64 MiB, so no "
                    "snapshot can keep it. Write it in the Dockerfile, before its VOLUME line."
                )
            self._outside_image = [
                Placement(path, changed[path].now, contents.get(path, b"")) for path in sorted(changed)
            ]
        self._outside_image += self._hosts

    def _start_reference(self) -> None:
        why_not = "the engine ignored it: its kernel lacks this setting, or it is rootless"
        disk_refusal = None
        try:
            reference = self._start({})
        except MachineError as error:
            if "disk" not in self._limits:
                raise
            del self._limits["disk"]  # most storage drivers refuse it
            disk_refusal, reference = engine.reason(error.__cause__ or error), self._start({})
        self._reference = reference
        in_force = cgroups.limits_in_force(reference.read_cgroup(cgroups.LIMIT_FILES))
        if "disk" in self._limits:
            block, blocks = reference.shell.use_tools("measure its disk", "stat -f -c '%S %b' /").split()
            in_force["disk"] = int(block) * int(blocks)
        self.limits = read_back(self.spec.limits.asked(), in_force, why_not)
        if disk_refusal:
            self.limits["disk"] = self.limits["disk"].model_copy(update={"detail": disk_refusal})
        if not self.reads_layers:
            self._baseline = listing.Baseline(reference.shell, partial(read_contents, reference.shell))

    def _try_start(self, config: Mapping[str, Any]) -> None:
        if not self.spec.runs_entrypoint:
            if config.get("Entrypoint"):
                self.blind_spots.append(
                    "The image's ENTRYPOINT was not run, nor any service that it would start."
                )
            return
        if not (config.get("Entrypoint") or config.get("Healthcheck")):
            return
        with closing(self.start({})) as trial:
            entrypoint = Entrypoint(config, self.env, trial) if config.get("Entrypoint") else None
            if entrypoint and entrypoint.has_ended:
                self._start_failure = (
                    "The image's ENTRYPOINT ends by itself, which stops the container under Harbor. "
                    'End it with `exec "$@"`. If it must be PID 1, use --harness harbor.'
                )
            else:
                self._start_failure = why_unhealthy(config, self.env, trial)
        self._entrypoint, self._config_to_start = entrypoint, config

    def _describe(self) -> None:
        with engine.asking_engine("give its version"):
            version = self._client.version()
        name = "Podman" if engine.is_podman(version) else "Docker"
        self.host = f"{name} {version['Version']}, kernel {version.get('KernelVersion')}, {version['Arch']}"
        if not self.reads_layers:
            self.blind_spots.append(listing.BLIND_SPOT)
        networks = self._reference.details["NetworkSettings"].get("Networks") or {}
        if self.spec.network == "open" and not any(network.get("IPAddress") for network in networks.values()):
            self.blind_spots.append("The network was to be open, but this engine gives containers none.")

    def facts(self) -> MachineFacts:
        image = self.spec.image or (None if self.spec.dockerfile else DEFAULT_IMAGE)
        return super().facts().model_copy(update={"image": image})

    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> DockerMachine:
        assert replacing is None or isinstance(replacing, DockerMachine)
        return self._furnished(labels, self._containers.take_volumes(replacing) if replacing else {})

    def start_beside(self, labels: Mapping[str, str], other: Machine) -> DockerMachine:
        assert isinstance(other, DockerMachine)
        machine = self._furnished(labels, other.volumes)
        machine.volumes = {}  # they are the other's to remove
        return machine

    def _furnished(self, labels: Mapping[str, str], volumes: Mapping[str, str]) -> DockerMachine:
        machine = self._start(labels, volumes)
        try:
            with engine.asking_engine(f"show the files of {machine.name}"):
                if self._allow_list:
                    self._allow_list.connect(machine, labels)
                    machine.write(self._hosts)  # Podman has just added the relay's name
                self._choose_probe(machine)
            if self.can_trace:
                machine.allow_tracing()
            machine.start_failure = self._start_failure
            if self._config_to_start and not self._start_failure:
                if self._entrypoint:
                    self._entrypoint.start_in(machine)
                machine.start_failure = why_unhealthy(self._config_to_start, self.env, machine)
                begin_watching(machine)
        except BaseException:
            machine.close()
            raise
        return machine

    def _start(self, labels: Mapping[str, str], inherited: Mapping[str, str] | None = None) -> DockerMachine:
        machine = self._containers.start(self._image, labels, self._limits, self._mounts, inherited)
        kept = set(inherited or ())
        try:
            machine.write(
                [
                    placement
                    for placement in self._outside_image
                    if kept.isdisjoint((placement.path, *parents(placement.path)))
                ]
            )
        except BaseException:
            machine.close()
            raise
        return machine

    def _choose_probe(self, machine: DockerMachine) -> None:
        if not self.reads_layers:
            machine.scan = listing.ListingScanner(machine.shell, self._baseline).scan
            return
        probe = machine.file_probe = FileProbe(
            machine.details, self._reference.details, machine.is_idle, machine.on_close
        )

        def scan() -> Mapping[str, Deviation]:
            found = probe.scan()
            self._reference.shell.ask(":")  # were it gone, every file would have seemed new
            return found

        machine.scan = scan
        with suppress(OSError):
            cgroup = cgroups.Cgroup.of_process(machine.details["State"]["Pid"])
            machine.restart_peak = cgroup.restart_peak
            # The engine's runtime and our shell start inside the container, and are counted there.
            machine.cpu_waits = CpuWaits(cgroup, seconds_to_start=0.05)

    def close(self) -> None:
        with self._closing:
            if not self._is_closed:
                self._containers.close()
                self._client.close()
                self._is_closed = True
