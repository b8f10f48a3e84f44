"""Which tasks could collide as they overlap: one changes or locks a path or a port that the other uses.

Unlike a leftover, the change may be gone by the time its task ends, so it is read from the traces.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from auditor.order.evidence import Evidence
from probes.files import parents
from probes.tracing.looks import EVERY_PORT

_HOLDS_NO_STATE = re.compile(r"^/dev/(?!shm/|mqueue/)|^/tmp/\.audit-|/__pycache__(/|$)")
_CHANGES = ("write", "replace", "create", "remove", "move", "bind", "lock")
_CLAIMS = ("create", "bind", "lock")
"""These fail or wait if another task has come first."""
_ONLY_WRITES = ("write", "replace")


class Collisions:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._places: dict[str, dict[str, dict[str, None]]] = {task: {} for task in evidence.by_task}
        """By task and other task: where they meet. Empty where that is not known."""
        self._changers: dict[str, set[str]] = defaultdict(set)
        self._removers: dict[str, set[str]] = defaultdict(set)
        self._visitors: dict[str, set[str]] = defaultdict(set)
        """By folder: the tasks that have something in it only while they run."""
        capabilities = evidence.capabilities
        unknown = [
            task
            for task in evidence.by_task
            if capabilities.is_black_box or not evidence.traced_attempts(task)
        ]
        if capabilities.overlaps_apart and not capabilities.mounts:
            unknown = []
        self._with_all = set(evidence.by_task if capabilities.shared else unknown)
        for task in evidence.by_task:
            self._note_changes(task)
        for task in evidence.by_task:
            for other, place in self._meetings(task):
                if other != task:
                    self._places[task].setdefault(other, {})[place] = None
                    self._places[other].setdefault(task, {})[place] = None

    def others(self, task: str) -> list[str]:
        everyone = (other for other in self._evidence.by_task if other != task)
        return [other for other in everyone if {task, other} & self._with_all or other in self._places[task]]

    def places(self, task: str, other: str) -> list[str]:
        """Paths and ports. A folder stands for what is in it.

        A finding names only the first few, so those that either task claims for itself lead.
        """
        found, traces = self._places[task].get(other, {}), self._evidence.traces
        claimed = {look.name for one in (task, other) for look in traces[one].looks if look.how in _CLAIMS}
        outermost = (name for name in found if found.keys().isdisjoint(parents(name)))
        return sorted(outermost, key=lambda name: (name not in claimed, name))

    def _is_common(self, name: str) -> bool:
        capabilities = self._evidence.capabilities
        if capabilities.overlaps_apart:
            path = name.removeprefix("unix:")
            return not set(capabilities.mounts).isdisjoint((path, *parents(path)))
        return not _HOLDS_NO_STATE.search(name)

    def _note_changes(self, task: str) -> None:
        left = [version for seen in self._evidence.alone(task) for version in seen.left.values()]
        lasting = {path: entry for version in left for path, entry in version.leftover.files}
        folders = {path for path, entry in lasting.items() if entry and entry.type == "folder"}
        changes = [
            (look.name, look.how) for look in self._evidence.traces[task].looks if look.how in _CHANGES
        ]
        for name, how in [*changes, *((path, "write") for path in lasting.keys() - folders)]:
            # A folder that it makes and leaves is a leftover like any other, which has rows of its own.
            if not self._is_common(name) or (how == "create" and name in folders):
                continue
            self._changers[name].add(task)
            if how == "bind":
                self._changers[EVERY_PORT].add(task)
            elif how in ("remove", "move", "create"):
                self._removers[name].add(task)
            if name not in lasting:
                self._visitors[name.rpartition("/")[0] or "/"].add(task)

    def _meetings(self, task: str) -> Iterator[tuple[str, str]]:
        for name, how, _, _ in self._evidence.traces[task].looks:
            if how not in _ONLY_WRITES:
                yield from ((other, name) for other in self._changers.get(name, ()))
            if how == "list":
                yield from ((other, name) for other in self._visitors.get(name, ()))
                if name == "/proc" and not self._evidence.capabilities.overlaps_apart:  # as `pkill` does
                    self._with_all.add(task)
            for folder in parents(name) if name.startswith("/") else ():
                yield from ((other, folder) for other in self._removers.get(folder, ()))
