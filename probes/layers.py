"""The file probe where an overlay's upper layer is in reach: its cost is what changed, not what exists."""

import errno
import os
import stat
import time
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from probes.files import MOST_DEVIATIONS, Deviation, Entry, digest_open_file, entry_from, read_xattrs
from probes.folders import MOST_PATH_BYTES, OpenFolders, open_beneath
from probes.hard_links import Inode, mark_hard_links, may_be_relinked

# A second write in the same clock tick leaves ctime as it was, so younger files are read again.
_TICK_NS = 20_000_000
_WHOLE_SECOND_TICK_NS = 2_000_000_000
_UNSETTLED = (0, 0, 0)


class Layer(NamedTuple):
    """Open folders: the writable layer mounted at `target`, and the snapshot's view of that place."""

    target: str
    upper: int
    base: int | None
    is_overlay: bool = True
    """False for a volume or a tmpfs, which holds everything and so hides all of the base."""
    skipped: Collection[str] = ()
    """Folders in it, spelled like `/pts`, on which something else is mounted."""


class _Visit(NamedTuple):
    """A folder that is still to be listed."""

    path: str
    """Within its layer."""
    hides_base: bool
    is_removed: bool = False


class Touched(NamedTuple):
    """Every path at which something may have changed since the last scan, with no link among its folders."""

    paths: Collection[str]
    removed: Collection[str]
    """Those of them that may have been removed or renamed, with all that lies beneath."""


def _entry(name: str, folder: int | None, *, with_digest: bool = True) -> Entry | None:
    if folder is None:
        return None
    try:
        status = os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None
    return _entry_with_status(name, folder, status, with_digest=with_digest)


def _entry_with_status(
    name: str, folder: int, status: os.stat_result, *, with_digest: bool = True
) -> Entry | None:
    """None if the name has gone since its status was read."""
    if with_digest and stat.S_ISREG(status.st_mode):
        if (descriptor := open_beneath(folder, name, os.O_RDONLY)) is None:
            return None
        try:
            content, xattrs = digest_open_file(descriptor, status.st_size), read_xattrs(descriptor)
        finally:
            os.close(descriptor)
    else:
        try:
            content = os.readlink(name, dir_fd=folder) if stat.S_ISLNK(status.st_mode) else ""
        except FileNotFoundError:
            return None
        xattrs = read_xattrs(f"/proc/self/fd/{folder}/{name}")  # these calls take no folder's descriptor
    entry = entry_from(
        status.st_mode,
        status.st_uid,
        status.st_gid,
        status.st_size,
        status.st_mtime_ns,
        content,
        status.st_ctime_ns,
        status.st_nlink,
    )
    return replace(entry, xattrs=xattrs) if xattrs else entry


def entry_at(path: str) -> Entry | None:
    """For a single file that is mounted into a machine, and so lies in no layer."""
    folder = os.open(os.path.dirname(path), os.O_DIRECTORY)
    try:
        return _entry(os.path.basename(path), folder)
    finally:
        os.close(folder)


def _exists(name: str, folder: int) -> bool:
    try:
        os.lstat(name, dir_fd=folder)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENAMETOOLONG):
            raise
        return False
    return True


