"""Tell which of the changed paths are names of one file."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from probes.files import Deviation

Inode = tuple[int, int]
"""An inode's number, and one that tells it from that inode of another filesystem."""


def mark_hard_links(found: dict[str, Deviation], names: Mapping[Inode, Iterable[str]]) -> None:
    """Points each name at one of them, which is the snapshot's own where there is one."""
    for paths in names.values():
        first, *others = sorted(paths, key=lambda it: (it in found, it))
        for path in others:
            if path in found and (now := found[path].now):
                found[path] = Deviation(found[path].base, replace(now, same_file_as=first))
