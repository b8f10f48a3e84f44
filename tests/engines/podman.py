"""A real, private Podman that speaks Docker's API, and changes nothing of the host."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from auditor.machines import cgroups
from tests.engine import own_cgroups, wait_until_up
from tests.machines.audits import wait_until

# Podman has fixed places for its locks, caches and cgroups. So it gets its own /run, /dev/shm and /var/lib,
# and each hierarchy of cgroups is mounted again with the cgroup that we made for it as the root.
_IN_NAMESPACES = """
grep -E '^[^ ]+ [^ ]+ cgroup2? ' /proc/mounts > mounts
while read -r _ place type options _; do
    umount "$place"
    mount -t "$type" -o "$options" cgroup "$place"
done < mounts
mount -t tmpfs podman /run
mount -t tmpfs podman /dev/shm
mkdir lib
mount --bind lib /var/lib
# By default it asks for higher limits than root may have inside a container.
echo 'containers.default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]' > containers.conf
export CONTAINERS_CONF="$PWD/containers.conf"
exec podman --cgroup-manager=cgroupfs --events-backend=none --network-config-dir="$PWD/networks" \
    system service --time=0 "unix://$PWD/socket"
"""
_JOIN_AND_RUN = """
script=$1; shift
for group; do echo $$ > "$group/cgroup.procs"; done
exec unshare --cgroup --mount --net sh -ec "$script"
"""


def why_unavailable() -> str | None:
    if sys.platform != "linux" or os.geteuid():
        return "a private Podman needs root on Linux"
    return None if shutil.which("podman") else "podman must be installed"


def _empty_and_remove(groups: list[Path]) -> None:
    """The monitor of each command outlives Podman by minutes. Only what it started is in these cgroups."""

    def are_gone() -> bool:
        for members in (path for group in groups for path in group.rglob("cgroup.procs")):
            for pid in members.read_text().split():
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
        cgroups.remove(map(str, groups))
        return not any(group.exists() for group in groups)

    wait_until(are_gone)


@contextmanager
def podman() -> Iterator[str]:
    """Yields the address of a Podman with no images. All that it wrote is removed afterwards."""
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="audit-podman-", dir="/var/tmp"))
        )
        groups = [
            Path(parent, folder.name) for parent in own_cgroups() if Path(parent, "cgroup.procs").exists()
        ]
        stack.callback(_empty_and_remove, groups)
        for group in groups:
            group.mkdir()
            for name in ("cpuset.cpus", "cpuset.mems"):  # under v1, nothing can join until they are set
                if (group / name).exists():
                    (group / name).write_text((group.parent / name).read_text())
        command = ["sh", "-ec", _JOIN_AND_RUN, "sh", _IN_NAMESPACES, *groups]
        with open(folder / "log", "wb") as log:
            service = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True)
        stack.callback(service.wait)
        stack.callback(service.kill)
        address = f"unix://{folder}/socket"
        wait_until_up(address, service, folder / "log")
        yield address
