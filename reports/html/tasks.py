"""Gathers what the report knows about each task: a row of the matrix, and its leftovers."""

from collections import Counter
from dataclasses import dataclass, field

from reports.carriers import carriers_by_leftover
from reports.document import ALONE, CONDITIONS_ARM, ON_A_NEW_MACHINE, AttemptRow, Report
from reports.html.arms import ARMS_MEANT_TO_FAIL, ARMS_OF_CHECKS

_FOUR_ARMS = ["reused-forward", "reused-reversed", "fresh-forward", "fresh-reversed"]
_SEARCH_ARMS = ["hunt", "scan", "reduce", "confirm"]
# What makes a row worth reading, most notable first.
_NOTABLE = ["source", "target", "blamed", "unjudged", "flaky", "infra", "varies"]


@dataclass
class TaskRow:
    task: str
    position: int
    """In the suite. The markup and the drill-down data name a task by this."""
    attempts: dict[str, list[AttemptRow]] = field(default_factory=dict)
    """By arm."""
    leftovers: list[int] = field(default_factory=list)
    """Indexes into the report's `leftovers`."""
    leftover_roles: Counter[str] = field(default_factory=Counter)
    """How many of them are a `carrier`, `residue` or `noise`."""
    tags: set[str] = field(default_factory=set)
    """What the filters select by."""
    blamed_arms: set[str] = field(default_factory=set)
    """Those of the checks that it fails. Part of a failed check's attempts must not look like a pass."""

    @property
    def alone(self) -> list[AttemptRow]:
        return [attempt for attempts in self.attempts.values() for attempt in attempts if attempt.is_alone]

    def most(self, quantity: str) -> float | None:
        """The greatest of one of `Usage`'s fields, over all attempts."""
        usages = (
            attempt.usage for attempts in self.attempts.values() for attempt in attempts if attempt.usage
        )
        return max(filter(None, (getattr(usage, quantity) for usage in usages)), default=None)


def arms_in_order(report: Report) -> list[str]:
    seen = dict.fromkeys(attempt.arm for attempt in report.attempts)
    others = [arm for arm in seen if arm not in (*_FOUR_ARMS, *ARMS_MEANT_TO_FAIL, *_SEARCH_ARMS)]
    return [arm for arm in [*_FOUR_ARMS, *others, *ARMS_MEANT_TO_FAIL, *_SEARCH_ARMS] if arm in seen]


def leftover_roles(report: Report) -> list[str]:
    """A carrier is never folded away, however much it looks like noise."""
    return [
        "carrier" if carriers else "noise" if leftover.noise else "residue"
        for leftover, carriers in zip(report.leftovers, carriers_by_leftover(report), strict=True)
    ]


def task_rows(report: Report, roles: list[str]) -> list[TaskRow]:
    """Notable tasks first, and otherwise in the suite's order."""
    rows = {task: TaskRow(task, position) for position, task in enumerate(report.tasks)}

    def row(task: str) -> TaskRow:
        return rows.get(task) or rows.setdefault(task, TaskRow(task, len(rows)))

    for attempt in report.attempts:
        row(attempt.task).attempts.setdefault(attempt.arm, []).append(attempt)
    for index, leftover in enumerate(report.leftovers):
        for source in leftover.sources:
            row(source).leftovers.append(index)
            row(source).leftover_roles[roles[index]] += 1
    solving = [attempt for attempt in report.attempts if _is_ordinary(attempt.arm)]
    tagged = {
        "blamed": [task for check in report.checks for task in check.tasks if task in rows],
        "target": [finding.target for finding in report.findings],
        "source": [
            source for finding in report.findings if not finding.at_import for source in finding.sources
        ],
        "flaky": report.flaky,
        "unjudged": [unjudged.task for unjudged in report.unjudged],
        "infra": [attempt.task for attempt in report.attempts if attempt.outcome == "infra"],
        "failed": [attempt.task for attempt in solving if attempt.outcome != "pass"],
        "varies": [task for task in rows if _varies(rows[task])],
    }
    for tag, tasks in tagged.items():
        for task in tasks:
            row(task).tags.add(tag)
    for check in (check for check in report.checks if check.status == "fail"):
        for task in rows.keys() & check.tasks:
            rows[task].blamed_arms.update(ARMS_OF_CHECKS.get(check.name, ()))
    return sorted(rows.values(), key=_notability)


def proof_tallies(attempts: list[AttemptRow]) -> list[str]:
    """Of a task's attempts in proofs. Counted together, they would read as a coin toss."""
    groups: dict[str, list[AttemptRow]] = {ALONE: [], "with others": [], "new machine": []}
    for attempt in attempts if attempts[0].arm == "confirm" else ():
        other = "new machine" if attempt.circumstance.endswith(ON_A_NEW_MACHINE) else "with others"
        groups[ALONE if attempt.circumstance == ALONE else other].append(attempt)
    tallies = [
        f"{name} {sum(attempt.outcome == 'pass' for attempt in own)} of {len(own)}"
        for name, own in groups.items()
        if own
    ]
    return tallies if len(tallies) > 1 else []


def _is_ordinary(arm: str) -> bool:
    return arm not in (*ARMS_MEANT_TO_FAIL, CONDITIONS_ARM)


def _varies(row: TaskRow) -> bool:
    solving = (attempts for arm, attempts in row.attempts.items() if _is_ordinary(arm))
    return len({attempt.reward for attempts in solving for attempt in attempts}) > 1


def _notability(row: TaskRow) -> int:
    return next((rank for rank, tag in enumerate(_NOTABLE) if tag in row.tags), len(_NOTABLE))
