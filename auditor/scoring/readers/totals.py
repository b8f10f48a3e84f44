"""Rows that sum up the others. A task may well be called `mean`, so the label alone does not always tell."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from auditor.scoring.readers.cells import undecorated
from auditor.scoring.readers.entries import TrialEntry

_RATE = r"accuracy|(pass|success|solve|resolve|win)[ _]rate|pass@\d+"
_ENDING = rf"([ _/]+(score|reward|tasks|passed|correct|results?|average|mean|{_RATE}))?\s*(\(.*\)|%)?[:._]*"
_TOTAL = re.compile(rf"_*((grand |sub-?)?totals?|overall|gesamt|summe){_ENDING}", re.IGNORECASE)
_SPREAD = re.compile(r"(median|min|max|count|n|std[ ._]*(dev|err)?|stdev|standard \w+)[:.]?", re.IGNORECASE)
# A spreadsheet labels a group's row "Maths Total".
_ANY_TOTAL = re.compile(
    rf"{_TOTAL.pattern}|_*((macro|micro|weighted)[ _-])?(sum|mean|average|avg|all|summary|aggregate|{_RATE})"
    rf"{_ENDING}|\S+( \S+)? (sub-?)?total|{_SPREAD.pattern}",
    re.IGNORECASE,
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

    subtotals = _subtotals(entries, labels)
    follows_a_total = False

    def is_total(entry: TrialEntry) -> bool:
        trial = entry.trial
        if trial.task not in labels or (trial.failure and trial.failure.cause != "no_reward"):
            return False
        if id(entry) in subtotals or (follows_a_total and trial.task in closing):
            return True
        if _SPREAD.fullmatch(trial.task):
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
        if follows_a_total := is_total(entry):
            warnings.append(left_out(entry.trial.task, entry.place))
        else:
            kept.append(entry)
    for task in sorted({entry.trial.task for entry in kept} & labels):
        if task in closing or "total" in task.lower() or _says_total(task):
            warnings.append(f"{task} counts as a task. Remove it if it sums up the others.")
    return kept, warnings


def _subtotals(entries: Sequence[TrialEntry], labels: set[str]) -> set[int]:
    """The ids of the totals, if there are several that each sum up the rows above them."""
    found = set()
    above: list[float] = []
    for entry in entries:
        reward = entry.trial.reward or 0
        if entry.trial.task not in labels:
            above.append(reward)
        elif above and "total" in entry.trial.task.lower():
            if min(abs(reward - math.fsum(above) / count) for count in (1, len(above))) > _ROUNDED_TO:
                return set()
            found.add(id(entry))
            above = []
    return found if len(found) > 1 else set()


def left_out(label: str, place: str) -> str:
    return f"The row {label} ({place}) was left out as a summary. If it is a task, list it in --planned."
