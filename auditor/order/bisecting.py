"""Look for a single source in an order that flipped a target, in a way that noise does not mislead.

Plain bisection goes astray for good at its first wrong answer. So each task of the order is weighed by all
the target's results with and without it, and the next trial runs the tasks that hold half of the weight.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from math import exp

from auditor.order.evidence import Observation
from auditor.order.odds import Tally, fit_of_leak, odds
from auditor.order.proofs import SURE
from auditor.order.target import Target
from auditor.order.treatments import After, Alone
from auditor.order.trials import MOST_TRIALS, Trials

TRIALS_TO_SEEM_STEADY = 3
_WEIGHT_OF_A_GUESS = 20


def one_source(trials: Trials, target: Target, order: After, favoured: Collection[str]) -> str | None:
    """None if no single task seems to be enough. Raises Unanswered."""
    singles = {task: replace(order, tasks=(task,)) for task in order.tasks}
    in_follow_ups = [seen for seen in target.unexplained if seen.lane.purpose == "reduce"]
    tried = dict.fromkeys(seen.before[0] for seen in in_follow_ups if len(seen.before) == 1)
    refuted = set()
    for task in filter(singles.__contains__, tried):
        if trials.seems_to_flip(singles[task]):
            if trials.repeats(singles[task]):
                return task
            refuted.add(task)
    # Where no half flips it, the weights stay even, and no trial ever comes down to a single task.
    parts = [seen for seen in in_follow_ups if not singles.keys() <= set(seen.before)]
    runs = Counter(task for seen in parts for task in set(seen.before))
    is_each_tried = all(runs[task] >= TRIALS_TO_SEEM_STEADY for task in singles)
    has_each_failed = is_each_tried and not any(_flipped_in_a_half(seen, trials, order) for seen in parts)
    if ((tried or has_each_failed) and _always_flips(trials, order)) or len(in_follow_ups) >= MOST_TRIALS:
        return None
    weights = _weights(trials, target, order, favoured)
    ranked = sorted(weights.keys() - refuted, key=lambda task: (-weights[task], order.tasks.index(task)))
    chosen, rest = set[str](), sum(weights[task] for task in ranked) / 2
    for task in ranked:
        if rest > weights[task] / 2 or not chosen:
            chosen.add(task)
        rest -= weights[task]
    if chosen:
        trials.run(replace(order, tasks=tuple(task for task in singles if task in chosen)))
    return None


def _flipped_in_a_half(seen: Observation, trials: Trials, order: After) -> bool:
    """Longer parts are tried only later, to count the sources, and must not reopen this search."""
    return trials.flip.shows_in(seen.attempt) and seen.position <= len(order.tasks) // 2


def _always_flips(trials: Trials, order: After) -> bool:
    """Then a single task that failed to flip it was no chance, and several sources are needed."""
    tally = trials.tally(order)
    if trials.tally(Alone()).flips or tally.flips < tally.trials:
        return False
    if tally.trials < TRIALS_TO_SEEM_STEADY:
        trials.run(order)
    return True


def _weights(trials: Trials, target: Target, order: After, favoured: Collection[str]) -> dict[str, float]:
    """Without the tasks that the results already clear."""
    attempts = [
        seen
        for seen in target.unexplained
        if seen.position and seen.lane.by_harness == order.by_harness and seen.is_fresh == order.fresh
    ]
    runs, flips = Counter[str](), Counter[str]()
    for seen in attempts:
        runs.update(set(seen.before))
        flips.update(set(seen.before) if trials.flip.shows_in(seen.attempt) else ())
    total, alone = Tally.of(trials.flip, attempts), trials.tally(Alone())
    fits = {}
    for task in dict.fromkeys(order.tasks):
        after = Tally(flips[task], runs[task])
        without = Tally(total.flips + alone.flips - after.flips, total.trials + alone.trials - after.trials)
        if odds(after, without) > 1 / SURE:
            fits[task] = fit_of_leak(after, without)
    best = max(fits.values(), default=0)
    return {
        task: exp(fit - best) * (_WEIGHT_OF_A_GUESS if task in favoured else 1) for task, fit in fits.items()
    }
