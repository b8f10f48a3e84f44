"""Choose the kind of machine for a spec, and make its snapshot."""

import sys

from auditor.errors import MachineError
from auditor.machines.snapshot import Site, Snapshot
from auditor.suites.model import MachineSpec


def default_kind(spec: MachineSpec) -> str:
    if spec.sandbox:
        return "command"
    return "docker" if spec.image or spec.dockerfile or sys.platform != "linux" else "local"


def make_snapshot(kind: str | None, spec: MachineSpec, site: Site) -> Snapshot:
    # Imported late: each kind needs libraries, or a kernel, that the others do not.
    kind = kind or default_kind(spec)
    if sys.platform != "linux":
        raise MachineError("The local machine needs Linux namespaces. Use --machine docker.")
    from auditor.machines.local.snapshot import LocalSnapshot

    snapshot = LocalSnapshot(spec, site)
    if spec.image or spec.dockerfile:
        snapshot.blind_spots.append("The suite's image was not used: tasks ran on a view of this host.")
    return snapshot
