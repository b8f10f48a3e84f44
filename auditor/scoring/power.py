"""What a paired comparison could detect, and what it would take to detect more."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from auditor.scoring.intervals import WINNER_TAIL, difference_error
from auditor.scoring.statistics import TaskTally, standard_deviation
from reports.scores import Settling

POWER = 0.8

# The exact test needs six tasks that move one way; expecting eight gives six about 80% of the time.
_FEWEST_TASKS = 6
_MOVED_TASKS_NEEDED = 8
_MOST_TRIALS_PER_TASK = 10_000


@dataclass(frozen=True)
class Design:
    """A comparison's size, and the variance of a task's difference split by where it comes from."""

    tasks: int
    trials_per_task: float
    task_variance: float
    """Tasks really differ in which side they suit. Only more tasks average this out."""
    trial_variance: float
    """The variance of a difference between two single trials. More trials average this out."""

    def smallest_detectable(self) -> float:
        """Infinite where the tasks are too few for any difference to show."""
        from scipy.special import stdtrit

        if self.tasks < _FEWEST_TASKS:
            return math.inf
        variance = self.task_variance + self.trial_variance / self.trials_per_task
        error = difference_error(variance * (self.tasks - 1), self.tasks, self.trials_per_task)
        errors_needed = float(stdtrit(self.tasks - 1, 1 - WINNER_TAIL) + stdtrit(self.tasks - 1, POWER))
        # Results move by whole trials, which costs an exact test about one of them.
        one_trial = 1 / (self.tasks * self.trials_per_task)
        return max(errors_needed * error + one_trial, min(_MOVED_TASKS_NEEDED * one_trial, 1))

    def to_settle(self, gap: float) -> Settling:
        more_trials = range(math.floor(self.trials_per_task) + 1, _MOST_TRIALS_PER_TASK)
        enough_trials = bisect_left(
            more_trials, True, key=lambda k: replace(self, trials_per_task=k).smallest_detectable() <= gap
        )
        more_tasks = range(self.tasks + 1, 2**62)
        enough_tasks = bisect_left(
            more_tasks, True, key=lambda n: replace(self, tasks=n).smallest_detectable() <= gap
        )
        return Settling(
            gap=gap,
            trials_per_task=more_trials[enough_trials] if enough_trials < len(more_trials) else None,
            tasks=more_tasks.start + enough_tasks,
        )


def observed_design(a: Mapping[str, TaskTally], b: Mapping[str, TaskTally]) -> Design:
    """Both sides have the same tasks. With single trials all spread is put down to trial noise."""
    variance = standard_deviation([a[task].rate - b[task].rate for task in a]) ** 2
    trials_per_task = min(sum(tally.trials for tally in side.values()) for side in (a, b)) / len(a)
    noises = [_noise_in_rates(side.values()) for side in (a, b)]
    noise = min(variance, sum(noises))
    return Design(len(a), trials_per_task, variance - noise, noise * trials_per_task)


def _noise_in_rates(tallies: Iterable[TaskTally]) -> float:
    """The mean sampling variance of a task's rate. Infinite where no task was repeated."""
    variances = [
        max(tally.squared_reward / tally.trials - tally.rate**2, 0) / (tally.trials - 1)
        for tally in tallies
        if tally.trials > 1
    ]
    return sum(variances) / len(variances) if variances else math.inf
