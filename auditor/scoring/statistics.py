"""Pass rates and paired differences, with the task as the unit: a task's trials are not independent."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from auditor.scoring.intervals import NORMAL_95, difference_interval, rate_interval
from reports.document import Cause, PairedDifference, Score


class Trial(NamedTuple):
    task: str
    reward: float
    cause: Cause | None = None
    """Marks an infra failure, which counts as 0 whatever the reward."""
    tokens: float | None = None
    cost: float | None = None

    @property
    def strict_reward(self) -> float:
        return 0.0 if self.cause else self.reward


@dataclass(slots=True)
class TaskTally:
    """The trials of one task, added up."""

    trials: int = 0
    passes: int = 0
    reward: float = 0.0
    squared_reward: float = 0.0

    @property
    def rate(self) -> float:
        return self.reward / self.trials


def tally_by_task(trials: Iterable[Trial]) -> dict[str, TaskTally]:
    tallies: dict[str, TaskTally] = defaultdict(TaskTally)
    for trial in trials:
        tally = tallies[trial.task]
        tally.trials += 1
        tally.passes += trial.strict_reward == 1
        tally.reward += trial.strict_reward
        tally.squared_reward += trial.strict_reward**2
    return dict(tallies)


def score(trials: Iterable[Trial]) -> Score:
    """Score all planned trials; pass those that never reported with the cause `missing`.

    One task has no spread, so its `half_width` is 0 and only `interval` means something.
    Raises ValueError if there are no trials.
    """
    planned = list(trials)
    if not planned:
        raise ValueError("a score needs at least one trial")
    tallies = list(tally_by_task(planned).values())
    causes = Counter(trial.cause for trial in planned if trial.cause)
    graded = len(planned) - causes.total()
    reward = math.fsum(trial.strict_reward for trial in planned)
    rate = reward / len(planned)
    trial_scatter = math.fsum((trial.strict_reward - rate) ** 2 for trial in planned)
    # The clustered standard error, which is sd/√n over tasks where all have as many trials.
    task_residuals = [tally.reward - rate * tally.trials for tally in tallies]
    return Score(
        tasks=len(tallies),
        trials=len(planned),
        infra=causes.total(),
        pass_rate=rate,
        pass_rate_dropping_infra=reward / graded if graded else None,
        half_width=NORMAL_95 * standard_deviation(task_residuals) * math.sqrt(len(tallies)) / len(planned),
        naive_half_width=NORMAL_95 * math.sqrt(trial_scatter) / len(planned),
        interval=rate_interval([tally.rate for tally in tallies], [tally.trials for tally in tallies]),
        infra_by_cause=dict(causes.most_common()),
    )


def paired_difference(a: Iterable[Trial], b: Iterable[Trial]) -> PairedDifference:
    """A's pass rate minus B's, over the tasks that both have.

    There is a winner exactly where `interval` excludes 0; `half_width` is too narrow to decide that.
    Raises ValueError if they share no task.
    """
    return difference_of_tallies(tally_by_task(a), tally_by_task(b))


def difference_of_tallies(a: Mapping[str, TaskTally], b: Mapping[str, TaskTally]) -> PairedDifference:
    shared = [task for task in a if task in b]
    if not shared:
        raise ValueError("a paired difference needs a task that both sides have")
    differences = [a[task].rate - b[task].rate for task in shared]
    trials_per_task = min(sum(side[task].trials for task in shared) for side in (a, b)) / len(shared)
    return PairedDifference(
        difference=math.fsum(differences) / len(shared),
        half_width=NORMAL_95 * standard_deviation(differences) / math.sqrt(len(shared)),
        interval=difference_interval(differences, trials_per_task),
        tasks=len(shared),
    )


def standard_deviation(values: Sequence[float]) -> float:
    """The sample standard deviation, or 0 for a single value."""
    mean = math.fsum(values) / len(values)
    return math.sqrt(math.fsum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1))
