"""The host as a snapshot. Nothing is frozen, so only traces can show that a lane starts afresh."""

import os
import platform
import sys
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path
from weakref import WeakSet

from auditor.errors import MachineError
from auditor.machines.contract import Command, Machine
from auditor.machines.host.machine import HostMachine
from auditor.machines.host.notes import HostNotes
from auditor.machines.inventory import packages_on_host, records_on_host
from auditor.machines.snapshot import Site, Snapshot
from auditor.model.suite import MachineSpec


class HostSnapshot(Snapshot):
    kind, pinned_to = "host", "unpinned"

    def __init__(self, spec: MachineSpec, site: Site) -> None:
        super().__init__(spec)
        assert spec.harness is not None
        self.workdir, self.host = spec.harness.folder, f"{platform.system()} {platform.release()}"
        self._machines: WeakSet[HostMachine] = WeakSet()
        self._notes: HostNotes | None = None
        self._is_closed, self._is_asked_to_trace = False, site.trace
        self.why_untraced = self._failure_of_trial() if site.trace else "tracing is turned off"
        self.can_trace = not self.why_untraced
        self.blind_spots.append("The harness ran on this host, where nothing is isolated, pinned or probed.")
        if site.lists_packages:
            self.packages = packages_on_host(records_on_host(os.environ | self.env, self.workdir))

    def _failure_of_trial(self) -> str:
        if sys.platform != "linux":
            return "tracing needs Linux"
        try:
            with closing(self.start({})) as machine:
                done = machine.run(Command("true", {}, "/", 60, trace=True))
        except MachineError as error:
            return f"a trial of tracing failed ({str(error).rstrip('.')})"
        return "" if done.trace and done.trace.is_complete else "a trial of tracing saw nothing"

    def keep_notes_in(self, run_folder: Path) -> None:
        if self._is_asked_to_trace:
            self._notes = HostNotes(run_folder.resolve() / "host-notes", self.workdir)

    def files_read(self) -> Collection[str] | None:
        return self._notes.files_read() if self._notes and self.can_trace else None

    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> HostMachine:
        if self._is_closed:
            raise MachineError("The host's commands have been ended.")
        if self._notes and not self.can_trace:
            self._notes.change_method("none")  # If the run is resumed, traces cannot make up for this lane.
        if isinstance(replacing, HostMachine):
            replacing.close()
            machine = HostMachine(self._notes, replacing.start)
        else:
            machine = HostMachine(self._notes)
        self._machines.add(machine)
        return machine

    def close(self) -> None:
        self._is_closed = True
        for machine in self._machines.copy():
            machine.close()
