"""The sequential test behind every confirmed finding. docs/reference/proofs.md derives its bound.

Each round tries the target once with the sources and once under a control. We bet that the pair will differ
in the suspected direction. If the control is no different, no bet gains on average, so the chance that the
stake ever grows to 1/level is at most that level.
"""

from collections.abc import Iterable
from itertools import count

FALSE_FINDING_RATE = 0.01

# Share of the stake, then what it is multiplied by when a pair differs as suspected, agrees, or differs
# the other way. Each has (suspected + other way) / 4 + agrees / 2 <= 1, and agrees <= 1.
BETS = (
    (0.35, 3.4, 0.3, 0.0),  # a leak that always bites
    (0.27, 2.7, 0.6, 0.1),  # one that mostly does
    (0.23, 1.9, 1.0, 0.1),  # one that sometimes does
    (0.15, 1.5, 1.0, 0.5),  # one whose target is noisy
)


def level(unconfirmed_before: int) -> float:
    """A suspect's share of the audit's 1%, given how many earlier ones are not confirmed. These sum to 1%."""
    return FALSE_FINDING_RATE / ((unconfirmed_before + 1) * (unconfirmed_before + 2))


def rounds_to_win(pairs: Iterable[tuple[bool, bool]], level: float) -> int:
    """How many more it takes at the least: 0 once the test is won.

    Each pair says whether the target flipped with the sources, and under the control.
    """
    stakes = [bet[0] for bet in BETS]
    for exposed, control in pairs:
        stakes = [stake * bet[2 + control - exposed] for stake, bet in zip(stakes, BETS, strict=True)]
        if sum(stakes) * level >= 1:
            return 0
    return next(
        rounds
        for rounds in count(1)
        if level * sum(stake * bet[1] ** rounds for stake, bet in zip(stakes, BETS, strict=True)) >= 1
    )
