"""Tell which paths have become names of one file, and which have ceased to be."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from probes.files import Deviation, Entry

Inode = tuple[int, int]
"""An inode's number, and one that tells it from that inode of another filesystem."""


def may_be_relinked(deviation: Deviation) -> bool:
    """Whether a file is as the snapshot has it, except perhaps for the other names that it has."""
    base, now = deviation
    return base is not None and now is not None and max(base.links, now.links) > 1 and base == now


def mark_hard_links(
    found: dict[str, Deviation], names: Mapping[Inode, Iterable[str]], relinked: Mapping[str, Deviation]
) -> None:
    """Points each name at one of them, which is the snapshot's own where there is one.

    `relinked` has the paths for which `may_be_relinked` holds. Those whose links did change join `found`.
    """
    for paths in names.values():
        first, *others = sorted(paths, key=lambda path: (path in found, path))
        first_base = relinked[first].base if first in relinked else None
        for path in others:
            deviation = found.get(path)
            if deviation is None and path in relinked and not _are_one_file(first_base, relinked[path].base):
                deviation = relinked[path]
            if deviation and deviation.now:
                found[path] = Deviation(deviation.base, replace(deviation.now, same_file_as=first))
    for path, (base, now) in relinked.items():
        if now and now.links == 1:
            found[path] = Deviation(base, replace(now, is_unlinked=True))


def _are_one_file(one: Entry | None, other: Entry | None) -> bool:
    """Entries hold no inode, but all the names of one file show the same ctime and count of links."""
    if one is None or other is None:
        return False
    return one.links == other.links > 1 and one.ctime_ns == other.ctime_ns
