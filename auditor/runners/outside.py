"""Name what a command used beyond its machine. Unless the suite declares it, no verdict can be clean."""

from collections.abc import Iterator

from auditor.machines.contract import Completed
from auditor.model.suite import MachineSpec
from probes.tracing.looks import REMOTE

_WEB_PORTS = ("53", "80", "443")
"""Name servers, package registries and models' APIs. A verdict says that it does not cover them."""
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_INSPECTS_OWN = ("/inspect_ai/", "/docker.sock", "/podman.sock")


def used_outside(spec: MachineSpec, done: Completed) -> list[str]:
    """Paths, and addresses as HOST:PORT or unix:PATH."""
    names = [it for it in (*done.outside, *_remote_listeners(spec, done)) if not _is_web(it)]
    if spec.harness and spec.harness.kind == "inspect":  # its logs, and the engine that makes its sandboxes
        names = [it for it in names if not any(part in it for part in _INSPECTS_OWN)]
    return names


def _remote_listeners(spec: MachineSpec, done: Completed) -> Iterator[str]:
    looks = done.trace.looks() if done.trace and (spec.network == "open" or spec.is_host) else []
    # A task may reach its own server by the machine's address.
    own = {it.name.rpartition(":")[2] for it in looks if it.how == "bind"}
    for name in (it.name.removeprefix(REMOTE) for it in looks if it.name.startswith(REMOTE)):
        if name.rpartition(":")[2] not in own:
            yield name


def _is_web(name: str) -> bool:
    host, _, port = name.rpartition(":")
    return port in _WEB_PORTS and host not in _LOOPBACK
