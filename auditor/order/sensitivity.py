"""From counts of tries to the largest change in a task's chance of passing that they may have missed."""

from collections.abc import Sequence
from math import ceil, hypot, log, sqrt

MISS_RATE = 0.05
_Z = 1.96
"""Leaves 2.5% on each side, half of the miss rate, since the search stops as soon as the bound suffices."""


def if_steady(tries: int) -> float:
    """A change of size s goes unseen in k tries with the chance (1 - s)^k."""
    return float(1 - MISS_RATE ** (1 / tries)) if tries else 1.0


def if_flaky(exposed: Sequence[float], alone: Sequence[float]) -> float:
    """The far end of Newcombe's interval for the difference between the two mean rewards."""
    if not (exposed and alone):
        return 1.0
    mean, low, high = _wilson(exposed)
    mean_alone, low_alone, high_alone = _wilson(alone)
    gap = mean - mean_alone
    return max(
        hypot(mean - low, high_alone - mean_alone) - gap, hypot(high - mean, mean_alone - low_alone) + gap
    )


def tries_for(sensitivity: float) -> int:
    """How many tries reach this sensitivity, for a target that is not flaky."""
    return 1 if sensitivity >= 1 - MISS_RATE else ceil(log(MISS_RATE) / log(1 - sensitivity) - 1e-9)


def tries_if_flaky(sensitivity: float) -> int:
    """About how many a coin toss needs under a treatment, and again alone."""
    return ceil(_Z**2 / sensitivity**2)


def _wilson(rewards: Sequence[float]) -> tuple[float, float, float]:
    """The mean, and the two ends of its interval."""
    total, tries = sum(rewards), len(rewards)
    mean = total / tries
    centre = (total + _Z**2 / 2) / (tries + _Z**2)
    reach = _Z * sqrt(max(total * (1 - mean), 0) + _Z**2 / 4) / (tries + _Z**2)
    return mean, centre - reach, centre + reach
