"""Rows that repeat a task may be no trials of it, but other models', metrics' or subsets' rows."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from auditor.scoring.readers import cells
from auditor.scoring.readers.columns import has_a_role, may_be_a_result, may_number_trials
from auditor.scoring.readers.entries import TrialEntry

_MOST_VALUES = 60


class ColumnsWithoutRole:
    """The columns without a role that have few values, and each value's rows."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[Any, list[TrialEntry]]] | None = None

    def add(self, row: Mapping[str, Any], entry: TrialEntry, chosen: Collection[str]) -> None:
        if self._rows is None:
            self._rows = {
                name: defaultdict(list)
                for name in row
                if not (name in chosen or has_a_role(name) or may_be_a_result(name))
            }
        for name, by_value in list(self._rows.items()):
            if cells.is_short(value := row.get(name)) and value != "":
                by_value[value].append(entry)
            if len(by_value) > _MOST_VALUES:
                del self._rows[name]

    def doubt(self, entries: Sequence[TrialEntry], task_column: str) -> str:
        """A warning if one column's values are just what tells a trial's rows apart, or else nothing."""
        most = max(Counter(map(_trial_of, entries)).values(), default=0)
        if most < 2 or len({entry.trial.task for entry in entries}) < 2:
            return ""
        kept = set(map(id, entries))
        for name, by_value in (self._rows or {}).items():
            groups = [[_trial_of(entry) for entry in own if id(entry) in kept] for own in by_value.values()]
            if (
                not may_number_trials(name)
                and sum(map(bool, groups)) == most
                and sum(len(set(group)) for group in groups) == len(entries)
            ):
                both = f"task=to_string([{cells.path_of(name)}, {cells.path_of(task_column)}])"
                return (
                    f"The rows that repeat a task differ in {name}. To score each {name} apart, give "
                    f"--column {shlex.quote(f'arm={name}')}. If each has tasks of its own, give "
                    f"--column {shlex.quote(both)}. "
                    f"If they are trials, give --column {shlex.quote(f'trial={name}')}."
                )
        return ""


def _trial_of(entry: TrialEntry) -> tuple[str, str, str]:
    return entry.trial.task, entry.trial.name, entry.retry
