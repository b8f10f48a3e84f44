"""Choose the kind of machine for a spec, and make its snapshot.

Each kind is imported late: it needs libraries, or a kernel, that the others do not.
"""

import sys

from auditor.errors import MachineError
from auditor.machines.snapshot import Site, Snapshot
from auditor.model.suite import MachineSpec


def default_kind(spec: MachineSpec) -> str:
    if spec.harbor:
        return "harbor"
    if spec.is_host:
        return "host"
    if spec.sandbox:
        return "command"
    return "docker" if spec.image or spec.dockerfile or sys.platform != "linux" else "local"


def kind_of(asked: str | None, spec: MachineSpec) -> str:
    return default_kind(spec) if spec.harbor else asked or default_kind(spec)


def make_snapshot(kind: str | None, spec: MachineSpec, site: Site) -> Snapshot:
    if spec.harbor:
        from auditor.machines.harbor import HarborSnapshot

        return HarborSnapshot(spec)
    if spec.is_host:
        if kind:
            raise MachineError(f"The harness runs on this host, and not on a {kind} machine. Drop --machine.")
        from auditor.machines.host.snapshot import HostSnapshot

        return HostSnapshot(spec, site)
    if kind is None and default_kind(spec) == "local":
        return _local_or_else_docker(spec, site)
    kind = kind or default_kind(spec)
    if kind not in _MAKERS:
        raise MachineError(f"There is no machine of kind {kind}. Choose one of {', '.join(_MAKERS)}.")
    snapshot = _MAKERS[kind](spec, site)
    if spec.sandbox and kind != "command":
        snapshot.blind_spots.append(f"The suite's own sandbox was not used: tasks ran on the {kind} machine.")
    return snapshot


def _local(spec: MachineSpec, site: Site) -> Snapshot:
    if sys.platform != "linux":
        raise MachineError("The local machine needs Linux namespaces. Use --machine docker.")
    from auditor.machines.local.snapshot import LocalSnapshot

    snapshot = LocalSnapshot(spec, site)
    if spec.image or spec.dockerfile:
        unused = "The suite's image was not used: tasks ran on a view of this host."
        snapshot.blind_spots.append(unused)
        snapshot.notes.append(unused)
    return snapshot


def _docker(spec: MachineSpec, site: Site) -> Snapshot:
    from auditor.machines.docker.snapshot import DockerSnapshot

    return DockerSnapshot(spec, site)


def _command(spec: MachineSpec, site: Site) -> Snapshot:
    from auditor.machines.command.snapshot import CommandSnapshot

    return CommandSnapshot(spec, site)


def _runtime(spec: MachineSpec, site: Site) -> Snapshot:
    from auditor.machines.runtime.snapshot import RuntimeSnapshot

    return RuntimeSnapshot(spec, site)


_MAKERS = {"local": _local, "docker": _docker, "command": _command, "runtime": _runtime}


def _local_or_else_docker(spec: MachineSpec, site: Site) -> Snapshot:
    try:
        return _local(spec, site)
    except MachineError as refusal:
        from auditor.machines.docker import engine

        if _has_local_machines(site) or not engine.answers():
            raise
        try:
            snapshot = _docker(spec, site)
        except MachineError as error:
            raise MachineError(f"{refusal}\nDocker was tried instead. {error}") from error
    snapshot.notes.append(
        f"This host refuses the local machine, so tasks ran on Docker, in {snapshot.facts().image}. "
        "`audit doctor` says why."
    )
    return snapshot


def _has_local_machines(site: Site) -> bool:
    """Tells a host that refuses from a suite whose `setup` fails."""
    try:
        _local(MachineSpec(), site).close()
    except MachineError:
        return False
    return True
