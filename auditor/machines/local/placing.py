"""Read and write files from inside a machine."""

import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from probes.files import LARGE_FILE, Entry, Placement, parents, read_xattrs
from probes.folders import remove_tree, split_path


@contextmanager
def _shortened(path: str, *, makes_parents: bool = False) -> Iterator[str]:
    """A name for the path that the kernel takes, however long the path is."""
    steps, rest = split_path(path)
    folder, prefix = None, ""
    try:
        for step in steps:
            if makes_parents:
                _make_folders(prefix + step)
            above, folder = folder, os.open(prefix + step, os.O_DIRECTORY)
            prefix = f"/proc/self/fd/{folder}/"
            if above is not None:
                os.close(above)
        if makes_parents:
            _make_folders(os.path.dirname(prefix + rest))
        yield prefix + rest
    finally:
        if folder is not None:
            os.close(folder)


def read(paths: Collection[str]) -> dict[str, bytes]:
    found = {}
    for path in paths:
        with (
            suppress(OSError),
            _shortened(path) as name,
            open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb") as file,
        ):
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size <= LARGE_FILE:
                found[path] = file.read(LARGE_FILE)
    return found


def write(placements: Sequence[Placement]) -> None:
    for placement in placements:
        _place(placement)
    for path, entry, _ in placements:
        if entry and entry.same_file_as:
            _link(entry.same_file_as, path)
    # Last, since every change within a folder gives it the clock's time.
    for path, entry, _ in placements:
        if entry and entry.mtime_ns is not None:
            with suppress(FileNotFoundError, NotADirectoryError), _shortened(path) as name:
                os.utime(name, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)


def _place(placement: Placement) -> None:
    path, entry, data = placement
    if entry is None:
        with suppress(FileNotFoundError, NotADirectoryError), _shortened(path) as name:
            _remove(name)
        return
    with _shortened(path, makes_parents=True) as name:
        if not (_is_folder(name) if entry.type == "folder" else entry.type == "file" and _can_rewrite(name)):
            _remove(name)
        _create(name, entry, data)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _remove(path: str) -> None:
    if _is_folder(path):
        remove_tree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _can_rewrite(path: str) -> bool:
    """In place where possible, so that a daemon that holds the file open still sees it."""
    with suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
            os.close(os.open(path, os.O_WRONLY | os.O_NOFOLLOW))
            return True
    return False


def _make_folders(path: str) -> None:
    if not os.path.isdir(path):
        for folder in (*reversed(parents(path)), path):
            if not os.path.isdir(folder):
                with suppress(FileNotFoundError):
                    os.unlink(folder)
                os.mkdir(folder)


def _create(path: str, entry: Entry, data: bytes) -> None:
    if entry.type == "link":
        os.symlink(entry.content, path)
    elif entry.type == "folder":
        with suppress(FileExistsError):
            os.mkdir(path)
    elif entry.type == "file":
        with open(path, "wb") as file:
            file.write(data)
    else:
        os.mknod(path, stat.S_IFSOCK if entry.type == "socket" else stat.S_IFIFO)
    # Without root, the machine knows only its own user.
    with suppress(OSError):
        os.lchown(path, entry.uid, entry.gid)
    # After chown, which clears a file's capabilities.
    present = read_xattrs(path)
    for name, _ in set(present).difference(entry.xattrs):
        os.removexattr(path, name, follow_symlinks=False)
    for name, value in set(entry.xattrs).difference(present):
        os.setxattr(path, name, bytes.fromhex(value), follow_symlinks=False)
    if entry.type != "link":
        os.chmod(path, entry.mode)


def _link(first: str, path: str) -> None:
    """If the first name is absent or holds other bytes, the path stays a copy."""
    contents = read([first, path])
    if len(contents) == 2 and contents[first] == contents[path]:
        with _shortened(first) as source, _shortened(path) as name:
            os.unlink(name)
            os.link(source, name)
