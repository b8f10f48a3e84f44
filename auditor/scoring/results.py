"""What every reader returns, and how planned trials that never reported are put back."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from auditor.errors import InputError
from auditor.scoring.causes import Failure
from auditor.scoring.statistics import Trial
from reports.document import Channel
from reports.scores import HarnessFigure

NEVER_REPORTED = Failure("missing", "planned, but never reported")

# A mistyped plan should end in a message, not in an exhausted machine.
_MOST_PLANNED_TRIALS = 5_000_000


class Selection(NamedTuple):
    """What to score, where a source holds several things."""

    arm: str | None = None
    scorer: str | None = None


@dataclass(slots=True)
class ReportedTrial:
    task: str
    name: str = ""
    reward: float | None = None
    """Of the last try. None unless that was graded."""
    failure: Failure | None = None
    """Of the first try. A trial without a reward has one."""
    retries: int = 0
    harness_reward: float | None = None
    """What the harness counts it as. None where it drops the trial."""
    tokens: float | None = None
    cost: float | None = None

    def first_try(self) -> Trial:
        cause = self.failure.cause if self.failure else None
        return Trial(self.task, self.reward or 0.0, cause, self.tokens, self.cost)

    def retried_as(self, retry: "ReportedTrial") -> "ReportedTrial":
        return replace(retry, failure=self.failure, retries=self.retries + 1)


@dataclass
class Plan:
    """As much as the source says about what was meant to run."""

    tasks: Counter[str] = field(default_factory=Counter)
    """Trials by task."""
    trials_per_task: int | None = None
    _: KW_ONLY
    task_count: int | None = None
    total: int | None = None


@dataclass
class Results:
    path: Path
    format: str
    trials: list[ReportedTrial]
    plan: Plan = field(default_factory=Plan)
    arms: list[str] = field(default_factory=list)
    scorer: str | None = None
    harness: HarnessFigure | None = None
    setup: dict[str, str] = field(default_factory=dict)
    """The settings that could move a score, by name."""
    checksums: dict[str, str] = field(default_factory=dict)
    """By task."""
    unnamed_tasks: set[str] = field(default_factory=set)
    """Our labels for planned tasks that the source counts but does not name."""
    warnings: list[str] = field(default_factory=list)
    channels: list[Channel] = field(default_factory=list)


def add_missing_trials(results: Results) -> None:
    """Bring `results.trials` up to its plan, so that the denominator is the planned trials."""
    plan = results.plan
    reported = Counter(trial.task for trial in results.trials)
    planned = (
        reported | plan.tasks | Counter(dict.fromkeys([*reported, *plan.tasks], plan.trials_per_task or 0))
    )
    per_task = plan.trials_per_task or max(planned.values(), default=1)
    absent_tasks = max((plan.task_count or 0) - len(planned), 0)
    all_trials = max(plan.total or 0, planned.total() + absent_tasks * per_task)
    if all_trials > max(_MOST_PLANNED_TRIALS, reported.total()):
        raise InputError(
            f"{results.path}: {all_trials:,} trials are planned and only {reported.total():,} reported. "
            "Correct the planned number of tasks or trials."
        )
    unnamed = all_trials - planned.total()
    for number, start in enumerate(range(0, unnamed, per_task), 1):
        label = f"(unnamed task {number})"
        results.unnamed_tasks.add(label)
        planned[label] = min(per_task, unnamed - start)
    results.trials += [
        ReportedTrial(task, failure=NEVER_REPORTED) for task in (planned - reported).elements()
    ]


def choose_arm(path: Path, arms: Collection[str], wanted: str | None) -> str:
    """Several agents' trials are never pooled, and we never pick one for the user."""
    if wanted is None and len(arms) == 1:
        return next(iter(arms))
    if wanted is not None and wanted in arms:
        return wanted
    problem = f"has no arm {wanted!r}" if wanted else f"holds {len(arms)} arms, which must be scored apart"
    raise InputError(f"{path}: it {problem}. Choose with --arm: {listed(sorted(arms), 12)}.")


def listed(names: Collection[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(islice(names, most)) + rest


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are known."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def total(values: Iterable[float | None]) -> float | None:
    """The sum of the values that are known."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None
