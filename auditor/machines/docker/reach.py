"""What root can do for a container on this very kernel: read its upper layer, and enter its network."""

import os
import re
import socket
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

ENGINE_FILES = {
    "/etc/hosts": "HostsPath",
    "/etc/hostname": "HostnamePath",
    "/etc/resolv.conf": "ResolvConfPath",
}
"""The engine mounts these into each container, so they are in no layer."""

Details = Mapping[str, Any]
"""What `docker inspect` says of a running container."""


def is_in_reach(container: Details) -> bool:
    """A remote engine's pid names some other process here, and a sandboxed runtime's names its monitor."""
    if (
        sys.platform != "linux"
        or os.geteuid()
        or container["HostConfig"].get("Runtime") not in ("runc", "crun")
    ):
        return False
    with suppress(OSError):
        process = Path("/proc", str(container["State"]["Pid"]))
        has_our_users = (process / "ns/user").samefile("/proc/self/ns/user")
        return has_our_users and container["Id"] in (process / "cgroup").read_text()
    return False


def upper_layer(container: Details) -> str | None:
    """The folder of the container's upper layer, or None if that layer alone cannot show what changed."""
    with suppress(OSError):
        mounts = Path(f"/proc/{container['State']['Pid']}/mountinfo").read_text(errors="surrogateescape")
        root = re.search(r"^(?:\S+ ){4}/ .* - overlay \S+ (\S*upperdir=([^,\s]+)\S*)$", mounts, re.MULTILINE)
        if root is None or not os.path.isdir(root[2]):
            return None
        for feature in ("metacopy", "redirect_dir"):
            chosen = re.search(rf"\b{feature}=(\w+)", root[1])
            default = Path("/sys/module/overlay/parameters", feature).read_text().strip()
            if (chosen[1] if chosen else default) in ("on", "Y"):
                return None
        return root[2]
    return None


def listen_inside(container: Details, port: int) -> socket.socket:
    """A socket stays in the network namespace where it was made, so one short-lived thread goes there."""
    from auditor.machines.local.syscalls import setns

    def listen() -> socket.socket:
        with open(f"/proc/{container['State']['Pid']}/ns/net") as namespace:
            setns(namespace.fileno())
        return socket.create_server(("127.0.0.1", port))

    with ThreadPoolExecutor(1) as visitor:
        return visitor.submit(listen).result()
