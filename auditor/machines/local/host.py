"""What this host is, whether it has changed, and why it may refuse namespaces."""

import glob
import hashlib
import os
import platform
from contextlib import suppress
from pathlib import Path

from auditor.machines.local.tools import path_folders

_SYSTEM_PACKAGES = (
    *("/var/lib/dpkg/status", "/lib/apk/db/installed"),
    *("/var/lib/rpm/rpmdb.sqlite", "/var/lib/pacman/local"),
)
_PACKAGES_BESIDE_TOOLS = (
    *("lib/python*/*-packages", "versions/*/lib/python*/site-packages"),
    *("lib/node_modules", "conda-meta"),
)
_SYSTEM_FOLDERS = ("/etc", "/opt", "/usr", "/var")


def describe() -> str:
    system = "Linux"
    with suppress(OSError):
        system = platform.freedesktop_os_release().get("PRETTY_NAME", system)
    return f"{system}, kernel {platform.release()}, {platform.machine()}"


def inventory() -> dict[str, tuple[int, int]]:
    """Size and mtime of each tool on PATH and each installed package."""
    folders = {os.path.realpath(folder) for folder in path_folders()}
    prefixes = {glob.escape(os.path.dirname(folder)) for folder in folders}
    for prefix in prefixes:
        for pattern in _PACKAGES_BESIDE_TOOLS:
            folders.update(glob.glob(f"{prefix}/{pattern}"))
    paths = list(_SYSTEM_PACKAGES)
    for folder in folders:
        with suppress(OSError):
            names = os.listdir(folder)
            paths += [f"{folder}/{name}" for name in names if not name.startswith((".", "__pycache__"))]
    found = {}
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            # A package's folder changes whenever Python first caches its bytecode.
            by_name_alone = os.path.isdir(path) and not path.endswith(("-info", "/local"))
            found[path] = (0, 0) if by_name_alone else (status.st_size, status.st_mtime_ns)
    return found


def fingerprint(found: dict[str, tuple[int, int]]) -> str:
    return "host:" + hashlib.sha256(ascii((describe(), sorted(found.items()))).encode()).hexdigest()[:32]


def unwritable_system_folders() -> list[str]:
    return [folder for folder in _SYSTEM_FOLDERS if os.path.isdir(folder) and not os.access(folder, os.W_OK)]


def _setting(name: str, proc: str) -> str:
    with suppress(OSError):
        return Path(proc, "sys", *name.split(".")).read_text().strip()
    return ""


def explain_refusal(error: str, proc: str = "/proc") -> str:
    """Name the setting that most likely made the kernel refuse a machine. We never change such a setting."""
    if _setting("user.max_user_namespaces", proc) == "0":
        cause = "user namespaces are switched off (user.max_user_namespaces = 0)"
    elif _setting("kernel.unprivileged_userns_clone", proc) == "0":
        cause = "user namespaces are for root only (kernel.unprivileged_userns_clone = 0)"
    elif _setting("kernel.apparmor_restrict_unprivileged_userns", proc) == "1":
        cause = "AppArmor denies all in a user namespace (kernel.apparmor_restrict_unprivileged_userns = 1)"
    elif "No such device" in error or "Invalid argument" in error:
        cause = (
            f"the kernel refused an overlay, which needs Linux 5.11 or later (this is {platform.release()})"
        )
    elif "No space left" in error:
        cause = "the disk is full, or a limit on namespaces (user.max_*_namespaces) is reached"
    else:
        cause = "this process may not make namespaces or mounts, as in a container with default settings"
    return (
        f"The local machine cannot start: {cause}. The kernel said: {error}.\n"
        "Ways out: use --machine docker; run as root; start a surrounding container with --privileged; "
        "or ask the host's owner to allow user namespaces. Tasks never run on the host itself."
    )
