"""The Runtime machine's snapshot: a pinned image, and a snapshot of its disk after `setup`."""

import os
import time
from collections.abc import Mapping
from contextlib import closing
from shlex import quote

from auditor.errors import MachineError, ProbeError
from auditor.machines.contract import Machine
from auditor.machines.limits import read_back
from auditor.machines.portable.first_listing import BLIND_SPOTS, FirstListings
from auditor.machines.portable.listing import NEEDS
from auditor.machines.runtime import service
from auditor.machines.runtime.images import find_origin, workdir_of
from auditor.machines.runtime.sandboxes import MIB, RuntimeMachine, Sandboxes
from auditor.machines.snapshot import Site, Snapshot
from auditor.model.suite import Limits, MachineSpec


class RuntimeSnapshot(Snapshot):
    kind = "runtime"

    def __init__(self, spec: MachineSpec, site: Site) -> None:
        super().__init__(spec)
        if spec.mounts:
            raise MachineError("A Runtime machine cannot be given `mounts`. Use --machine docker.")
        self._client = service.connect()
        self._origin = find_origin(self._client, spec)
        self.pinned_to = ":".join(self._origin)
        self._sandboxes = Sandboxes(self._client, site.run, spec)
        self._listings = FirstListings(lambda: self._create({}))
        try:
            self._build(site)
            self._describe()
        except BaseException as error:
            self.close()
            if isinstance(error, ProbeError):
                raise MachineError(f"{error}\n{NEEDS}") from error
            raise

    def _build(self, site: Site) -> None:
        # CPU and memory limits are for tasks, not for `setup`. A snapshot's disk cannot shrink.
        with closing(self._sandboxes.create(self._origin, {}, Limits(disk=self.spec.limits.disk))) as builder:
            start, system = os.fsdecode(builder.shell.ask('pwd; echo "$(uname -srm)"')).splitlines()[-2:]
            self.workdir, self.host = workdir_of(self.spec) or start, f"Runtime, {system}"
            builder.shell.use_tools("make the workdir", f"mkdir -p {quote(self.workdir)}")
            builder.native_activity = builder.activity()
            self.prepare(builder)
            self.note_lost_processes(builder)
            self.list_packages(builder, site)
            self._origin = self._sandboxes.save(builder)

    def _describe(self) -> None:
        with closing(self.start({})) as trial:
            info = trial.sandbox.info
        cpus, memory, disk = (info.get(name) or 0 for name in ("vcpu", "memoryMiB", "diskMiB"))
        # All of a microVM's memory is its own.
        guaranteed = min(memory * MIB, self.spec.limits.memory_guaranteed or 0)
        in_force = {"cpus": cpus, "memory": memory * MIB, "memory_guaranteed": guaranteed, "disk": disk * MIB}
        self.limits = read_back(self.spec.limits.asked(), in_force, "Runtime has no such setting")
        self.notes.append(f"Each sandbox had {cpus} vCPU, {memory} MiB of memory and {disk} MiB of disk.")
        self.blind_spots += [
            *BLIND_SPOTS,
            "On Runtime, CPU time, peak memory and the hosts that an allow-list refused are not recorded.",
            "The image's USER and ENTRYPOINT were not used: unless a task says otherwise, "
            f"commands ran as root in {self.workdir}.",
        ]

    def _create(self, labels: Mapping[str, str]) -> RuntimeMachine:
        return self._sandboxes.create(self._origin, labels, self.spec.limits)

    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> RuntimeMachine:
        if replacing:
            replacing.close()
        began = time.monotonic()
        machine = self._create(labels)
        try:
            self._listings.watch(machine, began)
        except BaseException:
            machine.close()
            raise
        return machine

    def close(self) -> None:
        self._sandboxes.close()
        self._client.close()
