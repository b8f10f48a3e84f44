"""A container's image, limits, mounts and namespaces, from what the engine says of it."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import docker
from docker.errors import NotFound

from auditor.machines import cgroups
from auditor.machines.limits import read_back
from auditor.machines.local.plan import is_within
from auditor.watch.journal import ContainerMount, ContainerSettings
from reports.document import Limit

Details = Mapping[str, Any]

_USUAL_SOCKETS = ("/run/docker.sock", "/var/run/docker.sock")
_SOCKET_NAMES = ("docker.sock", "podman.sock", "containerd.sock", "docker.sock.raw")


def engine_socket(client: docker.APIClient) -> str | None:
    """Its path, if the engine is reached through a socket on this host."""
    path: str | None = getattr(client.adapters.get("http+docker://"), "socket_path", None)
    return path and os.path.realpath(path)


def settings_of(
    client: docker.APIClient, details: Details, generations: Mapping[str, int]
) -> ContainerSettings:
    host = details["HostConfig"]
    return ContainerSettings(
        image=details["Config"]["Image"],
        digest=details["Image"],
        limits=_limits(host),
        mounts=[
            _mount(client, mount, generations)
            for mount in details.get("Mounts") or ()
            if mount["Type"] != "tmpfs" and mount.get("Source") != "/dev/null"
        ],
        namespaces={name: host.get(f"{name.capitalize()}Mode") or "" for name in ("network", "ipc", "pid")},
        is_privileged=bool(host.get("Privileged")),
    )


def _limits(host: Details) -> dict[str, Limit]:
    """The engine drops a limit that its kernel lacks, so those that it still lists are in force."""
    quota = max(host.get("CpuQuota") or 0, 0) / (host.get("CpuPeriod") or cgroups.CPU_PERIOD)
    asked = {
        "cpus": (host.get("NanoCpus") or 0) / 1e9 or quota,
        "memory": host.get("Memory") or 0,
        "processes": host.get("PidsLimit") or 0,
    }
    return {
        name: Limit(asked=value, enforced=True, detail="as the engine says")
        for name, value in asked.items()
        if value > 0
    }


def limits_in_cgroup(limits: Mapping[str, Limit], cgroup: cgroups.Cgroup) -> dict[str, Limit]:
    in_force = cgroups.limits_in_force(cgroup.read)
    if not cgroup.read("cgroup.procs"):  # it has ended meanwhile, and its files say nothing
        return dict(limits)
    return read_back({name: limit.asked for name, limit in limits.items()}, in_force, "not in its cgroup")


def _mount(client: docker.APIClient, mount: Details, generations: Mapping[str, int]) -> ContainerMount:
    volume = mount.get("Name") or "" if mount["Type"] == "volume" else ""
    source, generation = mount.get("Source") or f"/volumes/{volume}", generations.get(volume, 0)
    if volume:
        # Volumes of different names may stand for one folder, here or on a file server.
        with suppress(NotFound):
            device = (client.inspect_volume(volume).get("Options") or {}).get("device", "")
            if "/" in device:
                source, generation = device, 0
    socket, is_a_socket = engine_socket(client), False
    if socket and source.startswith("/"):
        source = os.path.realpath(source)
        with suppress(OSError):
            is_a_socket = stat.S_ISSOCK(os.stat(source).st_mode)
    holds_socket = any(is_within(path, source) for path in ([socket] if socket else _USUAL_SOCKETS))
    return ContainerMount(
        source=source,
        target=mount["Destination"],
        # A socket takes connections through a read-only mount too.
        is_writable=mount["RW"] or is_a_socket,
        volume=volume,
        generation=generation,
        is_engine_socket=holds_socket or source.endswith(_SOCKET_NAMES),
    )
