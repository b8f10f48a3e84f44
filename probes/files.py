"""What a path holds, and how two such entries differ."""

import errno
import hashlib
import os
import stat
from dataclasses import dataclass, field, fields
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

BLOCK = 1 << 20
LARGE_FILE = 64 * BLOCK
MOST_DEVIATIONS = 250_000
SECOND_NS = 1_000_000_000

# Filesystems and tools that keep only whole seconds can put two readings of one moment this far apart.
_CLOCK_SLACK_NS = 2 * SECOND_NS
# These are the bookkeeping of the filesystem or the host, and not what a task wrote.
_FOREIGN_XATTRS = (
    *("trusted.overlay.", "user.overlay.", "user.fuseoverlayfs.", "user.containers."),
    *("security.selinux", "security.SMACK64", "security.ima", "security.evm"),
)

_TYPES = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "link",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
}


@dataclass(frozen=True, slots=True)
class Entry:
    type: str
    mode: int
    uid: int = 0
    gid: int = 0
    size: int = 0
    content: str = ""
    """A file's digest or a link's target. Empty for a file that was only seen to be removed."""
    mtime_ns: int | None = field(default=None, compare=False)
    """No part of what an entry is, since every rewrite has another. None leaves it to the clock."""
    ctime_ns: int = field(default=0, compare=False)
    links: int = field(default=1, compare=False)
    """How many names a regular file has."""
    same_file_as: str = ""
    """Another name of this file, if it is a hard link."""
    xattrs: tuple[tuple[str, str], ...] = ()
    """Its extended attributes, sorted by name, with their values in hexadecimal."""
    is_unlinked: bool = False
    """It is as the snapshot has it, but no longer shares its file with other names."""

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        """Every capture crosses from one process to another, and a dataclass's own way is much slower."""
        return Entry, _values_of_entry(self)

    @property
    def is_timed(self) -> bool:
        """The time of a pipe, a socket or a device says only when it was last used."""
        return self.type in ("file", "link", "folder")

    def has_time_of(self, other: "Entry") -> bool:
        """A time that was put back by a tool that takes only whole seconds counts as the same."""
        if self.mtime_ns is None or not self.is_timed:
            return True
        return other.mtime_ns in (self.mtime_ns, self.mtime_ns // SECOND_NS * SECOND_NS)

    def has_clock_time(self, age_ns: int) -> bool:
        """Whether a write can have given it its time, on a machine of this age. Otherwise it was set.

        A write sets mtime and ctime together, and a later chmod or rename moves only ctime. Comparing
        the two needs no agreement between the machine's clock and ours.
        """
        return self.mtime_ns is None or 0 <= self.ctime_ns - self.mtime_ns <= age_ns + _CLOCK_SLACK_NS


_values_of_entry = attrgetter(*(entry_field.name for entry_field in fields(Entry)))


class Deviation(NamedTuple):
    """A path that differs from the snapshot. None stands for absent."""

    base: Entry | None
    now: Entry | None

    def differs(self, since_ns: int = 0) -> bool:
        """Engines give some files a new time in each machine, so a time alone counts only if it changed
        after `since_ns`. A folder's time counts only if it was set, since it follows every child."""
        base, now = self
        if base is None or now is None:
            return base is not now
        if base != now:
            return True
        if base.has_time_of(now) or now.ctime_ns <= since_ns:
            return False
        return now.type != "folder" or not now.has_clock_time(max(now.ctime_ns - base.ctime_ns, 0))


class Placement(NamedTuple):
    """An order to make a path hold an entry, or to remove it."""

    path: str
    entry: Entry | None
    data: bytes = b""


def entry_from(
    st_mode: int,
    uid: int,
    gid: int,
    size: int,
    mtime_ns: int,
    content: str = "",
    ctime_ns: int = 0,
    links: int = 1,
) -> Entry:
    kind = _TYPES.get(stat.S_IFMT(st_mode), "device")
    if kind != "file":
        size, links = 0, 1
    return Entry(kind, stat.S_IMODE(st_mode), uid, gid, size, content, mtime_ns, ctime_ns, links)


def read_xattrs(file: str | int) -> tuple[tuple[str, str], ...]:
    """As `Entry.xattrs`, of a path or an open file. Empty where there are none that this user may read."""
    is_open = isinstance(file, int)
    try:
        if not (names := os.listxattr(file, follow_symlinks=is_open)):
            return ()
        own = sorted(name for name in names if not name.startswith(_FOREIGN_XATTRS))
        return tuple((name, os.getxattr(file, name, follow_symlinks=is_open).hex()) for name in own)
    except OSError:
        return ()


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_open_file(descriptor: int, size: int) -> str:
    if size <= LARGE_FILE:
        return digest_of(os.pread(descriptor, size, 0))
    # Zero blocks are left out, so a terabyte of holes costs nothing and their layout does not matter.
    digest, offset = hashlib.sha256(), 0
    while offset < size:
        try:
            offset = os.lseek(descriptor, offset, os.SEEK_DATA) // BLOCK * BLOCK
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            break
        block = os.pread(descriptor, BLOCK, offset)
        if block.count(0) != len(block):
            digest.update(offset.to_bytes(8) + block)
        offset += BLOCK
    return digest.hexdigest()


def describe_change(before: Entry | None, after: Entry | None) -> str:
    if before is None:
        return "added"
    if after is None:
        return "removed"
    if before.type != after.type:
        return "type"
    differences = {
        "link target" if after.type == "link" else "content": (before.size, before.content)
        != (after.size, after.content),
        "mode": before.mode != after.mode,
        "owner": (before.uid, before.gid) != (after.uid, after.gid),
        "hard link": (before.same_file_as, before.is_unlinked) != (after.same_file_as, after.is_unlinked),
        "extended attributes": before.xattrs != after.xattrs,
    }
    return ", ".join(name for name, differs in differences.items() if differs) or "time"


@lru_cache(maxsize=1 << 14)
def _parent(path: str) -> str:
    """Cached so that the paths of a deep tree share their parents' texts, and each text is hashed once."""
    return path.rpartition("/")[0]


def parents(path: str) -> list[str]:
    """The folders above an absolute path, nearest first, without the root."""
    found = []
    while path := _parent(path):
        found.append(path)
    return found
