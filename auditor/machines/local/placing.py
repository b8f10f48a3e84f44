"""Read and write files from inside a machine."""

import os
import shutil
import stat
from collections.abc import Collection, Sequence
from contextlib import suppress

from probes.files import LARGE_FILE, Entry, Placement, parents


def read(paths: Collection[str]) -> dict[str, bytes]:
    found = {}
    for path in paths:
        with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size <= LARGE_FILE:
                found[path] = file.read(LARGE_FILE)
    return found


def write(placements: Sequence[Placement]) -> None:
    for path, entry, data in placements:
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        if is_folder and not (entry and entry.type == "folder"):
            shutil.rmtree(path)
        elif not is_folder and not (entry and entry.type == "file" and _can_rewrite(path)):
            with suppress(FileNotFoundError, NotADirectoryError):
                os.unlink(path)
        if entry:
            _make_parents(path)
            _create(path, entry, data)


def _can_rewrite(path: str) -> bool:
    """In place where possible, so that a daemon that holds the file open still sees it."""
    with suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
            os.close(os.open(path, os.O_WRONLY | os.O_NOFOLLOW))
            return True
    return False


def _make_parents(path: str) -> None:
    if not os.path.isdir(os.path.dirname(path)):
        for folder in reversed(parents(path)):
            if not os.path.isdir(folder):
                with suppress(FileNotFoundError):
                    os.unlink(folder)
                os.mkdir(folder)


def _create(path: str, entry: Entry, data: bytes) -> None:
    if entry.type == "link":
        os.symlink(entry.content, path)
    elif entry.type == "folder":
        os.makedirs(path, exist_ok=True)
    elif entry.type == "file":
        with open(path, "wb") as file:
            file.write(data)
    else:
        os.mknod(path, stat.S_IFSOCK if entry.type == "socket" else stat.S_IFIFO)
    # Without root, the machine knows only its own user.
    with suppress(OSError):
        os.lchown(path, entry.uid, entry.gid)
    if entry.type != "link":
        os.chmod(path, entry.mode)
    if entry.mtime:
        os.utime(path, (entry.mtime, entry.mtime), follow_symlinks=False)
