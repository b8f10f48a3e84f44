"""The sequential test behind every confirmed finding. docs/proofs.md derives its bound.

Each round tries the target once with the sources and once under each control. Against each control we
bet that the pair will differ in the suspected direction. If the control is no different, no bet gains
on average, so the chance that wealth ever reaches 1/level is at most that level.
"""

import heapq
import itertools
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import log
from typing import Literal, TypeVar

from auditor.analysis.odds import Flips, log_odds
from auditor.running.lanes import Bench

FALSE_FINDING_RATE = 0.01
MOST_ROUNDS = 60
_MOST_ROUNDS_AT_ONCE = 3
"""Bounds what is wasted on a suspect that is refuted early."""
_FUTILE = log(0.005)

# Share of the stake, then what it is multiplied by when a pair differs as suspected, agrees, or differs
# the other way. Each has (suspected + other way) / 4 + agrees / 2 <= 1, and agrees <= 1.
BETS = (
    (0.3, 3.4, 0.3, 0.0),  # a leak that always bites
    (0.4, 2.7, 0.6, 0.1),  # one that mostly does
    (0.3, 1.9, 1.0, 0.1),  # one whose target is noisy
)


@dataclass
class Slot:
    number: int
    spent: bool = True

    @property
    def level(self) -> float:
        return FALSE_FINDING_RATE / (self.number * (self.number + 1))


class Ledger:
    """Shares the audit's 1% among its tests. One that confirms gives its slot back; any other spends it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._returned: list[int] = []
        self._issued = 0

    @contextmanager
    def slot(self) -> Iterator[Slot]:
        with self._lock:
            self._issued += not self._returned
            slot = Slot(heapq.heappop(self._returned) if self._returned else self._issued)
        yield slot
        if not slot.spent:
            with self._lock:
                heapq.heappush(self._returned, slot.number)


@dataclass
class _Wager:
    stakes: list[float] = field(default_factory=lambda: [bet[0] for bet in BETS])
    exposed: Flips = field(default_factory=Flips)
    control: Flips = field(default_factory=Flips)

    def settle(self, exposed: bool, control: bool) -> None:
        column = 2 + control - exposed
        self.stakes = [stake * bet[column] for stake, bet in zip(self.stakes, BETS, strict=True)]
        self.exposed, self.control = self.exposed.plus(exposed), self.control.plus(control)

    def rounds_to_win(self, level: float) -> int:
        """At the least: if every pair differs as suspected."""
        return next(
            rounds
            for rounds in itertools.count(1)
            if level * sum(stake * bet[1] ** rounds for stake, bet in zip(self.stakes, BETS, strict=True))
            >= 1
        )

    @property
    def is_futile(self) -> bool:
        # A control that flips as the sources do leaves the odds level, so it needs a rule of its own.
        matched = self.control.flips >= max(self.exposed.flips, 5)
        return matched or log_odds(self.exposed, self.control, Flips()) < _FUTILE


Condition = TypeVar("Condition", bound=Hashable)


Ruling = Literal["confirmed", "refuted", "undecided"]


def confirm(
    flipped: Callable[[Condition], bool],
    exposed: Condition,
    controls: Sequence[Condition],
    ledger: Ledger,
    bench: Bench | None = None,
) -> Ruling:
    """`flipped` must run the target anew at every call. With a bench, rounds that are due go side by side."""
    with ledger.slot() as slot:
        wagers = {control: _Wager() for control in controls}

        def play(number: int) -> dict[Condition, bool]:
            # Alternating sides keeps a slow drift from favouring one.
            return {it: flipped(it) for it in [exposed, *wagers][:: -1 if number % 2 else 1]}

        played = 0
        while played < MOST_ROUNDS:
            due = min(wager.rounds_to_win(slot.level) for wager in wagers.values())
            numbers = range(played, played + min(due, bench.jobs if bench else 1, _MOST_ROUNDS_AT_ONCE))
            played = numbers.stop
            for results in bench.each(play, numbers) if bench else map(play, numbers):
                for control, wager in list(wagers.items()):
                    wager.settle(results[exposed], results[control])
                    if sum(wager.stakes) * slot.level >= 1:
                        del wagers[control]
                    elif wager.is_futile:
                        return "refuted"
            if not wagers:
                slot.spent = False
                return "confirmed"
    return "undecided"
