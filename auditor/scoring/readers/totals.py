"""Rows that sum up the others. A task may well be called `mean`, so the label alone does not always tell."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from auditor.scoring.readers.cells import undecorated
from auditor.scoring.readers.entries import TrialEntry

_ENDING = r"( (score|reward|tasks|passed|pass rate))?\s*(\(.*\))?[:.]?"
_TOTAL = re.compile(rf"((grand |sub-?)?totals?|overall|gesamt|summe){_ENDING}", re.IGNORECASE)
_ANY_TOTAL = re.compile(
    rf"{_TOTAL.pattern}|(sum|mean|average|avg|all|summary|accuracy|pass rate){_ENDING}", re.IGNORECASE
)
_ROUNDED_TO = 0.005


def is_label_of_total(task: str) -> bool:
    return bool(_ANY_TOTAL.fullmatch(undecorated(task)))


def _says_total(task: str) -> bool:
    return bool(_TOTAL.fullmatch(undecorated(task)))


def without_totals(
    entries: Sequence[TrialEntry], planned: Sequence[str]
) -> tuple[list[TrialEntry], list[str]]:
    """The entries that are trials, and warnings."""
    counts = Counter(entry.trial.task for entry in entries)
    labels = {task for task in counts if is_label_of_total(task) and task not in planned}
    rewards = [entry.trial.reward or 0 for entry in entries if entry.trial.task not in labels]
    if not (labels and rewards):
        return list(entries), []
    figures = (math.fsum(rewards), math.fsum(rewards) / len(rewards))
    fewest_trials = min(count for task, count in counts.items() if task not in labels)
    closing = set(takewhile(labels.__contains__, (entry.trial.task for entry in reversed(entries))))

    def is_total(entry: TrialEntry) -> bool:
        trial = entry.trial
        if trial.task not in labels or (trial.failure and trial.failure.cause != "no_reward"):
            return False
        if counts[trial.task] > 1:
            return "sub" in trial.task.lower()
        if trial.reward is None or fewest_trials > 1:
            return True
        is_last = trial.task in closing
        adds_up = any(abs(trial.reward - figure) <= _ROUNDED_TO for figure in figures)
        if _says_total(trial.task):
            return is_last or adds_up or entry is entries[0]
        return is_last and adds_up

    kept, warnings = [], []
    for entry in entries:
        if is_total(entry):
            warnings.append(left_out(entry.trial.task, entry.place))
        else:
            kept.append(entry)
    for task in sorted({entry.trial.task for entry in kept} & labels):
        if task in closing or _says_total(task):
            warnings.append(f"{task} counts as a task. Remove it if it sums up the others.")
    return kept, warnings


def left_out(label: str, place: str) -> str:
    return f"The row {label} ({place}) was left out as a summary. If it is a task, list it in --planned."
