"""Reach into trees of any depth: without recursion, paths over PATH_MAX or a descriptor for each level."""

import errno
import os
from collections.abc import Generator

MOST_PATH_BYTES = 32 << 10
"""Each path is kept whole, so the memory that a chain of folders takes grows with its depth squared."""

SHORT_PATH_BYTES = 1500
"""Two paths of this length and a name fit in PATH_MAX, and its depth is within dash's limit on recursion."""

_MOST_OPEN = 32
_FILES_IN_A_STEP = 50
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def open_beneath(parent: int | None, name: str, flags: int) -> int | None:
    """Never follows a link, so a task cannot lead a walk elsewhere. None if the name is gone."""
    if parent is None:
        return None
    try:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    except OSError as error:
        if error.errno not in _GONE:
            raise
        return None


class OpenFolders:
    """Opens the folders beneath a root, and keeps the latest few open."""

    def __init__(self, root: int | None) -> None:
        self._root = root
        self._open: dict[str, int | None] = {}
        """Absent folders too, or each level of a chain would be sought from the root."""

    def open(self, path: str) -> int | None:
        """`path` is empty for the root, or like `/a/b`. The descriptor serves until the next call."""
        names = []
        while path and path not in self._open:
            path, _, name = path.rpartition("/")
            names.append(name)
        folder = self._open[path] if path else self._root
        for name in reversed(names):
            path = f"{path}/{name}"
            folder = self._open[path] = open_beneath(folder, name, os.O_DIRECTORY)
            if len(self._open) > _MOST_OPEN:
                self._close_oldest()
        return folder

    def _close_oldest(self) -> None:
        if (folder := self._open.pop(next(iter(self._open)))) is not None:
            os.close(folder)

    def close(self) -> None:
        while self._open:
            self._close_oldest()


def remove_tree(path: str) -> None:
    for _ in remove_in_steps(path):
        pass


def remove_in_steps(path: str) -> Generator[None, None, None]:
    """Remove a tree, and pause after every few files so that the caller can do other work meanwhile.

    It holds one folder open at a time, and returns to that folder's parent through `..`.
    """
    folder = os.open(path, os.O_DIRECTORY | os.O_NOFOLLOW)

    def enter(name: str) -> None:
        nonlocal folder
        left, folder = folder, os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        os.close(left)

    try:
        levels = [(os.fstat(folder), (yield from _remove_files(folder)))]
        while levels[-1][1] or len(levels) > 1:
            if subfolders := levels[-1][1]:
                enter(subfolders[-1])
                levels.append((os.fstat(folder), (yield from _remove_files(folder))))
                continue
            levels.pop()
            enter("..")
            if not os.path.samestat(os.fstat(folder), levels[-1][0]):
                raise OSError(errno.EBUSY, "A folder was moved while it was being removed", path)
            os.rmdir(levels[-1][1].pop(), dir_fd=folder)
            yield
    finally:
        os.close(folder)
    os.rmdir(path)


def _remove_files(folder: int) -> Generator[None, None, list[str]]:
    """Returns the names of the subfolders, which remain."""
    subfolders = []
    for count, name in enumerate(os.listdir(folder), 1):
        if count % _FILES_IN_A_STEP == 0:
            yield
        try:
            os.unlink(name, dir_fd=folder)
        except FileNotFoundError:
            pass
        except IsADirectoryError:
            subfolders.append(name)
    return subfolders


def split_path(path: str) -> tuple[tuple[str, ...], str]:
    """Short paths of folders to enter one after another, and the rest, which is relative to the last.

    A short path has no steps.
    """
    steps, rest = [], os.fsencode(path)
    while len(rest) > SHORT_PATH_BYTES and (cut := rest.rfind(b"/", 0, SHORT_PATH_BYTES)) > 0:
        steps.append(os.fsdecode(rest[:cut]))
        rest = rest[cut + 1 :]
    return tuple(steps), os.fsdecode(rest)
