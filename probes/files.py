"""What a path holds, and how two such entries differ."""

import errno
import hashlib
import os
import stat
from dataclasses import dataclass, field
from typing import NamedTuple

BLOCK = 1 << 20
LARGE_FILE = 64 * BLOCK
MOST_DEVIATIONS = 250_000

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
    mtime: float = field(default=0, compare=False)
    """Restored with the file, but no difference by itself: every rewrite would be one."""
    links: int = field(default=1, compare=False)
    """How many names a regular file has."""


class Deviation(NamedTuple):
    """A path that differs from the snapshot. None stands for absent."""

    base: Entry | None
    now: Entry | None


class Placement(NamedTuple):
    """An order to make a path hold an entry, or to remove it."""

    path: str
    entry: Entry | None
    data: bytes = b""


def entry_from(
    st_mode: int, uid: int, gid: int, size: int, mtime: float, content: str = "", links: int = 1
) -> Entry:
    kind = _TYPES.get(stat.S_IFMT(st_mode), "device")
    if kind != "file":
        size, links = 0, 1
    return Entry(kind, stat.S_IMODE(st_mode), uid, gid, size, content, mtime, links)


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
    }
    return ", ".join(name for name, differs in differences.items() if differs)


def parents(path: str) -> list[str]:
    """The folders above an absolute path, nearest first, without the root."""
    found = []
    while path := path.rpartition("/")[0]:
        found.append(path)
    return found
