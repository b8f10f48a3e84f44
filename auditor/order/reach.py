"""Whose leftovers can reach each task of one machine, by what the probes and the traces have seen."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from posixpath import dirname

from auditor.model.lanes import RESET_ID
from auditor.order.evidence import Evidence, Observation, Version
from auditor.order.sweeps import next_sweep
from probes.kinds.shared import UNSEEN
from probes.leftovers import Leftover
from probes.tracing.contacts import CHANGES_ITS_FOLDER, SMALLEST_ROOM

_BLOCK = 4096
"""The least space that a file with any content takes."""
_SOURCES_IN_A_LANE = 10
_SHOW_NO_CONTENT = ("list", "lookup", "mode", "write", "replace")
_TRACED_KINDS = ("file", "package", "port", "process")
"""No trace shows who uses a leftover of another kind, so every task is taken to."""


@dataclass(eq=False)
class Source:
    """Tasks that leave the same, as far as one target can tell."""

    tasks: list[str]
    versions: frozenset[Version]
    """What they leave by themselves, and the target may depend on."""
    keys: set[str] = field(default_factory=set)
    """Where they leave it, in any of their attempts."""

    def other_than(self, target: str) -> list[str]:
        return [task for task in self.tasks if task != target]


class Reach:
    """All is worked out on demand, from the evidence as it stands."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._read: dict[str, frozenset[Version]] = {}
        self._sources: dict[tuple[frozenset[Version], ...], list[Source]] = {}
        self._spoilers: dict[Source, set[str]] = {}
        self._opened: dict[str, frozenset[Version]] = {}
        self._talkers: dict[str, set[str]] = {}
        self._recipes: dict[Observation, tuple[str, ...]] = {}

    def read_by(self, task: str) -> frozenset[Version]:
        """The leftovers that it reads, stats, runs, binds, locks or connects to."""
        if task not in self._read:
            looks = (look for look in self.evidence.traces[task].looks if look.how != "list")
            self._read[task] = frozenset(self.evidence.contacts(looks)) | self._untraceable
        return self._read[task]

    def listed_by(self, task: str) -> frozenset[Version]:
        """The leftovers that add a name to a folder which it lists, or take one away."""
        traces = self.evidence.traces[task]
        found = self.evidence.contacts(look for look in traces.looks if look.how == "list")
        return frozenset(
            version
            for version in found
            if version.leftover.name not in traces.set_before_listing and self._changes_a_name(version)
        )

    def _changes_a_name(self, version: Version) -> bool:
        changes = (other.leftover.change for other in self.evidence.by_key[version.key])
        return version.leftover.kind != "file" or not {"added", "removed", "type"}.isdisjoint(changes)

    @cached_property
    def _untraceable(self) -> frozenset[Version]:
        return frozenset(
            version
            for version in self.evidence.versions
            if version.leftover.kind not in _TRACED_KINDS or version.leftover.change == "stopped"
        )

    def unopened_by(self, task: str) -> frozenset[Version]:
        """The plain files that it only asks about or writes to, so that it never sees what they hold."""
        looks = (look for look in self.evidence.traces[task].looks if look.how not in _SHOW_NO_CONTENT)
        return frozenset(
            version
            for version in self.read_by(task).difference(self.evidence.contacts(looks))
            if version.leftover.kind == "file"
            and all(entry and entry.type == "file" for _, entry in version.leftover.files)
        )

    def sources(
        self, versions: frozenset[Version], unopened: frozenset[Version] = frozenset()
    ) -> list[Source]:
        """The tasks that leave any of these by themselves. Those that leave the same are one source."""
        if (versions, unopened) not in self._sources:
            left_alone: dict[str, set[Version]] = defaultdict(set)
            keys: dict[str, set[str]] = defaultdict(set)
            for version in versions:
                for maker in version.makers:
                    keys[maker.task].add(version.key)
                    if self._needed_no_other(maker, version):
                        left_alone[maker.task].add(version)
            found: dict[object, Source] = {}
            for task in sorted(left_alone, key=self._places.__getitem__):
                own = frozenset(left_alone[task])
                as_seen = frozenset(_without_content(left) if left in unopened else left for left in own)
                # Two servers with one command line may answer differently, as may state that has no dump.
                is_opaque = any(left.leftover.pids or left.leftover.change == UNSEEN for left in own)
                source = found.setdefault((as_seen, task if is_opaque else None), Source([], own))
                source.tasks.append(task)
                source.keys |= keys[task]
            self._sources[versions, unopened] = list(found.values())
        return self._sources[versions, unopened]

    def _needed_no_other(self, maker: Observation, version: Version) -> bool:
        """A task that leaves something only now and then may happen to do so only in company."""
        if maker.is_alone:
            return True
        is_news = all(version.key not in seen.left for seen in self.evidence.alone(maker.task))
        return is_news and self.recipe(maker) == (maker.task,)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {task: place for place, task in enumerate(self.evidence.by_task)}

    def in_suite_order(self, tasks: Iterable[str]) -> list[str]:
        return sorted(set(tasks), key=self._places.__getitem__)

    @cached_property
    def changers(self) -> dict[str, set[str]]:
        """By key: the tasks that leave something there, or clear it."""
        found: dict[str, set[str]] = defaultdict(set)
        for task, attempts in self.evidence.by_task.items():
            for key in {key for seen in attempts for key in (*seen.left, *seen.attempt.cleared)}:
                found[key].add(task)
        return found

    @cached_property
    def is_sweep_due(self) -> bool:
        return bool(next_sweep(self.evidence))

    @cached_property
    def clearers(self) -> dict[str, set[str]]:
        """By key: the tasks that were seen to take it away."""
        found: dict[str, set[str]] = defaultdict(set)
        for task, attempts in self.evidence.by_task.items():
            for key in (key for seen in attempts for key in seen.attempt.cleared):
                found[key].add(task)
        return found

    def spoilers(self, source: Source) -> set[str]:
        """The tasks that may undo what this source leaves."""
        if source not in self._spoilers:
            found = self._spoilers[source] = set()
            for key in source.keys:
                is_always_the_same = len(self.evidence.by_key[key]) == 1
                found |= (self.clearers if is_always_the_same else self.changers).get(key, set())
            found.difference_update(source.tasks)
        return self._spoilers[source]

    def talkers(self, starter: str) -> set[str]:
        """The other tasks that may reach a process which this one leaves, although they never connect to it.

        They use a file that came with it, such as a named pipe or a pid file, or they search the processes,
        as `pkill` does. No trace shows a signal itself.
        """
        if starter not in self.evidence.waits:
            return set()
        if starter not in self._talkers:
            left = {version for seen in self.evidence.alone(starter) for version in seen.left.values()}
            self._talkers[starter] = {
                task
                for task in self.evidence.by_task
                if task in self._searching_processes
                or any(task not in self.changers[version.key] for version in left & self._opened_by(task))
            } - {starter}
        return self._talkers[starter]

    def _opened_by(self, task: str) -> frozenset[Version]:
        """Merely asking whether a plain file exists gives a task no way to a process."""
        if task not in self._opened:
            self._opened[task] = self.read_by(task) - self.unopened_by(task)
        return self._opened[task]

    @cached_property
    def _searching_processes(self) -> set[str]:
        return {
            task
            for task in self.evidence.by_task
            if any((look.name, look.how) == ("/proc", "list") for look in self.evidence.traces[task].looks)
        }

    @cached_property
    def contested(self) -> frozenset[Version]:
        """The leftovers that another task can undo, and which a real order may therefore hide."""
        return frozenset(
            version
            for key, versions in self.evidence.by_key.items()
            if len(self.changers[key]) > 1 and (len(versions) > 1 or key in self.clearers)
            for version in versions
        )

    @cached_property
    def rounds_for_contested(self) -> int:
        """About how often a target must run to meet them all. Those at different places can share a lane."""
        sources = self.sources(self.contested)
        at_one_place = Counter(key for source in sources for key in source.keys)
        return max(at_one_place.values(), default=0) + len(sources) // _SOURCES_IN_A_LANE

    @cached_property
    def running(self) -> list[Source]:
        """The tasks that leave processes, which can act on a task that never looks at them."""
        found: dict[object, Source] = {}
        for task in self.in_suite_order(self.evidence.waits):
            attempts = self.evidence.by_task[task]
            live = [(seen, left) for seen in attempts for left in seen.left.values() if left.leftover.pids]
            # Straight after its start, a process may not have its final name or its port yet.
            settled = frozenset(left for seen, left in live if seen.is_alone and seen.lane.wait != "none")
            is_brief = self.evidence.waits[task] == "long" or not settled
            source = found.setdefault(task if is_brief else settled, Source([], settled))
            source.tasks.append(task)
            source.keys |= set() if is_brief else {version.key for _, version in live}
        return list(found.values())

    @cached_property
    def filling(self) -> set[str]:
        """The tasks that leave files in a limited place, if together they could fill a quarter of it."""
        limit = self.evidence.capabilities.room
        used: dict[int, dict[str, int]] = defaultdict(dict)
        for version in self.evidence.versions:
            is_in_memory = version.key.startswith("file:/dev/shm/")
            room = min(limit or SMALLEST_ROOM, SMALLEST_ROOM) if is_in_memory else limit
            if room and version.size:
                used[room][version.key] = max(used[room].get(version.key, 0), version.size, _BLOCK)
        full = (sizes for room, sizes in used.items() if sum(sizes.values()) > room // 4)
        return {task for sizes in full for key in sizes for task in self.changers[key]}

    def in_passing(self, target: str) -> set[str]:
        """The tasks that change something which the target asks about, and which no probe sees.

        That is the time of a folder in which they make or remove a name, the times and the inode of a file
        that they change and put back, or a setting of the kernel.
        """
        looks = self.evidence.traces[target].looks
        asked = {look.name for look in looks if look.how == "lookup" or look.name.startswith("/proc/sys/")}
        # A task that changes a path itself does not see the times that an earlier task gave it.
        asked -= {look.name for look in looks if look.how in CHANGES_ITS_FOLDER}
        passers = self._changed_in_passing
        return {task for path in asked & passers.keys() for task in passers[path]}

    @cached_property
    def _changed_in_passing(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        common: set[str] | None = None
        folders = set()
        for task in self.evidence.by_task:
            looks = self.evidence.traces[task].looks
            asked = {look.name for look in looks if look.how == "lookup"}
            common = asked if common is None else common & asked
            for path in (look.name for look in looks if look.how in CHANGES_ITS_FOLDER):
                if path.startswith("/") and not path.startswith(("/dev/", "/tmp/.audit-")):
                    folders.add(dirname(path))
                    found[dirname(path)].add(task)
                    if task not in self.changers.get(f"file:{path}", ()):
                        found[path].add(task)
        # A folder that every task looks up, such as the working folder, says nothing of any one task.
        ignored = folders & (common or set())
        return {path: tasks for path, tasks in found.items() if path not in ignored}

    def reaching(self, target: str) -> set[str]:
        """Every task that has a way to change this traced target's result."""
        versions = self.read_by(target) | self.listed_by(target) | self.read_by(RESET_ID)
        return makers_of(versions) | self.evidence.waits.keys() | self.filling | self.in_passing(target)

    def builds_on(self, task: str, keys: Collection[str]) -> bool:
        """False if it is known to overwrite these places, whatever they held."""
        if not self.evidence.traced_attempts(task):
            return True
        replaced = {f"file:{look.name}" for look in self.evidence.traces[task].looks if look.how == "replace"}
        always_left = set.intersection(set(keys), *(set(seen.left) for seen in self.evidence.alone(task)))
        is_blind = all(version.key not in keys for version in self.read_by(task))
        return not (is_blind and set(keys) == always_left & replaced)

    def recipe(self, maker: Observation) -> tuple[str, ...]:
        """The tasks of an attempt's lane that it took to leave what it left, and then its own."""
        if maker not in self._recipes:
            self._recipes[maker] = self._work_out_recipe(maker)
        return self._recipes[maker]

    def _work_out_recipe(self, maker: Observation) -> tuple[str, ...]:
        alone = {frozenset(seen.left) for seen in self.evidence.alone(maker.task) if seen.attempt.probed}
        if len(alone) > 1 and len(maker.left) <= max(map(len, alone)):
            return (maker.task,)  # it draws its names at random, and left no more than it does alone
        needed, tasks = {maker.task}, [maker.task]
        for earlier in reversed(maker.order.observations[: maker.position]):
            if any(self._may_depend(task, earlier) for task in needed):
                needed.add(earlier.task)
                tasks.append(earlier.task)
        return tuple(reversed(tasks))

    def _may_depend(self, task: str, earlier: Observation) -> bool:
        if not self.evidence.traced_attempts(task) or earlier.task in self.evidence.waits:
            return True
        return not self.read_by(task).isdisjoint(earlier.left.values())


def _without_content(version: Version) -> Leftover:
    files = tuple((path, entry and replace(entry, content="")) for path, entry in version.leftover.files)
    return replace(version.leftover, files=files)


def makers_of(versions: Iterable[Version]) -> set[str]:
    return {maker.task for version in versions for maker in version.makers}
