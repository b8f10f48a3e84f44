"""Choose leftovers that can all be on one machine at once."""

from collections.abc import Iterable

from auditor.analysis.evidence import Version
from probes.files import Entry, parents


class Packing:
    def __init__(self, versions: Iterable[Version] = ()) -> None:
        self.versions: dict[Version, None] = {}
        self._keys: set[str] = set()
        self._paths: dict[str, Entry | None] = {}
        self._folders_in_use: set[str] = set()
        self.add_what_fits(versions)

    def add_what_fits(self, versions: Iterable[Version]) -> None:
        for version in versions:
            self.add(version)

    def add(self, version: Version) -> bool:
        """Whether it is on the machine now."""
        if version in self.versions:
            return True
        leftover = version.leftover
        # Any number of processes may have one command line.
        keys = {leftover.key, *(f"port:{it}" for it in leftover.other_ports)} - {f"process:{leftover.name}"}
        if keys & self._keys or any(self._clashes(*file) for file in leftover.files):
            return False
        self.versions[version] = None
        self._keys |= keys
        self._paths.update(leftover.files)
        self._folders_in_use.update(it for path, entry in leftover.files if entry for it in parents(path))
        return True

    def _clashes(self, path: str, entry: Entry | None) -> bool:
        if self._paths.get(path, entry) != entry or (path in self._folders_in_use and not _is_folder(entry)):
            return True
        return entry is not None and any(
            it in self._paths and not _is_folder(self._paths[it]) for it in parents(path)
        )


def _is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.type == "folder"
