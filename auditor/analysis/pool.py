"""Every version of a leftover that the tasks of one machine were seen to leave, and who left it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from auditor.analysis.names import random_name_pattern
from auditor.running.lanes import Attempt, Lane, NewMachine
from probes.files import parents
from probes.leftovers import Leftover


class History(NamedTuple):
    """The tasks that really ran before an attempt."""

    order: tuple[str, ...]
    position: int
    fresh: bool
    """Each on a new machine, sharing only the mounts."""

    @property
    def tasks(self) -> tuple[str, ...]:
        return self.order[: self.position]


@dataclass(eq=False)
class Origin:
    """One attempt, as the maker of leftovers."""

    number: int
    attempt: Attempt
    history: History
    versions: list["Version"] = field(default_factory=list)

    @property
    def task(self) -> str:
        return self.attempt.task

    @property
    def is_alone(self) -> bool:
        return self.history.position == 0


@dataclass(eq=False)
class Version:
    """A leftover with one particular content. With a task, it makes an exposure."""

    number: int
    leftover: Leftover
    origins: list[Origin] = field(default_factory=list)

    @property
    def key(self) -> str:
        return self.leftover.key

    @property
    def is_joint(self) -> bool:
        """No task left it alone: it may take several together."""
        return not any(origin.is_alone for origin in self.origins)

    @cached_property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(it.task for it in self.origins if it.is_alone or self.is_joint))


class Meeting(NamedTuple):
    """An attempt, and the versions that were on its machine as it began, as a bit mask."""

    attempt: Attempt
    met: int
    history: History | None


def mask_of(versions: Iterable[Version]) -> int:
    bits = bytearray()
    for version in versions:
        place, bit = divmod(version.number, 8)
        bits.extend(bytes(max(place + 1 - len(bits), 0)))
        bits[place] |= 1 << bit
    return int.from_bytes(bits, "little")


def presence(attempts: Sequence[Attempt]) -> Iterator[tuple[list[Leftover], list[Leftover]]]:
    """For each attempt of a reused machine: the leftovers that it ended, and those that it added."""
    present: dict[str, Leftover] = {}
    for attempt in attempts:
        keys = [*attempt.cleared, *(leftover.key for leftover in attempt.left)]
        ended = [present.pop(key) for key in keys if key in present]
        present |= {leftover.key: leftover for leftover in attempt.left}
        yield ended, attempt.left


class Pool:
    def __init__(self, mounts: Collection[str]) -> None:
        self._mounts = set(mounts)
        self.versions: list[Version] = []
        self.origins: list[Origin] = []
        self.by_key: dict[str, list[Version]] = {}
        self.by_task: dict[str, list[Origin]] = {}
        self._by_identity: dict[tuple[str, str], Version] = {}
        self._patterns: dict[Version, str | None] = {}

    def add_lane(self, lane: Lane, attempts: Sequence[Attempt]) -> list[Meeting]:
        order, fresh = tuple(run.task for run in lane.runs), NewMachine() in lane.steps
        meetings, met = [], 0
        present: dict[str, Version] = {}
        for position, (attempt, (ended, left)) in enumerate(zip(attempts, presence(attempts), strict=True)):
            if attempt.void:
                break
            history = History(order, position, fresh)
            meetings.append(Meeting(attempt, met, history))
            origin = Origin(len(self.origins), attempt, history)
            self.origins.append(origin)
            self.by_task.setdefault(attempt.task, []).append(origin)
            left = [it for it in left if not it.is_listed_only]
            origin.versions = [self._version(it, origin) for it in left if not fresh or self.is_mounted(it)]
            met &= ~mask_of(present.pop(it.key) for it in ended if it.key in present)
            met |= mask_of(origin.versions)
            present |= {version.key: version for version in origin.versions}
        return meetings

    def _version(self, leftover: Leftover, origin: Origin) -> Version:
        # Two tasks' servers may share a command line and still answer differently.
        identity = (leftover.id, "" if leftover.saved else origin.task)
        if identity not in self._by_identity:
            self._by_identity[identity] = Version(len(self.versions), leftover)
            self.versions.append(self._by_identity[identity])
            self.by_key.setdefault(leftover.key, []).append(self.versions[-1])
        version = self._by_identity[identity]
        if origin not in version.origins[-1:]:
            version.origins.append(origin)
        return version

    def is_mounted(self, leftover: Leftover) -> bool:
        return any(not self._mounts.isdisjoint((path, *parents(path))) for path, _ in leftover.files)

    def unmask(self, mask: int) -> list[Version]:
        return [self.versions[number] for number, bit in enumerate(reversed(f"{mask:b}")) if bit == "1"]

    def against_snapshot(self, version: Version) -> Leftover:
        """A file that was seen to change on a used machine is still a new one, if the snapshot lacks it."""
        is_new = any(it.leftover.change == "added" and not it.is_joint for it in self.by_key[version.key])
        leftover = version.leftover
        return replace(leftover, change="added") if is_new and leftover.change != "removed" else leftover

    def is_one_off(self, version: Version) -> bool:
        return len(version.origins) == 1 and len(self.by_key[version.key]) == 1

    def pattern(self, version: Version) -> str | None:
        """A glob for its key, if its name is random."""
        if version not in self._patterns:
            self._patterns[version] = None
            if self.is_one_off(version):
                (own,) = version.origins
                others = [it for it in self.by_task[own.task] if it is not own and it.attempt.probed]
                one_offs = [[it.key for it in other.versions if self.is_one_off(it)] for other in others]
                self._patterns[version] = random_name_pattern(version.key, one_offs)
        return self._patterns[version]

    def same_carrier(self, version: Version) -> list[Version]:
        """It, and what stands for it in other attempts and tasks."""
        if pattern := self.pattern(version):
            return [it for it in self.versions if self.is_one_off(it) and fnmatchcase(it.key, pattern)]
        return [version] if version.leftover.saved else self.by_key[version.key]


def best_origin(version: Version, target: str) -> Origin:
    """Another task rather than the target, alone rather than after others, and early."""
    return min(
        version.origins, key=lambda it: (not it.is_alone, it.task == target, it.history.position, it.number)
    )
