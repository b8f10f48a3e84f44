"""Ask whether a treatment flips a target, with no more trials than the noise requires.

A follow-up keeps no state. It is ordinary code that asks such questions, and the history answers them. At
the first that the history cannot answer, it is abandoned with the lanes that would. Once those have run, it
starts again from the top and gets further.
"""

from collections.abc import Sequence
from typing import NoReturn

from auditor.model.history import Flip
from auditor.model.lanes import Lane
from auditor.order.evidence import Evidence
from auditor.order.odds import Tally, odds
from auditor.order.proofs import LIKELY, SURE, UNLIKELY
from auditor.order.treatments import Alone, Treatment, lane_for, sources_of

MOST_TRIALS = 60
"""For one question. After so many, it is answered by whichever is the likelier."""
ALONE_BEFORE_A_LONG_ORDER = 15
"""A task that fails now and then mostly shows it in so many attempts, which cost less than a long order."""


class Unanswered(Exception):
    """The history does not hold the answer yet."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self.lanes = lanes


class Trials:
    """The attempts that bear on one flip of one target."""

    def __init__(self, evidence: Evidence, target: str, flip: Flip) -> None:
        self.evidence, self.target, self.flip = evidence, target, flip
        self.flipping: Treatment | None = None
        """A treatment that is taken to flip the target. It shows how often the leak bites."""

    def tally(self, treatment: Treatment) -> Tally:
        return Tally.of(self.flip, self.evidence.under(self.target, treatment))

    def run(self, treatment: Treatment) -> NoReturn:
        evidence = self.evidence
        raise Unanswered(
            [lane_for(evidence.machine, evidence.capabilities, self.target, treatment, "reduce")]
        )

    def at_least(self, treatment: Treatment, trials: int) -> None:
        """Have it tried so often, unless it flips the target sooner."""
        tally = self.tally(treatment)
        if not tally.flips and tally.trials < trials:
            self.run(treatment)

    def flips(self, treatment: Treatment) -> bool:
        """Held against `flipping`, so one trial mostly answers."""
        known = None if self.flipping in (None, treatment) else self.tally(self.flipping or treatment)
        return self._answer(treatment, known, LIKELY, UNLIKELY)

    def still_flips(self, treatment: Treatment) -> bool:
        """As `flips`, where a wrong yes loses the carrier for good. A flaky target flips by chance too."""
        if not self.tally(Alone()).flips or self.flipping is None:
            return self.flips(treatment)
        return self._answer(treatment, self.tally(self.flipping), SURE * LIKELY, UNLIKELY)

    def seems_to_flip(self, treatment: Treatment) -> bool:
        """By the trials so far. Of a flaky target, a flip is no news until it comes more often than alone."""
        tally = self.tally(treatment)
        return bool(tally.flips) and odds(tally, self.tally(Alone())) > 1

    def repeats(self, treatment: Treatment) -> bool:
        """From its own trials alone. The one that drew our attention to it is among them."""
        is_noisy = self.tally(Alone()).flips
        return self._answer(treatment, None, SURE * LIKELY if is_noisy else SURE, 1 / SURE)

    def _answer(self, treatment: Treatment, known: Tally | None, yes: float, no: float) -> bool:
        exposed, alone = self.tally(treatment), self.tally(Alone())
        chance = odds(exposed, alone, known)
        if not exposed.trials or (no < chance < yes and exposed.trials < MOST_TRIALS):
            # Attempts alone are cheaper, so they get as many executions as the treatment has had.
            spent = exposed.trials * (len(sources_of(treatment)) + 1)
            is_behind = alone.trials < min(spent, exposed.trials + ALONE_BEFORE_A_LONG_ORDER)
            self.run(Alone() if exposed.flips and is_behind else treatment)
        return chance >= (yes if known is None else 1)
