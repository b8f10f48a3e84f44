"""Carry out a mount plan. Runs in the helper's own mount namespace, with the scratch folder as cwd.

mask/N and snapshot/N lie over the host beneath layer N; view/N shows the three together, read-only,
for the file probe to compare with; MACHINE/upperN takes one machine's writes.
"""

import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress

from auditor.machines.local import syscalls
from auditor.machines.local.disk import Disk
from auditor.machines.local.plan import LayerPlan, Mask, MountPlan, is_within
from auditor.machines.local.syscalls import MS_BIND, MS_NODEV, MS_NOEXEC, MS_NOSUID, MS_RDONLY, MS_REC, mount
from probes.files import parents
from probes.layers import Layer, LayerScanner

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
_READ_ONLY_IN_PROC = ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "asound", "driver")
_BLANK_IN_PROC = ("kcore", "keys", "timer_list", "latency_stats")
_OWNER_BITS = {os.R_OK: stat.S_IRUSR, os.W_OK: stat.S_IWUSR, os.X_OK: stat.S_IXUSR}
_INERT = MS_NOSUID | MS_NODEV | MS_NOEXEC


class RootFilesystem:
    def __init__(self, plan: MountPlan) -> None:
        self._plan = plan
        self._opaque = "trusted.overlay.opaque" if plan.is_root else "user.overlay.opaque"
        self._lowers: dict[int, list[str]] = {}
        self.unmountable: list[str] = []
        for name in ("root", "empty", "mask", "snapshot", "view", "wrapped"):
            os.mkdir(name)
        self._make_devices()
        for number, layer in enumerate(plan.layers):
            os.mkdir(f"view/{number}")
            like = "/" if layer.target == "/" else layer.lower
            self._make_folder(f"mask/{number}", like or "", None if like else 0o755)
        for mask in plan.masks:
            self._write_mask(mask)
        for number, layer in enumerate(plan.layers):
            self._lowers[number] = [f"mask/{number}", "empty"]
            try:
                if layer.lower:
                    self._lowers[number][1] = self._lower(number, layer.lower)
                self._overlay(f"view/{number}", self._lowers[number])
            except OSError:
                if layer.target in ("/", "/usr") or layer.outlives_machine:
                    raise
                self.unmountable.append(layer.target)
                self._lowers[number][1] = "empty"
                self._overlay(f"view/{number}", self._lowers[number])

    def freeze(self, machine: str) -> None:
        """Make what a stopped machine wrote the snapshot of all later ones."""
        for number, lowers in self._lowers.items():
            os.rename(self._upper(machine, number), f"snapshot/{number}")
            lowers.insert(0, f"snapshot/{number}")
            self._overlay(f"view/{number}", lowers)

    def hand_over_mounts(self, old: str, new: str) -> None:
        for number, layer in enumerate(self._plan.layers):
            if layer.outlives_machine:
                os.rename(self._upper(old, number), self._upper(new, number))

    def enter(self, machine: str, disk: Disk | None) -> LayerScanner:
        """Mount one machine's tree and make it the root. The caller is alone in new namespaces."""
        if disk:
            os.mkdir(f"{machine}/disk")
            disk.mount(f"{machine}/disk")
        uppers = [
            self._upper(f"{machine}/disk" if disk and not layer.outlives_machine else machine, number)
            for number, layer in enumerate(self._plan.layers)
        ]
        for number, (layer, upper) in enumerate(zip(self._plan.layers, uppers, strict=True)):
            work = f"{os.path.dirname(upper)}/work{number}"
            os.mkdir(work)
            if not os.path.isdir(upper):
                self._make_folder(upper, self._lowers[number][0], None)
            # Without `volatile`, each unmount would sync the host's whole disk.
            options = f",upperdir={upper},workdir={work},volatile"
            self._overlay(f"root{layer.target}", self._lowers[number], options)
        self._mount_kernel_folders()
        # The probe's descriptors outlive the host's mounts here, and must not lead back to them.
        mount(machine, machine, flags=MS_BIND | MS_REC)
        syscalls.make_read_only(machine)
        if disk:
            syscalls.make_read_only(f"{machine}/disk")
        layers = [
            Layer(layer.target, _open_folder(uppers[number]), _open_folder(f"view/{number}"))
            for number, layer in enumerate(self._plan.layers)
        ]
        layers.append(Layer("/dev/shm", _open_folder("root/dev/shm"), _open_folder("dev/shm"), False))
        syscalls.enter_root("root")
        return LayerScanner(layers, self._opaque)

    def _upper(self, machine: str, number: int) -> str:
        return f"{machine}/upper{number}"

    def _overlay(self, target: str, lowers: list[str], upper_options: str = "") -> None:
        # With these three off, an upper layer says by itself what changed.
        options = f"lowerdir={':'.join(lowers)},index=off,metacopy=off,redirect_dir=nofollow{upper_options}"
        flags = MS_NODEV | (0 if upper_options else MS_RDONLY)
        mount("overlay", target, "overlay", flags, options + ("" if self._plan.is_root else ",userxattr"))

    def _lower(self, number: int, folder: str) -> str:
        escaped = folder.replace("\\", "\\\\").replace(",", "\\,").replace(":", "\\:")
        if not is_within(self._plan.scratch, folder) or os.stat(folder).st_dev != os.stat(".").st_dev:
            return escaped
        # One lower layer may not lie inside another. Seen through an overlay, it is another filesystem.
        os.makedirs(f"wrapped/{number}")
        self._overlay(f"wrapped/{number}", ["dev/pts", escaped])
        return f"wrapped/{number}"

    def _make_folder(self, path: str, like: str, mode: int | None) -> None:
        if not os.path.isdir(path):
            os.mkdir(path)
        if mode is not None:
            os.chmod(path, mode)
        elif os.path.isdir(like):
            self._copy_rights(like, path)

    def _copy_rights(self, source: str, path: str) -> None:
        status = os.stat(source)
        mode = stat.S_IMODE(status.st_mode)
        if self._plan.is_root:
            os.chown(path, status.st_uid, status.st_gid)
        else:
            # The copy can only belong to the user, so its owner gets just what the user may do to the source.
            # `access` leaves our capabilities out of account.
            mode = mode & ~stat.S_IRWXU | sum(
                bit for use, bit in _OWNER_BITS.items() if os.access(source, use)
            )
        os.chmod(path, mode)

    def _write_mask(self, mask: Mask) -> None:
        number, layer = self._layer_above(mask.path)
        inside = mask.path.removeprefix(layer.target.rstrip("/"))
        for folder in reversed(parents(inside)):
            if not os.path.isdir(f"mask/{number}{folder}"):
                self._make_folder(f"mask/{number}{folder}", mask.path.removesuffix(inside) + folder, None)
        path = f"mask/{number}{inside}"
        actions: dict[str, Callable[[], object]] = {
            "absent": lambda: os.mknod(path, stat.S_IFCHR, 0),
            "link": lambda: os.symlink(mask.value, path),
            "text": lambda: _write_text(path, mask.value),
            "copy": lambda: shutil.copy2(mask.path, path),
        }
        actions.get(mask.becomes, lambda: self._make_folder(path, mask.path, mask.mode))()
        if mask.becomes in ("text", "copy") and os.path.isfile(mask.path):
            self._copy_rights(mask.path, path)
        elif mask.becomes == "empty":
            os.setxattr(path, self._opaque, b"y")

    def _layer_above(self, path: str) -> tuple[int, LayerPlan]:
        above = [
            (number, layer)
            for number, layer in enumerate(self._plan.layers)
            if layer.target != path and is_within(path, layer.target)
        ]
        return above[-1]

    def _make_devices(self) -> None:
        os.mkdir("dev")
        mount("tmpfs", "dev", "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=755,size=64k")
        for name in _DEVICES:
            _write_text(f"dev/{name}", "")
            syscalls.bind_read_only(f"/dev/{name}", f"dev/{name}")  # or a chmod would reach the host's
        for name, target in _DEVICE_LINKS.items():
            os.symlink(target, f"dev/{name}")
        os.mkdir("dev/pts")
        os.mkdir("dev/mqueue")
        self._make_folder("dev/shm", "", 0o1777)
        syscalls.make_read_only("dev")

    def _mount_kernel_folders(self) -> None:
        mount("dev", "root/dev", flags=MS_BIND | MS_REC)
        mount(
            "devpts", "root/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620"
        )
        mount("shm", "root/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777,size=1g")
        with suppress(OSError):  # a kernel without it has no such queues either
            mount("mqueue", "root/dev/mqueue", "mqueue", _INERT)
        mount("proc", "root/proc", "proc", _INERT)
        for name in _READ_ONLY_IN_PROC:
            with suppress(FileNotFoundError):
                syscalls.bind_read_only(f"root/proc/{name}", f"root/proc/{name}")
        for name in _BLANK_IN_PROC:
            with suppress(FileNotFoundError):
                mount("dev/null", f"root/proc/{name}", flags=MS_BIND)
        with suppress(PermissionError):  # refused where the host's own /sys is partly covered
            mount("sysfs", "root/sys", "sysfs", _INERT | MS_RDONLY)


def _open_folder(path: str) -> int:
    return os.open(path, os.O_DIRECTORY)


def _write_text(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)
