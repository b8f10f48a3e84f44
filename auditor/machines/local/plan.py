"""The mount plan: which folders of the host a machine sees, and what is hidden or added. Plain data."""

import os
import re
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from probes.files import parents

HOME = "/home/task"
HOSTNAME = "machine"
HOSTS = f"127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t{HOSTNAME}\n"
EMPTY_FOLDERS = {"/tmp": 0o1777, "/var/tmp": 0o1777, "/run": None, HOME: 0o755}
KERNEL_FOLDERS = ("/proc", "/sys", "/dev")

_NOT_FILES = {"proc", "sysfs", "cgroup", "cgroup2", "nsfs", "autofs", "devpts", "devtmpfs", "rpc_pipefs"}
_CANNOT_HOLD_AN_UPPER_LAYER = ("overlay", "nfs", "fuse", "9p", "virtiofs", "ecryptfs", "cifs")
_LARGEST_COPY = 64 << 20


class LayerPlan(NamedTuple):
    """One overlay. `lower` is the host folder beneath it."""

    target: str
    lower: str | None
    outlives_machine: bool = False


class Mask(NamedTuple):
    """One path of the layer that lies between the host and the snapshot."""

    path: str
    becomes: Literal["empty", "folder", "absent", "link", "text", "copy"]
    value: str = ""
    mode: int | None = None
    """None keeps the rights that the user has on the host."""


class MountPlan(NamedTuple):
    scratch: str
    scratch_in_memory: bool
    is_root: bool
    layers: list[LayerPlan]
    """Parents first."""
    masks: list[Mask]
    gaps: list[str]
    """Host paths that machines lack although they should have them."""


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def host_mounts() -> dict[str, str]:
    """Filesystem types by mount point."""
    with open("/proc/self/mountinfo", errors="surrogateescape") as file:
        rows = [line.split(" ") for line in file]
    return {
        re.sub(r"\\(\d{3})", lambda match: chr(int(match[1], 8)), row[4]): row[row.index("-") + 1]
        for row in rows
    }


class Planner:
    """The deepest rule for a path decides: a tool in a hidden home shows, a suite file inside it does not."""

    def __init__(self, mounts: Mapping[str, str], hidden: Collection[str], is_root: bool) -> None:
        self._mounts, self._is_root = mounts, is_root
        self._hidden = {*hidden, *KERNEL_FOLDERS}
        self._layers: dict[str, LayerPlan] = {"/": LayerPlan("/", None)}
        self._shown = {"/"}
        self._masks: dict[str, Mask] = {}
        self._gaps: list[str] = []
        self._cover("/")

    def is_hidden(self, path: str) -> bool:
        rule = next(
            place for place in (path, *parents(path), "/") if place in self._hidden or place in self._shown
        )
        return rule in self._hidden

    def lacks(self, path: str) -> bool:
        mount = next(
            place for place in (path, *parents(path), "/") if place in self._mounts or place in self._shown
        )
        return self.is_hidden(path) or (mount not in self._shown and self._is_skipped(mount))

    def show(self, path: str) -> None:
        if path not in self._hidden and self.lacks(path):
            self._shown.add(path)
            self._add(path)

    def mask(self, mask: Mask) -> None:
        self._masks[mask.path] = mask

    def mount(self, target: str, source: str | None) -> None:
        self._layers[target] = LayerPlan(target, source, outlives_machine=True)

    def finish(self, scratch: str) -> MountPlan:
        for path in self._hidden - self._masks.keys():
            if os.path.lexists(path) and not self.is_hidden(os.path.dirname(path)):
                self.mask(Mask(path, "empty" if os.path.isdir(path) else "absent"))
        for target in self._layers.keys() - self._masks.keys() - {"/"}:
            self.mask(Mask(target, "folder"))
        holder = self._mounts.get(
            next((folder for folder in parents(scratch) if folder in self._mounts), "/"), ""
        )
        in_memory = holder.startswith(_CANNOT_HOLD_AN_UPPER_LAYER)
        layers, masks = sorted(self._layers.values()), sorted(self._masks.values())
        return MountPlan(scratch, in_memory, self._is_root, layers, masks, self._gaps)

    def _is_skipped(self, mount: str) -> bool:
        # Other overlays are containers' roots: large, short-lived and nobody's tools.
        return self._mounts.get(mount) in (*_NOT_FILES, "overlay")

    def _add(self, path: str) -> None:
        try:
            if os.path.islink(path):
                self.mask(Mask(path, "link", os.readlink(path)))
            elif os.path.isdir(path):
                self._cover(path)
            elif os.path.isfile(path) and os.access(path, os.R_OK):
                if os.path.getsize(path) > _LARGEST_COPY:
                    self._gaps.append(path)
                else:
                    self.mask(Mask(path, "copy"))
        except OSError:
            self._gaps.append(path)

    def _cover(self, folder: str) -> None:
        beneath = [mount for mount in self._mounts if mount != folder and is_within(mount, folder)]
        if not os.access(folder, os.X_OK) or (os.access(folder, os.R_OK) and not os.listdir(folder)):
            self.mask(Mask(folder, "folder"))
            return
        if self._is_root or not beneath:
            # An overlay shows its lower folder without the mounts beneath it, so each needs its own.
            self._layers[folder] = LayerPlan(folder, folder)
            children = [mount for mount in beneath if not any(above in beneath for above in parents(mount))]
        else:
            # Without root the kernel refuses such a folder, lest the overlay reveal what a mount covers.
            if folder != "/":
                self.mask(Mask(folder, "folder"))
            children = [os.path.join(folder, name) for name in os.listdir(folder)]
        for child in children:
            if not self.is_hidden(child) and not self._is_skipped(child):
                self._add(child)
