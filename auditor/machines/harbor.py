"""The snapshot of tasks whose machines real Harbor makes. All that a lane has of its own is the host."""

from collections.abc import Mapping
from weakref import WeakSet

from auditor.machines.contract import Machine
from auditor.machines.host.machine import HostMachine
from auditor.machines.snapshot import Snapshot
from auditor.model.suite import MachineSpec
from auditor.suites.checksums import checksum
from reports.document import Limit


class HarborSnapshot(Snapshot):
    kind, workdir = "harbor", "/"
    why_untraced = "Harbor ran them"

    def __init__(self, spec: MachineSpec) -> None:
        super().__init__(spec)
        assert spec.harbor is not None
        self.host, self.pinned_to = f"Harbor, on {spec.harbor.provider}", f"settings:{checksum(spec)[:16]}"
        self._machines: WeakSet[HostMachine] = WeakSet()
        for name, asked in spec.limits.asked().items():
            is_asked = name not in spec.harbor.unenforced
            detail = "asked of Harbor, and not read back" if is_asked else "Harbor's arguments turn it off"
            self.limits[name] = Limit(asked=asked, enforced=is_asked, detail=detail)
        self.blind_spots.append(
            "Where Harbor ran a task, its limits were not read back, a kill for memory looks like any other "
            "failure, and only the main service was searched."
        )

    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> HostMachine:
        if replacing:
            replacing.close()
        machine = HostMachine()
        self._machines.add(machine)
        return machine

    def close(self) -> None:
        for machine in self._machines.copy():
            machine.close()