def _with_parents(paths: Collection[str]) -> set[str]:
    """These paths and every folder above them, without the root."""
    found = {"", "/"}
    for path in paths:
        while path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return found - {"", "/"}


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
        self._names: dict[Inode, list[str]] = {}
        self._relinked: dict[str, Deviation] = {}
        self._pending: list[_Visit] = []
        self._listed: set[str] = set()
        """The folders of the upper layers, as of the last scan."""
        self._only: dict[str, set[str]] = {}
        """In a rescan, the names to look at in each folder that was listed before."""
        self._unchanged: set[str] = set()
        self._made_ns, self._started_ns, self._since_ns = time.time_ns(), 0, 0
        self._roots = [_root_entry(layer) for layer in layers]

    def scan(self) -> dict[str, Deviation]:
        self._listed, self._only = set(), {}
        self._walk_layers()
        mark_hard_links(self._found, self._names, self._relinked)
        return self._found

    def rescan(self, touched: Touched, found: dict[str, Deviation]) -> dict[str, Deviation | None] | None:
        """How `found`, the state at the last scan, has changed. It costs what was touched, not what is there.

        None where paths that were not touched may have changed too, so that only `scan` can tell.
        """
        if not self._listed.isdisjoint(touched.removed):
            return None
        paths = _with_parents(touched.paths)
        earlier = (found[path].now for path in paths if path in found)
        if any(entry and entry.links > 1 for entry in earlier):
            return None
        self._only = {layer.target.rstrip("/"): set() for layer in self._layers}
        self._only |= {path: set() for path in paths & self._listed}
        for folder, _, name in (path.rpartition("/") for path in paths):
            if folder in self._only:
                self._only[folder].add(name)
        self._walk_layers()
        if self._names or self._relinked or len(found) + len(self._found) > MOST_DEVIATIONS:
            return None
        now = {path: self._found.get(path) for path in (*paths, *self._unchanged, *self._found)}
        return {path: deviation for path, deviation in now.items() if found.get(path) is not deviation}

    def _walk_layers(self) -> None:
        self._found, self._names, self._unchanged, self._started_ns = {}, {}, set(), time.time_ns()
        self._relinked = {}
        for layer, root in zip(self._layers, self._roots, strict=True):
            # Only a task writes to an upper layer, while the engine fills the others.
            self._since_ns = 0 if layer.is_overlay else self._made_ns
            self._note(layer.target, Deviation(root, _entry(".", layer.upper)))
            self._walk(layer)

    def _note(self, path: str, deviation: Deviation) -> None:
        # An engine that fills a volume may not keep the image's links, and that is no task's doing.
        if may_be_relinked(deviation) and deviation.now and deviation.now.ctime_ns > self._since_ns:
            self._relinked[path] = deviation
        # Opening a file for writing copies it up even when nothing changes.
        if deviation.differs(self._since_ns):
            self._found[path] = deviation
            if len(self._found) > MOST_DEVIATIONS:
                self._known.clear()
                self._added.clear()
                raise OverflowError(
                    f"more than {MOST_DEVIATIONS:,} paths changed, which is the probe's limit"
                )
        else:
            self._unchanged.add(path)

    def _walk(self, layer: Layer) -> None:
        self._pending = [_Visit("", hides_base=not layer.is_overlay)]
        with closing(OpenFolders(layer.upper)) as uppers, closing(OpenFolders(layer.base)) as bases:
            while self._pending:
                visit = self._pending.pop()
                if len(visit.path) > MOST_PATH_BYTES:
                    raise OverflowError(
                        f"a path is over {MOST_PATH_BYTES:,} bytes long, which is the probe's limit"
                    )
                if visit.path in layer.skipped:
                    continue
                prefix, base = layer.target.rstrip("/") + visit.path, bases.open(visit.path)
                if visit.is_removed:
                    self._note_removed(prefix, visit, base, os.listdir(base) if base is not None else ())
                elif (upper := uppers.open(visit.path)) is not None:
                    if visit.path and base is not None and _is_opaque(upper, self._opaque_attribute):
                        visit = visit._replace(hides_base=True)
                    self._list(prefix, visit, upper, base)

    def _list(self, prefix: str, visit: _Visit, upper: int, base: int | None) -> None:
        only, added, found = self._only.get(prefix), self._added.setdefault(prefix, {}), self._found
        names = os.listdir(upper) if only is None else [name for name in only if _exists(name, upper)]
        self._listed.add(prefix)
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
                self._note_removed(prefix, visit, base, [name])
                continue
            deviation = self._compare(path, name, status, upper, base)
            self._note(path, deviation)
            if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                self._names.setdefault((status.st_ino, status.st_dev), []).append(path)
            if stat.S_ISDIR(status.st_mode):
                self._pending.append(_Visit(f"{visit.path}/{name}", visit.hides_base))
            elif deviation.base and deviation.base.type == "folder":
                self._pending.append(_Visit(f"{visit.path}/{name}", True, is_removed=True))
            elif (
                not deviation.base
                and deviation.now
                and status.st_nlink == 1
                and self._known[path][0] != _UNSETTLED
            ):
                added[name] = (status.st_ino, status.st_ctime_ns, path, deviation)
        if visit.hides_base and base is not None:
            hidden = os.listdir(base) if only is None else [name for name in only if _exists(name, base)]
            self._note_removed(prefix, visit, base, set(hidden).difference(names))

    def _compare(
        self, path: str, name: str, status: os.stat_result, upper: int, base: int | None
    ) -> Deviation:
        # Nobody can set ctime, so this also catches an edit that keeps size and mtime.
        signature = (status.st_ino, status.st_ctime_ns, status.st_size)
        known = self._known.get(path)
        if known and known[0] == signature:
            return known[1]
        original = known[1].base if known else _entry(name, base)
        deviation = Deviation(original, _entry_with_status(name, upper, status))
        tick = _TICK_NS if status.st_ctime_ns % 1_000_000_000 else _WHOLE_SECOND_TICK_NS
        settled = status.st_ctime_ns < self._started_ns - tick
        self._known[path] = (signature if settled else _UNSETTLED, deviation)
        return deviation

    def _note_removed(self, prefix: str, visit: _Visit, base: int | None, names: Collection[str]) -> None:
        for name in names:
            entry = _entry(name, base, with_digest=False)
            self._note(f"{prefix}/{name}", Deviation(entry, None))
            if entry and entry.type == "folder":
                self._pending.append(_Visit(f"{visit.path}/{name}", True, is_removed=True))


def _root_entry(layer: Layer) -> Entry | None:
    """A layer's own folder is made anew for each machine, with only the snapshot's owner and mode."""
    base, made = _entry(".", layer.base), _entry(".", layer.upper)
    return base and made and replace(base, mtime_ns=made.mtime_ns, xattrs=made.xattrs)
