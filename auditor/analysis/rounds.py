"""Choose what goes on the machine together in a round of the hunt."""

from collections.abc import Collection, Iterable, Iterator

from auditor.analysis.pool import Origin, Pool, Version, presence
from auditor.running.lanes import Attempt
from probes.files import Entry, parents
from probes.leftovers import Leftover


class _Packing:
    """Leftovers that can all be on one machine at once."""

    def __init__(self) -> None:
        self.versions: dict[Version, None] = {}
        self._keys: set[str] = set()
        self._paths: dict[str, Entry | None] = {}
        self._folders_in_use: set[str] = set()

    def add(self, version: Version) -> bool:
        leftover = version.leftover
        keys = (
            set()
            if leftover.kind == "process"
            else {leftover.key, *(f"port:{it}" for it in leftover.other_ports)}
        )
        if (
            version in self.versions
            or keys & self._keys
            or any(self._clashes(*file) for file in leftover.files)
        ):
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


def _by_priority(pool: Pool) -> Iterator[Version]:
    """What has piled up at the end of a lane, then what tasks leave alone, then the steps between."""
    for versions in pool.by_key.values():
        if joint := [it for it in versions if it.is_joint and it.leftover.saved and len(versions) > 1]:
            yield max(joint, key=lambda it: max(origin.history.position for origin in it.origins))
    for origin in sorted(pool.origins, key=lambda it: (not it.is_alone, it.number)):
        yield from origin.versions


def next_round(pool: Pool, needed: Collection[Version]) -> list[Version]:
    """As many needed versions as fit together, and around them all else that fits and is cheap."""
    packing = _Packing()
    candidates = list(dict.fromkeys(_by_priority(pool)))
    makers: dict[Origin, None] = {}
    for version in candidates:
        if version in needed and packing.add(version):
            makers[version.origins[0]] = None
    # What was left in one attempt belongs together, as a file does with its checksum.
    for version in (*(it for origin in makers for it in origin.versions), *candidates):
        if version.leftover.saved:
            packing.add(version)
    return list(packing.versions)


def _size(leftover: Leftover) -> int:
    return sum(entry.size for _, entry in leftover.files if entry)


def interrupted_writers(pool: Pool, reused_lanes: Iterable[list[Attempt]]) -> set[tuple[str, ...]]:
    """Groups of tasks that write one file, where another task emptied it between them in every order.

    What they would pile up together has not been seen yet, so they are run once without it.
    """
    cleaners: dict[str, set[str]] = {}
    lanes = list(reused_lanes)
    for attempts in lanes:
        for attempt, (ended, left) in zip(attempts, presence(attempts), strict=True):
            sizes = {leftover.key: _size(leftover) for leftover in left}
            for old in ended:
                if old.kind == "file" and _size(old):
                    alone = any(
                        attempt.task in it.sources for it in pool.by_key.get(old.key, ()) if not it.is_joint
                    )
                    if not alone or sizes.get(old.key, 0) < _size(old) / 2:
                        cleaners.setdefault(old.key, set()).add(attempt.task)
    groups = set()
    for key, emptiers in cleaners.items():
        writers = {
            task for it in pool.by_key.get(key, ()) if not it.is_joint for task in it.sources
        } - emptiers
        orders = [
            [it.task for it in attempts if it.task in writers or it.task in emptiers] for attempts in lanes
        ]
        if len(writers) > 1 and all(_is_interrupted(order, writers) for order in orders):
            groups.add(tuple(task for task in orders[0] if task in writers))
    return groups


def _is_interrupted(order: list[str], writers: set[str]) -> bool:
    places = [place for place, task in enumerate(order) if task in writers]
    return bool(places) and places[-1] - places[0] >= len(places)
