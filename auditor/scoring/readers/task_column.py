"""Settle which column names the task. A wrong one leaves the rate as it is, and spoils its interval."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from auditor.errors import InputError
from auditor.scoring.readers.cells import canonical
from auditor.scoring.readers.columns import may_be_shared, may_name_a_row, names_a_task
from auditor.scoring.readers.entries import TrialEntry
from reports.wording import listed, plural

_USUAL_TRIALS = 5


def settle_tasks(path: Path, entries: Sequence[TrialEntry], varying: Sequence[str]) -> list[str]:
    """Name each trial by the right column, or ask by raising InputError. Returns warnings.

    `varying` are the columns without a role whose values differ between the rows of a single task.
    """
    if not entries:
        return []
    columns = [name for name in entries[0].names if all(entry.names.get(name) for entry in entries)]
    warnings = _choose(path, entries, columns) if len(columns) > 1 else []
    is_numbered = any(entry.trial.name or entry.attempt or entry.retry for entry in entries)
    tasks = len({entry.trial.task for entry in entries})
    if is_numbered or tasks == len(entries):
        return warnings
    if tasks == 1 and varying:
        raise InputError(
            f"{path}: all {len(entries):,} rows name one task, {entries[0].trial.task[:60]}, but they "
            f"differ in {listed(varying, 5)}. Choose the task, as in {_option(varying[0])}. "
            "If there is only one task, name its column in that way."
        )
    # Categories and environments are often called tasks, and have more rows each than there are of them.
    if tasks == 1 or len(entries) / tasks > max(tasks, _USUAL_TRIALS):
        warnings.append(
            f"The {len(entries):,} rows were read as repeats of only {plural(tasks, 'task')}. "
            "If they are different problems, give their column with --column task=NAME."
        )
    return warnings


def _choose(path: Path, entries: Sequence[TrialEntry], columns: Sequence[str]) -> list[str]:
    groups = {name: _grouping([entry.names[name] for entry in entries]) for name in columns}
    fitting = [name for name in columns if max(groups[name])] or list(columns)
    trials = _grouping([entry.trial.name or entry.attempt for entry in entries])
    if max(trials):
        fitting = [name for name in fitting if _fits_trials(entries, groups[name], trials)] or fitting
    best, *rivals = fitting
    rivals = [
        name
        for name in rivals
        if _splits(groups[name], groups[best]) or (groups[name] != groups[best] and not may_be_shared(name))
    ]
    # Numbered trials of one task may each have an id or a name of their own.
    if (
        best != columns[0]
        and (may_name_a_row(best) or canonical(best) == "name")
        and max(trials)
        and max(groups[best]) + 1 == len(entries)
    ):
        return []
    if rivals:
        counts = [f"{name} gives {plural(max(groups[name]) + 1, 'task')}" for name in (best, *rivals)]
        raise InputError(
            f"{path}: several columns could be the task, and they disagree: {listed(counts)}. "
            f"Choose with {' or '.join(map(_option, (best, *rivals)))}."
        )
    for entry in entries:
        entry.trial.task = entry.names[best]
    others = [name for name in columns if name != best and names_a_task([name])]
    if not others:
        return []
    return [f"Tasks are named by {best}, not by {listed(others, 5)}. {_option(others[0])} picks another."]


def _grouping(values: Sequence[str]) -> list[int]:
    """Two columns give equal lists if they put the same rows together."""
    numbers: dict[str, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


def _splits(finer: Sequence[int], groups: Sequence[int]) -> bool:
    return len(set(zip(finer, groups, strict=True))) > max(groups) + 1


def _fits_trials(entries: Sequence[TrialEntry], tasks: Sequence[int], trials: Sequence[int]) -> bool:
    """A task has several of the numbered trials, and one result for each."""
    graded = [
        (task, trial, entry.attempt, entry.retry)
        for task, trial, entry in zip(tasks, trials, entries, strict=True)
        if entry.trial.reward is not None
    ]
    return len(set(graded)) == len(graded) and _splits(trials, tasks)


def _option(column: str) -> str:
    return f"--column {shlex.quote(f'task={column}')}"
