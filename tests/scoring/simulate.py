"""Measure interval coverage, false winners and power: python -m tests.scoring.simulate"""

from itertools import product

import numpy

from auditor.scoring.comparison import winner
from auditor.scoring.intervals import NORMAL_95, rate_interval
from auditor.scoring.power import observed_design
from auditor.scoring.statistics import TaskTally, difference_of_tallies

# (trials per task, correlation between two trials of a task)
TRIAL_SHAPES = [(1, 1), *product((3, 5, 10), (0.05, 0.3, 0.7))]
# (trials of A, trials of B, correlation, whether both agents find the same tasks hard)
PAIRINGS = [
    (1, 1, 0, True),
    (1, 1, 1, False),
    (3, 3, 0, True),
    (3, 3, 0.5, True),
    (5, 5, 0.5, False),
    (10, 10, 0.7, False),
    (1, 10, 0.3, True),
]


def task_chances(rng, rate, correlation, shape):
    if correlation == 0:
        return numpy.full(shape, rate)
    if correlation == 1:
        return (rng.random(shape) < rate).astype(float)
    concentration = 1 / correlation - 1
    return rng.beta(rate * concentration, (1 - rate) * concentration, shape)


def intervals(tasks, trials, correlation, rate, draws):
    """The share of intervals that cover the rate, and their mean width over the normal one's."""
    rng = numpy.random.default_rng([tasks, trials, round(100 * correlation), round(100 * rate)])
    rates = rng.binomial(trials, task_chances(rng, rate, correlation, (draws, tasks))) / trials
    distinct, drawn = numpy.unique(numpy.sort(rates), axis=0, return_counts=True)
    low, high = numpy.array([rate_interval(row, [trials] * tasks) for row in distinct.tolist()]).T
    normal_width = 2 * NORMAL_95 * rates.std(axis=1, ddof=1).mean() / tasks**0.5
    covered = numpy.average((low <= rate) & (rate <= high), weights=drawn)
    return covered, numpy.average(high - low, weights=drawn) / normal_width


def tallies(passes, trials):
    return {str(task): TaskTally(trials, count, count, count) for task, count in enumerate(passes)}


def false_winners(tasks, pairing, rate, draws):
    """How often a winner is named between two agents with one pass rate."""
    trials_a, trials_b, correlation, same_tasks_hard = pairing
    rng = numpy.random.default_rng([tasks, PAIRINGS.index(pairing), round(100 * rate)])
    chances_a = task_chances(rng, rate, correlation, (draws, tasks))
    chances_b = chances_a if same_tasks_hard else task_chances(rng, rate, correlation, (draws, tasks))
    a, b = rng.binomial(trials_a, chances_a), rng.binomial(trials_b, chances_b)
    # A verdict depends only on the differences, so draws that share them are judged once.
    differences = numpy.sort(a * trials_b - b * trials_a)
    _, examples, drawn = numpy.unique(differences, axis=0, return_index=True, return_counts=True)
    verdicts = [
        winner(
            difference_of_tallies(tallies(a[draw].tolist(), trials_a), tallies(b[draw].tolist(), trials_b))
        )
        for draw in examples
    ]
    return numpy.average([verdict != "not_distinguishable" for verdict in verdicts], weights=drawn)


def power(tasks, trials, draws):
    """How often a true gap as large as the stated smallest detectable difference is found."""
    rng = numpy.random.default_rng([tasks, trials])

    def pairs(gap):
        # A gains the gap on every task, and the two average 50%.
        chances = task_chances(rng, 0.5, 0.3, (draws, tasks)) * (1 - gap)
        a, b = rng.binomial(trials, chances + gap).tolist(), rng.binomial(trials, chances).tolist()
        return [(tallies(x, trials), tallies(y, trials)) for x, y in zip(a, b, strict=True)]

    gap = numpy.median([observed_design(*pair).smallest_detectable() for pair in pairs(0)])
    return numpy.mean([winner(difference_of_tallies(*pair)) == "a_better" for pair in pairs(gap)])


def main():
    rates = [percent / 100 for percent in range(5, 100, 5)]
    for tasks in (10, 30, 100):
        covered = [intervals(tasks, *shape, rate, 2000)[0] for shape, rate in product(TRIAL_SHAPES, rates)]
        print(f"{tasks} tasks: coverage {min(covered):.1%} at worst, {numpy.mean(covered):.1%} on average")
    widths = [intervals(100, *shape, 0.5, 2000)[1] for shape in TRIAL_SHAPES]
    print(f"100 tasks at 50%: {min(widths):.2f} to {max(widths):.2f} times the normal width")
    for tasks in (3, 4, 5, 6, 8, 10, 20, 30, 100):
        worst = max(
            (false_winners(tasks, pairing, rate, 10_000), pairing, rate)
            for pairing, rate in product(PAIRINGS, (0.1, 0.5))
        )
        print(f"{tasks} tasks: false winners {worst[0]:.1%} at worst, for {worst[1]} at {worst[2]:.0%}")
    found = [power(tasks, trials, 1000) for tasks, trials in product((20, 100), (1, 3, 10))]
    print(f"the smallest detectable difference is found {min(found):.0%} to {max(found):.0%} of the time")


if __name__ == "__main__":
    main()
