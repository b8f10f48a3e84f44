"""A disk of limited size for one machine's writes, and the evidence that a disk filled up."""

import fcntl
import os
import shutil
import struct
import subprocess
from typing import NamedTuple

from auditor.machines.local.syscalls import MS_NODEV, mount

HOST_RESERVE = 256 << 20
"""Without a limit of its own, a phase is ended when it has left the host's disk less than this."""

_NEARLY_FULL = 1 << 20
_LOOP_CTL_GET_FREE, _LOOP_CONFIGURE, _LO_FLAGS_AUTOCLEAR = 0x4C82, 0x4C0A, 4
_LOOP_TRIES = 20
_LEAN_EXT4 = ("-q", "-F", "-m0", "-O", "^has_journal,^resize_inode", "-E", "lazy_itable_init=1,nodiscard")


class Disk(NamedTuple):
    size: int
    mkfs: str | None
    """The path of mkfs.ext4, or None where the disk is a tmpfs."""

    def mount(self, folder: str) -> None:
        if self.mkfs is None:
            mount("tmpfs", folder, "tmpfs", MS_NODEV, f"size={self.size},mode=700")
            return
        with open(f"{folder}.img", "w+b") as image:
            image.truncate(self.size)
            subprocess.run([self.mkfs, *_LEAN_EXT4, image.name], capture_output=True, check=False)
            with open("/dev/loop-control") as control:
                for tries_left in reversed(range(_LOOP_TRIES)):  # another process may take the device first
                    with open(f"/dev/loop{fcntl.ioctl(control, _LOOP_CTL_GET_FREE)}", "r+b") as device:
                        # With autoclear, the kernel frees the device when the machine's mount goes.
                        config = struct.pack("II52xI240x", image.fileno(), 0, _LO_FLAGS_AUTOCLEAR)
                        try:
                            fcntl.ioctl(device, _LOOP_CONFIGURE, config)
                        except OSError:
                            if not tries_left:
                                raise
                            continue
                        mount(device.name, folder, "ext4", MS_NODEV, "noinit_itable,nobarrier")
                        return


def choose(size: int | None, has_memory_limit: bool) -> Disk | None:
    if size is None:
        return None
    mkfs = shutil.which("mkfs.ext4", path="/usr/sbin:/sbin")
    if mkfs and os.geteuid() == 0 and os.access("/dev/loop-control", os.W_OK):
        return Disk(size, mkfs)
    # Files on a tmpfs count against the memory limit, which would turn a full disk into a kill.
    return None if has_memory_limit else Disk(size, None)


class Gauge:
    """Watches the disk during one command. A disk that an earlier task filled is no evidence by itself."""

    def __init__(self, is_limited: bool) -> None:
        self._is_limited = is_limited
        self._was_full = self._is_full()
        self._free_at_start = shutil.disk_usage("/").free
        self._filled = False

    def _is_full(self) -> bool:
        status = os.statvfs("/")
        return status.f_bavail * status.f_frsize < _NEARLY_FULL or bool(
            status.f_files and not status.f_favail
        )

    def endangers_host(self) -> bool:
        self._filled |= not self._was_full and self._is_full()
        if self._is_limited:
            return False
        endangers = shutil.disk_usage("/").free < min(HOST_RESERVE, self._free_at_start // 2)
        self._filled |= endangers
        return endangers

    def shows_full_disk(self, output: bytes) -> bool:
        self.endangers_host()
        return self._filled or (b"No space left on device" in output and (self._is_limited or self._was_full))
