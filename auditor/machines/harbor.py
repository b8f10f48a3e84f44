"""What a lane has where real Harbor makes the machines: only its own copy of each mount."""

import os
import shutil
from collections.abc import Mapping
from weakref import WeakSet

from auditor.errors import MachineError
from auditor.machines.contract import Machine
from auditor.machines.host.machine import HostMachine
from auditor.machines.snapshot import Snapshot
from auditor.machines.temporary import TemporaryFolder
from auditor.model.suite import MachineSpec
from auditor.suites.checksums import checksum
from reports.document import Limit


class HarborMachine(HostMachine):
    def __init__(self, spec: MachineSpec, replacing: Machine | None = None) -> None:
        super().__init__()
        self.name, self.spec = self.name.replace("host", "harbor"), spec
        self.mounts: dict[str, str] = {}
        """By target: the host's folder."""
        self._copies: list[TemporaryFolder] = []
        if isinstance(replacing, HarborMachine):
            self._copies, replacing._copies = replacing._copies, []
            self.mounts, replacing.mounts = replacing.mounts, {}
            replacing.close()
        for mount in (it for it in spec.mounts if it.target not in self.mounts):
            # The outer folder keeps other users out of one that any user of the machine may write.
            self._copies.append(TemporaryFolder())
            copy = self.mounts[mount.target] = str(self._copies[-1].path / "mount")
            try:
                if mount.source:
                    shutil.copytree(mount.source, copy, symlinks=True)
                else:
                    os.mkdir(copy)
                    os.chmod(copy, 0o777)
            except OSError as error:
                self.close()
                raise MachineError(f"The mount {mount.target} cannot be copied: {error}") from error

    def close(self) -> None:
        while self._copies:
            self._copies.pop().close()
        super().close()


class HarborSnapshot(Snapshot):
    kind, workdir = "harbor", "/"
    why_untraced = "Harbor ran them"

    def __init__(self, spec: MachineSpec) -> None:
        super().__init__(spec)
        assert spec.harbor is not None
        self.host, self.pinned_to = f"Harbor, on {spec.harbor.provider}", f"settings:{checksum(spec)[:16]}"
        self._machines: WeakSet[HarborMachine] = WeakSet()
        for name, asked in spec.limits.asked().items():
            is_asked = name not in spec.harbor.unenforced
            detail = "asked of Harbor, and not read back" if is_asked else "Harbor's arguments turn it off"
            self.limits[name] = Limit(asked=asked, enforced=is_asked, detail=detail)
        self.blind_spots.append(
            "Where Harbor ran a task, its limits were not read back, a kill for memory looks like any other "
            "failure, and only the main service was searched."
        )

    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> HarborMachine:
        machine = HarborMachine(self.spec, replacing)
        self._machines.add(machine)
        return machine

    def close(self) -> None:
        for machine in self._machines.copy():
            machine.close()
