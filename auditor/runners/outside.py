"""Name what a command used beyond its machine. Unless the suite declares it, no verdict can be clean."""

from collections.abc import Iterator

from auditor.machines.contract import Completed
from auditor.model.outside import is_covered, is_well_known
from auditor.model.suite import MachineSpec
from probes.tracing.looks import RemoteHost

_INSPECTS_OWN = ("/inspect_ai/", "/docker.sock", "/podman.sock")
"""Inspect's logs, and the engine that makes its sandboxes."""


def used_outside(spec: MachineSpec, done: Completed) -> list[str]:
    """Paths, and addresses as HOST:PORT or unix:PATH."""
    used = dict.fromkeys([*done.outside, *_remote_listeners(spec, done)])
    names = [name for name in used if not is_well_known(name)]
    if spec.harness and spec.harness.kind == "inspect":
        names = [name for name in names if not any(part in name for part in _INSPECTS_OWN)]
    return names


def _remote_listeners(spec: MachineSpec, done: Completed) -> Iterator[str]:
    """Without an open network a connection leads nowhere, although the trace shows that it was tried."""
    if not done.trace or not (spec.network == "open" or spec.is_host):
        return
    covers = [glob for block in spec.shared for glob in block.covers]
    for look in done.trace.looks():
        if remote := RemoteHost.from_look_name(look.name):
            by_address = f"{remote.address}:{remote.port}"
            if not remote.names or is_covered(by_address, covers):
                yield by_address
            else:
                # Hosts can share an address, and we cannot tell which was meant, so each of them counts.
                yield from (f"{name}:{remote.port}" for name in remote.names)
