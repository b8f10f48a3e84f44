"""Try one target under conditions, keep every result, and ask no more often than the noise requires."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import log
from typing import NamedTuple

from auditor.analysis.conditions import After, Alone, Condition
from auditor.analysis.odds import Flips, alone_tells_more, log_odds
from auditor.analysis.pool import Pool
from auditor.running.lanes import Attempt, Bench, BudgetSpent, Lane, Run, Setback
from reports.document import Count, Effect

_MOST_VOID_TRIES = 3
_MOST_TRIALS_PER_QUESTION = 100
_MOST_COST_WEIGHT = 10
_FIRST_DOUBT, _MOST_DOUBTS = 24, 3


class Flip(NamedTuple):
    """A change of result in a direction that is fixed before any new run."""

    effect: Effect
    reward: float

    def shows_in(self, reward: float) -> bool:
        return reward <= self.reward if self.effect == "false_fail" else reward >= self.reward


class Bar(NamedTuple):
    """The odds at which a question counts as answered."""

    yes: float
    no: float


class Noise(Exception):
    """The suspect does not hold up after all."""


class Untestable(Setback):
    """Machines or probes keep failing under a condition."""


@dataclass
class Target:
    id: str
    machine: int
    bench: Bench
    pool: Pool
    problems: list[str]

    def __post_init__(self) -> None:
        self.rewards: dict[Condition, list[float]] = defaultdict(list)
        self.replays: dict[After, list[list[Attempt]]] = defaultdict(list)

    @property
    def alone(self) -> list[float]:
        return self.rewards[Alone()]

    def lane(self, condition: Condition, arm: str) -> Lane:
        return Lane(self.machine, (*condition.steps(self.pool, self.id, arm), Run(self.id, arm)))

    def sample(self, condition: Condition, arm: str = "reduce") -> float:
        lane = self.lane(condition, arm)
        for _ in range(_MOST_VOID_TRIES):
            attempts, problems = self.bench.run(lane)
            if len(attempts) < len(lane.runs):
                raise BudgetSpent
            if not attempts[-1].void:
                if isinstance(condition, After):
                    self.replays[condition].append(attempts[:-1])
                self.rewards[condition].append(attempts[-1].reward)
                return attempts[-1].reward
        self.problems += problems
        raise Untestable

    def flips_against_alone(self, reward: float) -> list[Flip]:
        candidates = (Flip("false_fail", reward), Flip("false_pass", reward))
        return [flip for flip in candidates if not all(map(flip.shows_in, self.alone))]


class Question:
    """Does a condition flip this target this way?"""

    def __init__(self, target: Target, flip: Flip) -> None:
        self.target, self.flip = target, flip
        self.proven: set[Condition] = set()
        self._premise: Condition | None = None
        self._spent = self._doubts = 0

    def counts(self, condition: Condition) -> Flips:
        rewards = self.target.rewards[condition]
        return Flips(sum(map(self.flip.shows_in, rewards)), len(rewards))

    @contextmanager
    def assuming(self, premise: Condition) -> Iterator[None]:
        """Build on a condition that passed its screen. Questions within raise Noise if that was luck."""
        self.proven.add(premise)
        self._premise, self._spent, self._doubts = premise, 0, 0
        try:
            yield
        finally:
            self._premise = None

    def screen(self, condition: Condition, bar: Bar) -> bool:
        """From nothing but this condition's own trials and those alone."""
        return self._odds(condition, bar, Flips()) >= log(bar.yes)

    def flips(self, condition: Condition, bar: Bar) -> bool:
        """Quicker, since the conditions in `proven` have shown how often the leak bites."""
        others = [self.counts(it) for it in self.proven - {condition}]
        proven = Flips(sum(it.flips for it in others), sum(it.trials for it in others))
        return self._odds(condition, bar, proven) > log(bar.yes * bar.no) / 2

    def _odds(self, condition: Condition, bar: Bar, proven: Flips) -> float:
        cost = self.target.lane(condition, "").least_executions
        for _ in range(_MOST_TRIALS_PER_QUESTION):
            exposed, alone = self.counts(condition), self.counts(Alone())
            odds = log_odds(exposed, alone, proven)
            if exposed.trials and not log(bar.no) < odds < log(bar.yes):
                break
            go_alone = exposed.trials and alone_tells_more(
                exposed, alone, proven, min(cost, _MOST_COST_WEIGHT)
            )
            self._doubt_premise(1 if go_alone else cost)
            self.target.sample(Alone() if go_alone else condition)
        return odds

    def _doubt_premise(self, cost: int) -> None:
        """A search through noise never ends, so the more it costs, the surer its premise must be."""
        premise = self._premise
        self._spent += cost
        if premise is None or self._spent <= _FIRST_DOUBT << self._doubts or self._doubts >= _MOST_DOUBTS:
            return
        self._premise, self._doubts = None, self._doubts + 1
        if not self.screen(premise, Bar(1000 * 20**self._doubts, 1)):
            self.proven.clear()
            raise Noise
        self._premise = premise


def count_of(rewards: list[float]) -> Count:
    mean = sum(rewards) / len(rewards) if rewards else 0
    return Count(passes=sum(reward >= 1 for reward in rewards), trials=len(rewards), mean_reward=mean)
