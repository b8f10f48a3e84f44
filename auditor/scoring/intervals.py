"""95% intervals that hold for few tasks and near 0% or 100%, where the normal one does not.

SciPy and NumPy are imported late: most commands never need them.
"""

import math
from collections.abc import Sequence

NORMAL_95 = 1.96
TAIL = 0.025
# The sign test is exact only where differences are symmetric. Unequal trials skew them, so keep a margin.
WINNER_TAIL = 0.02

# Differences are rounded to this many steps of the largest, which keeps halves to sixths exact.
_SIGN_TEST_STEPS = 60
_SIGN_TEST_EXACT_UP_TO = 1000


def rate_interval(rates: Sequence[float], trials: Sequence[int]) -> tuple[float, float]:
    """Bound the pass rate, given each task's rate and number of trials.

    Each end allows for one more task, unseen, that goes wholly against it. With one pass-or-fail
    trial per task this is the Clopper-Pearson interval; it narrows as tasks resemble each other.
    """
    return _lower_bound(rates, trials), 1 - _lower_bound([1 - rate for rate in rates], trials)


def _lower_bound(rates: Sequence[float], trials: Sequence[int]) -> float:
    """A quantile of the Bayesian bootstrap's mean, read from the beta with the same two moments."""
    from scipy.special import betaincinv

    unseen_weight = sum(count * count for count in trials) / sum(trials)
    tasks = [*zip(rates, trials, strict=True), (0.0, unseen_weight)]
    total = math.fsum(weight for _, weight in tasks)
    mean = math.fsum(rate * weight for rate, weight in tasks) / total
    scatter = math.fsum((weight * (rate - mean)) ** 2 for rate, weight in tasks)
    if scatter == 0:
        return 0.0
    variance = scatter / (total**2 + math.fsum(weight**2 for _, weight in tasks))
    effective_tasks = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * effective_tasks, (1 - mean) * effective_tasks, TAIL))


def difference_interval(differences: Sequence[float], trials_per_task: float) -> tuple[float, float]:
    """Bound the mean of per-task differences: Student's interval, with two guards for coarse data.

    Tasks that happen to agree cannot shrink it to nothing, and it reaches 0 unless an exact test
    also rules 0 out.
    """
    from scipy.special import stdtrit

    tasks = len(differences)
    if tasks < 2:
        return -1.0, 1.0
    mean = math.fsum(differences) / tasks
    scatter = math.fsum((difference - mean) ** 2 for difference in differences)
    error = difference_error(scatter, tasks, trials_per_task)
    reach = float(stdtrit(tasks - 1, 1 - TAIL)) * error
    low, high = max(mean - reach, -1.0), min(mean + reach, 1.0)
    if (low > 0 or high < 0) and sign_flip_tail(differences) > WINNER_TAIL:
        return min(low, 0.0), max(high, 0.0)
    return low, high


def difference_error(scatter: float, tasks: int, trials_per_task: float) -> float:
    """The standard error of a mean difference, allowing for one unseen task on which the sides disagree."""
    return math.sqrt((scatter + 1 / trials_per_task) / (tasks * (tasks - 1)))


def sign_flip_tail(differences: Sequence[float]) -> float:
    """The chance of a sum this far to one side if each difference's sign were a coin toss."""
    import numpy

    largest = max(abs(difference) for difference in differences)
    if largest == 0:
        return 1.0
    steps = [step for difference in differences if (step := round(difference / largest * _SIGN_TEST_STEPS))]
    if len(steps) > _SIGN_TEST_EXACT_UP_TO:
        corrected_sum = abs(sum(steps)) - math.gcd(*steps)
        return math.erfc(corrected_sum / math.sqrt(2 * sum(step * step for step in steps))) / 2
    against = (sum(map(abs, steps)) - abs(sum(steps))) // 2
    # chances[s] is the chance that the steps tossed to the losing side add up to s.
    chances = numpy.zeros(against + 1)
    chances[0] = 1
    for size in map(abs, steps):
        chances[size:] += chances[:-size]
        chances /= 2
    return float(chances.sum())
