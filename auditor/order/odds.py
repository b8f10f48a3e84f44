"""Weigh "this treatment flips the target" against "the target flips this often anyway".

These odds say which results are worth following up. No finding rests on them: see `betting`.
"""

from collections.abc import Iterable
from functools import cache
from math import exp, log
from typing import NamedTuple

from auditor.model.history import Flip
from auditor.order.evidence import Observation

# Prior weights for how often a target flips. Most tasks never flip alone, and most leaks flip their target
# every time. The other rates have enough weight for a few trials to reveal a flaky task or a rare leak.
_RATES_ALONE = {0.002: 0.6, 0.03: 0.05, 0.1: 0.14, 0.2: 0.05, 0.3: 0.05, 0.5: 0.07, 0.7: 0.02, 0.9: 0.02}
_RATES_EXPOSED = {0.998: 0.7, 0.9: 0.05, 0.7: 0.17, 0.5: 0.05, 0.3: 0.02, 0.15: 0.01}
_LARGEST_EXPONENT = 700


class Tally(NamedTuple):
    flips: int = 0
    trials: int = 0

    @classmethod
    def of(cls, flip: Flip, attempts: Iterable[Observation]) -> "Tally":
        shown = [flip.shows_in(seen.attempt) for seen in attempts]
        return cls(sum(shown), len(shown))

    def log_likelihood(self, rate: float) -> float:
        return self.flips * log(rate) + (self.trials - self.flips) * log(1 - rate)


@cache
def odds(exposed: Tally, alone: Tally, known: Tally | None = None) -> float:
    """The odds that the treatment flips the target.

    `known` counts the trials of another treatment that does flip it. They show how often the leak bites.
    """
    both = Tally(exposed.flips + alone.flips, exposed.trials + alone.trials)
    if known is None:
        without = _log_sum([log(weight) + both.log_likelihood(rate) for rate, weight in _RATES_ALONE.items()])
    else:
        without = fit_of_leak(known, both)
        exposed = Tally(exposed.flips + known.flips, exposed.trials + known.trials)
    return exp(min(fit_of_leak(exposed, alone) - without, _LARGEST_EXPONENT))


@cache
def fit_of_leak(exposed: Tally, alone: Tally) -> float:
    """The log of the chance of these results, if the treatment does flip the target."""
    return _log_sum(
        [
            log(weight_alone * weight) + alone.log_likelihood(rate_alone) + exposed.log_likelihood(rate)
            for rate_alone, weight_alone in _RATES_ALONE.items()
            for rate, weight in _RATES_EXPOSED.items()
            # A leak that neither triples the chance of the flip nor halves that of the usual result
            # cannot be told from noise in the trials that an audit makes.
            if rate >= min(3 * rate_alone, (1 + rate_alone) / 2)
        ]
    )


def _log_sum(logs: list[float]) -> float:
    top = max(logs)
    return top + log(sum(exp(value - top) for value in logs))
