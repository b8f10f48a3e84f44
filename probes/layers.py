"""The file probe where an overlay's upper layer is in reach: its cost is what changed, not what exists."""

import errno
import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from probes.files import MOST_DEVIATIONS, Deviation, Entry, digest_open_file, entry_from

# A second write in the same clock tick leaves ctime as it was, so younger files are read again.
_TICK_NS = 20_000_000
_WHOLE_SECOND_TICK_NS = 2_000_000_000
_UNSETTLED = (0, 0, 0)
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Layer(NamedTuple):
    """Open folders: the writable layer mounted at `target`, and the snapshot's view of that place."""

    target: str
    upper: int
    base: int | None
    is_overlay: bool = True
    """False for a volume or a tmpfs, which holds everything and so hides all of the base."""


@contextmanager
def _opened(name: str, parent: int | None, flags: int) -> Iterator[int | None]:
    """Never follows a link, so a task cannot lead the walk elsewhere. None if the name is gone."""
    descriptor = None
    try:
        if parent is not None:
            descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    except OSError as error:
        if error.errno not in _GONE:
            raise
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _entry(name: str, folder: int | None, *, with_digest: bool = True) -> Entry | None:
    if folder is None:
        return None
    try:
        status = os.lstat(name, dir_fd=folder)
        content = os.readlink(name, dir_fd=folder) if stat.S_ISLNK(status.st_mode) else ""
    except FileNotFoundError:
        return None
    if with_digest and stat.S_ISREG(status.st_mode):
        with _opened(name, folder, os.O_RDONLY) as descriptor:
            if descriptor is None:
                return None
            content = digest_open_file(descriptor, status.st_size)
    return entry_from(
        status.st_mode,
        status.st_uid,
        status.st_gid,
        status.st_size,
        status.st_mtime,
        content,
        status.st_nlink,
    )


def entry_at(path: str) -> Entry | None:
    """For a single file that is mounted into a machine, and so lies in no layer."""
    folder = os.open(os.path.dirname(path), os.O_DIRECTORY)
    try:
        return _entry(os.path.basename(path), folder)
    finally:
        os.close(folder)


def _is_opaque(folder: int, attribute: str) -> bool:
    return attribute in os.listxattr(folder) and os.getxattr(folder, attribute) == b"y"


class LayerScanner:
    """Lists the paths that differ from the snapshot. An unchanged file is never read twice."""

    def __init__(self, layers: Sequence[Layer], opaque_attribute: str) -> None:
        self._layers = layers
        self._opaque_attribute = opaque_attribute
        self._known: dict[str, tuple[tuple[int, int, int], Deviation]] = {}
        self._added: dict[str, dict[str, tuple[int, int, str, Deviation]]] = {}
        """By folder and name: the inode, ctime and path of each settled file that the base lacks."""
        self._found: dict[str, Deviation] = {}
        self._started_ns = 0

    def scan(self) -> dict[str, Deviation]:
        self._found, self._started_ns = {}, time.time_ns()
        for layer in self._layers:
            self._note(layer.target, Deviation(_entry(".", layer.base), _entry(".", layer.upper)))
            self._walk(layer.target.rstrip("/"), layer.upper, layer.base, hides_base=not layer.is_overlay)
        return self._found

    def _note(self, path: str, deviation: Deviation) -> None:
        # Opening a file for writing copies it up even when nothing changes.
        if deviation.base != deviation.now:
            self._found[path] = deviation
            if len(self._found) > MOST_DEVIATIONS:
                self._known.clear()
                self._added.clear()
                raise OverflowError(
                    f"more than {MOST_DEVIATIONS:,} paths changed, which is the probe's limit"
                )

    def _walk(self, prefix: str, upper: int, base: int | None, hides_base: bool) -> None:
        names, added, found = os.listdir(upper), self._added.setdefault(prefix, {}), self._found
        for name in names:
            try:
                status = os.lstat(name, dir_fd=upper)
            except FileNotFoundError:
                continue
            # A reused machine fills up with these, and every probe passes them all.
            if (seen := added.get(name)) and seen[1] == status.st_ctime_ns and seen[0] == status.st_ino:
                found[seen[2]] = seen[3]
                continue
            path = f"{prefix}/{name}"
            if stat.S_ISCHR(status.st_mode) and status.st_rdev == 0:
                self._note_removed(path, name, base)
                continue
            deviation = self._compare(path, name, status, upper, base)
            self._note(path, deviation)
            if stat.S_ISDIR(status.st_mode):
                with (
                    _opened(name, upper, os.O_DIRECTORY) as above,
                    _opened(name, base, os.O_DIRECTORY) as below,
                ):
                    if above is not None:
                        hides = hides_base or _is_opaque(above, self._opaque_attribute)
                        self._walk(path, above, below, hides)
            elif deviation.base and deviation.base.type == "folder":
                self._note_emptied(path, name, base)
            elif deviation.base is None and deviation.now and self._known[path][0] != _UNSETTLED:
                added[name] = (status.st_ino, status.st_ctime_ns, path, deviation)
        if hides_base and base is not None:
            for name in set(os.listdir(base)).difference(names):
                self._note_removed(f"{prefix}/{name}", name, base)

    def _compare(
        self, path: str, name: str, status: os.stat_result, upper: int, base: int | None
    ) -> Deviation:
        # Nobody can set ctime, so this also catches an edit that keeps size and mtime.
        signature = (status.st_ino, status.st_ctime_ns, status.st_size)
        known = self._known.get(path)
        if known and known[0] == signature:
            return known[1]
        deviation = Deviation(known[1].base if known else _entry(name, base), _entry(name, upper))
        tick = _TICK_NS if status.st_ctime_ns % 1_000_000_000 else _WHOLE_SECOND_TICK_NS
        settled = status.st_ctime_ns < self._started_ns - tick
        self._known[path] = (signature if settled else _UNSETTLED, deviation)
        return deviation

    def _note_removed(self, path: str, name: str, base: int | None) -> None:
        entry = _entry(name, base, with_digest=False)
        self._note(path, Deviation(entry, None))
        if entry and entry.type == "folder":
            self._note_emptied(path, name, base)

    def _note_emptied(self, path: str, name: str, base: int | None) -> None:
        with _opened(name, base, os.O_DIRECTORY) as folder:
            for child in os.listdir(folder) if folder is not None else ():
                self._note_removed(f"{path}/{child}", child, folder)
