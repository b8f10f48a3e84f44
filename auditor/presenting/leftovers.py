"""The report's table of leftovers. Folding and noise change the display only, never the analysis."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from posixpath import dirname

from auditor.model.lanes import Attempt
from auditor.record.store import Shown
from probes.files import parents
from probes.leftovers import TOUCHED, Leftover
from reports.document import Kind, LeftoverRow

_NOISE = re.compile(
    r"(^|/)(__pycache__|\.cache|\.npm|\.[a-z]+_cache|\.hypothesis|\.git/logs|pytest-of-[^/]*)(/|$)"
    r"|^/var/(log|cache|lib/apt/lists)(/|$)|(\.log|\.pyc|_history|\.package-lock\.json)$"
)
_MOST_FILES_UNFOLDED = 20
_MOST_ROWS = 200


def is_noise(kind: str, name: str, change: str) -> bool:
    """It looks like a log, bytecode or a cache, or only its time has changed."""
    return kind == "file" and (change == TOUCHED or bool(_NOISE.search(name)))


class LeftoverTable:
    def __init__(self, shown: Mapping[str, Shown], carriers: Collection[str]) -> None:
        """`carriers` are keys, which are never folded."""
        self._shown, self._carriers = shown, carriers
        self.rows: list[LeftoverRow] = []
        self._places: dict[tuple[str, str, str, str], int] = {}
        self._sources: set[tuple[int, str]] = set()

    def add(self, attempt: Attempt) -> dict[str, int]:
        """The row for each of an attempt's leftovers, by key."""
        places: dict[str, int] = {}
        for folder, members in self._folded(attempt.left).items():
            if folder:
                changes = {leftover.change for leftover in members}
                place = self._row(
                    attempt.task, "file", folder, changes.pop() if len(changes) == 1 else "changed"
                )
                self.rows[place].files = len(members)
                places |= {leftover.key: place for leftover in members}
                continue
            for leftover in members:
                name, detail, _ = self._shown[leftover.id]
                places[leftover.key] = self._row(attempt.task, leftover.kind, name, leftover.change, detail)
                self.rows[places[leftover.key]].files = (
                    len(leftover.files) if leftover.kind == "package" else 1
                )
        return places

    def _row(self, task: str, kind: Kind, name: str, change: str, detail: str = "") -> int:
        place = self._places.setdefault((kind, name, change, detail), len(self.rows))
        if place == len(self.rows):
            noise = is_noise(kind, name, change)
            self.rows.append(LeftoverRow(kind=kind, name=name, change=change, detail=detail, noise=noise))
        if (place, task) not in self._sources:
            self._sources.add((place, task))
            self.rows[place].sources.append(task)
        return place

    def _folded(self, left: list[Leftover]) -> dict[str, list[Leftover]]:
        """By the folder that stands for them; under "" those that stand for themselves."""
        loose = [
            leftover for leftover in left if leftover.kind == "file" and leftover.key not in self._carriers
        ]
        names = {self._shown[leftover.id].name for leftover in loose}
        rules: list[Callable[[str], str]] = [
            lambda name: next((parent for parent in reversed(parents(name)) if parent in names), name),
            dirname,
            lambda name: "/".join(name.split("/")[:2]),
        ]
        folded: dict[str, list[Leftover]] = defaultdict(list)
        for rule in rules:
            if len(loose) <= (_MOST_ROWS if rule is rules[-1] else _MOST_FILES_UNFOLDED):
                break
            groups = defaultdict(list)
            for leftover in loose:
                groups[rule(self._shown[leftover.id].name)].append(leftover)
            loose = [
                leftover
                for members in groups.values()
                if len(members) <= _MOST_FILES_UNFOLDED
                for leftover in members
            ]
            for folder, members in groups.items():
                folded[folder] += members if len(members) > _MOST_FILES_UNFOLDED else []
        hidden = {leftover.key for members in folded.values() for leftover in members}
        return {"": [leftover for leftover in left if leftover.key not in hidden]} | {
            key: members for key, members in folded.items() if members
        }
