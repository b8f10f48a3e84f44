"""Infra failures, gathered by task and by cause, and what to do about each cause."""

from collections import Counter, defaultdict
from typing import NamedTuple

from reports.document import AttemptRow, Cause, Report, Score
from reports.endings import LABELS, REMEDIES
from reports.wording import plural


class Failures(NamedTuple):
    """The scored attempts at one task that one cause ended."""

    task: str
    cause: Cause
    count_by_arm: dict[str, int]
    evidence: str
    """Of the first."""


def by_cause(score: Score) -> list[tuple[Cause, int]]:
    """Most frequent first."""
    return sorted(score.infra_by_cause.items(), key=lambda item: -item[1])


def causes_in_words(score: Score) -> str:
    return "; ".join(f"{LABELS[cause]}: {count:,}" for cause, count in by_cause(score))


def first_fix(score: Score) -> tuple[str, str] | None:
    """The remedy for the most frequent cause, and why it comes first."""
    if not score.infra_by_cause:
        return None
    cause, count = by_cause(score)[0]
    share = f"{count:,} of {plural(score.infra, 'infra failure')}"
    return REMEDIES[cause], f"The cause of {share} is “{LABELS[cause]}”."


def failures(report: Report) -> list[Failures]:
    groups: dict[tuple[str, Cause], list[AttemptRow]] = defaultdict(list)
    for attempt in report.attempts:
        if attempt.outcome == "infra" and attempt.arm in report.scores:
            groups[attempt.task, attempt.cause or "unknown"].append(attempt)
    return [
        Failures(task, cause, Counter(attempt.arm for attempt in attempts), attempts[0].evidence or "")
        for (task, cause), attempts in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0]))
    ]
