"""One task as a target: its results alone, and the results that differ from those."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from auditor.model.history import Flip
from auditor.order.evidence import Evidence, Observation
from auditor.order.odds import Tally, odds
from auditor.order.proofs import Proof
from auditor.order.treatments import Loaded, Treatment

FLIPS_TO_BLAME_THE_LOAD = 3
"""So many flips with no other task beside it show that a target cannot bear to run concurrently at all."""
_SOURCES_TO_SHOW_A_SHAPE = 3
"""Once the findings that any task would cause name so many sources, further targets are not proved."""


class Lead(NamedTuple):
    """An attempt whose result is unlike the target's results alone, and which no finding explains."""

    flip: Flip
    seen: Observation


class Target:
    def __init__(self, task: str, evidence: Evidence, findings: Sequence[Proof]) -> None:
        """`findings` are those of the whole audit."""
        self.id, self.evidence = task, evidence
        self.seen = list(evidence.by_task[task])
        self.alone = [seen.reward for seen in self.seen if seen.is_alone]
        self.is_flaky = len(set(self.alone)) > 1
        states = {seen.attempt.state for seen in self.seen if seen.is_alone}
        self.has_varying_state = len(states - {None}) > 1
        self.state = states.pop() if len(states) == 1 else None
        """What its harness reports as it begins alone, if that is always the same."""
        self.findings = [proof for proof in findings if proof.suspect.target == task]
        self.traced = evidence.traced_attempts(task)
        self.probed = sum(seen.attempt.probed for seen in self.seen)
        if evidence.capabilities.can_fork:  # nothing is probed between the tasks of a list
            self.probed = len(self.alone)
        self._broad = [proof for proof in findings if proof.evidence is evidence and proof.after_any]

    def flip_in(self, seen: Observation) -> Flip | None:
        """The attempt flipped if its reward lies outside the range alone by more than that range is wide.

        A dirty start comes first: it is the cause, and it shows after fewer sources than a changed reward.
        """
        if not self.alone:
            return None
        if self.state and seen.attempt.state not in (None, self.state):
            return Flip("dirty_start", 0.0, self.state)
        low, high = min(self.alone), max(self.alone)
        if seen.reward < low - (high - low):
            return Flip("false_fail", seen.reward if low == high else (seen.reward + low) / 2)
        if seen.reward > high + (high - low):
            return Flip("false_pass", seen.reward if low == high else (seen.reward + high) / 2)
        return None

    @cached_property
    def fails_under(self) -> Loaded | None:
        """A load that flips it with no other task at all. A flip in an overlap then accuses nobody."""
        loads = [seen.treatment for seen in self.seen if self.flip_in(seen) and len(seen.lane.runs) == 1]
        for load in loads:
            if isinstance(load, Loaded) and loads.count(load) >= FLIPS_TO_BLAME_THE_LOAD:
                return load
        return None

    def cause_of(self, seen: Observation) -> Proof | None:
        """The finding that accounts for this attempt's result. A flaky target's may be any result."""
        flip = self.flip_in(seen)
        if not (flip or self.is_flaky):
            return None
        alike = [
            proof
            for proof in (*self.findings, *self._broad)
            if flip is None or proof.suspect.flip.effect == flip.effect
        ]
        for proof in alike:
            if proof.suspect.target == self.id and proof.explains(seen):
                return proof
        broad = [proof for proof in alike if proof.after_any]
        if sum(len(proof.suspect.sources) for proof in broad) >= _SOURCES_TO_SHOW_A_SHAPE:
            return next((proof for proof in broad if proof.explains(seen)), None)
        return None

    @cached_property
    def causes(self) -> list[Proof]:
        """Its findings, and those of other targets that account for one of its flips."""
        accounts = (self.cause_of(seen) for seen in self.seen if self._broad and self.flip_in(seen))
        return list({proof.number: proof for proof in (*self.findings, *filter(None, accounts))}.values())

    @cached_property
    def unexplained(self) -> list[Observation]:
        """Its attempts that were not alone, and whose results nothing accounts for."""
        attempts = (seen for seen in self.seen if not seen.is_alone and not self.cause_of(seen))
        return [
            seen
            for seen in attempts
            if not (self.fails_under and (seen.lane.offsets or seen.lane.busy_loops))
        ]

    def leads(self, samples: Iterable[Sequence[Observation]] = ()) -> list[Lead]:
        """The best to start from come first. `samples` are the attempts that tried each of its rows."""
        leads = [Lead(flip, seen) for seen in self.unexplained if (flip := self.flip_in(seen))]
        if self.is_flaky:
            # No single result of a flaky target is a flip, but a group of results can be.
            by_treatment: dict[Treatment, list[Observation]] = {}
            for seen in self.unexplained:
                by_treatment.setdefault(self.evidence.without_needless_wait(seen.treatment), []).append(seen)
            for sample in (*by_treatment.values(), self.unexplained, *samples):
                leads += self._leads_in(sample)
        return sorted(dict.fromkeys(leads), key=_difficulty)

    def _leads_in(self, sample: Sequence[Observation]) -> list[Lead]:
        if not sample:
            return []
        mean, mean_alone = fmean(seen.reward for seen in sample), fmean(self.alone)
        middle = (mean + mean_alone) / 2
        # The middle may be a reward that never occurs, so the nearest one that did stands for it.
        if mean < mean_alone:
            flip = Flip("false_fail", max(seen.reward for seen in sample if seen.reward <= middle))
        elif mean > mean_alone:
            flip = Flip("false_pass", min(seen.reward for seen in sample if seen.reward >= middle))
        else:
            return []
        alone = Tally.of(flip, (seen for seen in self.seen if seen.is_alone))
        # The more tasks there are, the more such groups differ by chance.
        if odds(Tally.of(flip, sample), alone) < max(3, len(self.evidence.tasks) / 2):
            return []
        return [Lead(flip, seen) for seen in sample if flip.shows_in(seen.attempt)]


def _difficulty(lead: Lead) -> tuple[bool, bool, int, bool, int]:
    """Lanes that follow a lead up come last, so that the best lead stays the same while it is followed."""
    seen = lead.seen
    is_follow_up = seen.lane.purpose in ("reduce", "confirm")
    tasks = seen.position or len(seen.company)
    return is_follow_up, not seen.lane.is_serial, tasks, seen.lane.wait != "none", seen.recorded.id
