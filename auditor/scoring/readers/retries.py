"""Join the rows of one trial: its first try, and the retries that followed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from auditor.errors import InputError
from auditor.scoring.causes import Failure
from auditor.scoring.readers import cells
from auditor.scoring.readers.entries import TrialEntry
from auditor.scoring.results import ReportedTrial

_ONLY_A_RETRY = Failure("unknown", "only its retry is recorded")


def settle_attempts(entries: Sequence[TrialEntry], are_planned: bool) -> list[str]:
    """Decide whether the column `attempt` numbers planned trials or retries. Returns warnings."""
    by_trial = defaultdict(list)
    for entry in entries:
        if entry.attempt:
            by_trial[entry.trial.task, entry.trial.name].append(entry)
    groups = [sorted(group, key=lambda entry: cells.number(entry.attempt)) for group in by_trial.values()]
    attempts = [entry.attempt for group in groups for entry in group]
    # Ids, or one count over the whole run, say nothing of retries.
    is_count = (
        all(cells.number(attempt) >= 0 for attempt in attempts)
        and len(set(attempts)) > 1
        and (len(set(attempts)) < len(attempts) or len(groups) == 1)
    )
    is_even = len({tuple(entry.attempt for entry in group) for group in groups}) == 1
    follows_a_pass = any(entry.trial.reward == 1 for group in groups for entry in group[:-1])
    has_trials = any(name for _, name in by_trial)
    are_retries = is_count and (has_trials or not (are_planned or is_even or follows_a_pass))
    first = min(attempts, key=cells.number, default="")
    for entry in entries:
        if are_retries:
            entry.retry = entry.attempt or first
        else:
            entry.trial.name = entry.trial.name or entry.attempt
    if are_retries and not has_trials:
        return [
            "Later attempts were read as retries, since none follows a pass. "
            "If they were planned, give --column trial=attempt."
        ]
    if is_count and not (are_retries or are_planned or (is_even and follows_a_pass)):
        return ["Each attempt was read as a planned trial. If some are retries, give --column retry=attempt."]
    return []


def settle_repeats(entries: Sequence[TrialEntry]) -> list[str]:
    """Unnumbered rows are retries if tasks come again only after infra failures. Returns warnings."""
    if any(entry.trial.name or entry.retry for entry in entries):
        return []
    by_task = defaultdict(list)
    for entry in entries:
        by_task[entry.trial.task].append(entry)
    is_even = len({len(group) for group in by_task.values()}) <= 1
    if is_even or not all(entry.trial.failure for group in by_task.values() for entry in group[:-1]):
        return []
    for group in by_task.values():
        for number, entry in enumerate(group):
            entry.retry = str(number)
    return [
        "Tasks come again only after infra failures, so those rows were read as retries. "
        "If they were planned, give --trials."
    ]


def joined_tries(path: Path, entries: Sequence[TrialEntry], advice: str) -> list[ReportedTrial]:
    """Raises InputError, with any advice, where a trial has two results, and neither is marked as a retry."""
    first_number = min(map(_try_number, entries), default=0)
    retried = {entry.trial.task for entry in entries if _try_number(entry) > first_number}
    by_trial: dict[tuple[str, str], list[TrialEntry]] = defaultdict(list)
    open_trials: dict[str, str] = {}
    for position, entry in enumerate(entries):
        task, name = entry.trial.task, entry.trial.name
        if not name:
            name = f"row at {position}"
            if task in retried:
                # Without trial numbers, a try that this task has had before begins another trial.
                earlier = by_trial.get((task, open_trials.get(task, "")), [])
                is_later = _try_number(entry) > first_number
                if earlier and (is_later or _try_number(entry) not in map(_try_number, earlier)):
                    name = open_trials[task]
                open_trials[task] = name
        by_trial[task, name].append(entry)
    return [_joined(path, tries, first_number, advice) for tries in by_trial.values()]


def _try_number(entry: TrialEntry) -> float:
    if not entry.retry:
        return 0
    number = cells.number(entry.retry)
    return float(cells.is_set(entry.retry)) if math.isnan(number) else number


def _joined(path: Path, tries: list[TrialEntry], first_number: float, advice: str) -> ReportedTrial:
    tries.sort(key=_try_number)
    trial = tries[0].trial
    if _try_number(tries[0]) > first_number:
        trial = replace(trial, failure=_ONLY_A_RETRY, retries=1)
    for earlier, entry in pairwise(tries):
        if earlier.trial.reward is not None and _try_number(entry) == _try_number(earlier):
            which = f"trial {trial.name} of {trial.task}" if trial.name else trial.task
            raise InputError(
                f"{path}, {entry.place}: {which} already has a result. "
                + (advice or "Remove one row, or number the trials apart.")
            )
        if trial.failure:
            trial = trial.retried_as(entry.trial)
        else:
            trial = replace(trial, retries=trial.retries + 1, retry_reward=entry.trial.reward or 0.0)
    return trial
