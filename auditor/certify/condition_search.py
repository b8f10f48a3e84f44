"""Find the conditions that change the result of one task's solution, and prove each.

The search is a function of the history. It starts from the top each time that more lanes have run.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from auditor.certify import condition_values as values
from auditor.certify import load
from auditor.certify.certification import Certification
from auditor.certify.condition_trials import ConditionTrials, Lost, passed
from auditor.model.conditions import Conditions
from auditor.model.lanes import Attempt
from auditor.model.suite import Task
from auditor.order import betting
from reports.document import ConditionName

MOST_ROUNDS = 16
_FIRST_ROUNDS, _REPEATS, _MOST_SEEDS = 2, 3, 24
_TRIALS_FOR_EACH_PROOF = 100


class SuspectedCondition(NamedTuple):
    """A claim that the solution fails and passes under these two, which differ in one condition."""

    name: ConditionName
    failing: Conditions
    passing: Conditions


class Proved(NamedTuple):
    suspect: SuspectedCondition
    failing: list[Attempt]
    passing: list[Attempt]
    first_failing_date: date | None = None


@dataclass
class Found:
    proved: dict[ConditionName, Proved] = field(default_factory=dict)
    unvaried: dict[ConditionName, str] = field(default_factory=dict)
    """Why, for each condition under which nothing could be learnt."""
    excused: dict[ConditionName, str] = field(default_factory=dict)
    """Those of them under which the solution failed, through no fault that could be called its own."""
    unsettled: list[Conditions] = field(default_factory=list)
    """It failed repeatedly under these, but no condition was proved to be why."""
    failed_once: bool = False
    starved: Attempt | None = None
    """It failed at half speed, on a host that slowed it further."""
    unconfirmed: int = 0
    """How many suspects were given up. Each makes the next proof longer."""


class Search:
    """Its methods raise what `ConditionTrials` raises. `found` holds what was settled until then."""

    def __init__(self, certification: Certification, task: Task, unconfirmed_before: int) -> None:
        self._parameters, self._task = certification.parameters, task
        self._unconfirmed_before = unconfirmed_before
        self._proofs = 0
        self.trials, self.found = ConditionTrials(certification, task), Found()

    def from_passing(self) -> None:
        screens = values.screens(self._parameters, self._task)
        attempts = self.trials.each(screens)
        for attempt in attempts:
            self.found.unvaried |= attempt.unvaried
        for screen, attempt in zip(screens, attempts, strict=True):
            if not passed(attempt):
                self._explain(screen, is_pass=False)

    def from_broken(self) -> None:
        """A broken solution needs every guess, and a harness may be slow to start, so they run together."""
        guesses = values.guesses(self._parameters, self._task)
        for guess, attempt in zip(guesses, self.trials.each(guesses), strict=True):
            if passed(attempt):
                self._explain(guess, is_pass=True)
                return

    def from_flaky(self) -> None:
        """Only these conditions vary by themselves, from one attempt to the next on one host."""
        variable = values.variable(self._parameters, self._task)
        if suspect := self._two_seeds():
            self._prove(suspect)
        for changed in (Conditions(cpu_speed=values.SLOW), Conditions(network="none")):
            (name,) = changed.names
            is_worth_trying = name in variable and not self.found.proved
            if is_worth_trying and self._always(changed, is_pass=False, trials=range(1 + _REPEATS)):
                self._prove(SuspectedCondition(name, changed, Conditions()))

    def _two_seeds(self) -> SuspectedCondition | None:
        by_result: dict[bool, Conditions] = {}
        for seed in range(_MOST_SEEDS):
            seeded = Conditions(hash_seed=seed)
            is_pass = passed(self.trials.one(seeded))
            if is_pass not in by_result:
                if not self._always(seeded, is_pass, range(1, _REPEATS)):
                    return None
                by_result[is_pass] = seeded
            if len(by_result) == 2:
                return SuspectedCondition("hash_seed", by_result[False], by_result[True])
        return None

    def _always(self, conditions: Conditions, is_pass: bool, trials: range) -> bool:
        attempts = (self.trials.one(conditions, trial) for trial in trials)
        return all(passed(attempt) == is_pass and not attempt.unvaried for attempt in attempts)

    def _explain(self, changed: Conditions, is_pass: bool) -> None:
        """The solution had this unusual result under these conditions."""

        def suspect(name: ConditionName, unusual: Conditions, usual: Conditions) -> SuspectedCondition:
            return (
                SuspectedCondition(name, usual, unusual)
                if is_pass
                else SuspectedCondition(name, unusual, usual)
            )

        unvaried = self.trials.one(changed).unvaried
        names = [name for name in changed.names if name not in unvaried]
        singles = [changed.only(name) for name in names]
        suspects = [
            suspect(name, single, single.control())
            for name, single, attempt in zip(names, singles, self.trials.each(singles), strict=True)
            if passed(attempt) == is_pass
        ]
        if self._prove_each(suspects):
            return
        repeats = self.trials.get((changed, trial) for trial in range(1, 1 + _REPEATS))
        if not suspects and all(passed(attempt) != is_pass for attempt in repeats):
            self.found.failed_once |= not is_pass
            return
        # No condition does it alone, so each is taken away from the rest.
        lacking = [changed.taking(name, changed.control()) for name in names] if len(names) > 1 else []
        suspects = [
            suspect(name, changed, rest)
            for name, rest, attempt in zip(names, lacking, self.trials.each(lacking), strict=False)
            if passed(attempt) != is_pass
        ]
        if not self._prove_each(suspects) and not is_pass:
            self.found.unsettled.append(changed)

    def _prove_each(self, suspects: list[SuspectedCondition]) -> bool:
        """Returns whether any accounts for the result. A task may depend on several conditions."""
        accounts = [self._prove(suspect) for suspect in suspects]
        return any(accounts)

    def _prove(self, suspect: SuspectedCondition) -> bool:
        """Returns whether it accounts for the unusual result, by the task's fault or not."""
        found, name = self.found, suspect.name
        if name in found.proved or name in found.excused:
            return True
        self._proofs += 1
        for failing, passing in self._rounds(suspect):
            if why := self._excuse(suspect, failing, passing):
                found.unvaried[name] = found.excused[name] = why
                found.unconfirmed += 1
                return True
            if not self._rounds_to_win(failing, passing):
                return self._conclude(Proved(suspect, failing, passing))
        found.unconfirmed += 1
        return False

    def _rounds_to_win(self, failing: list[Attempt], passing: list[Attempt]) -> int:
        pairs = [(not passed(one), not passed(other)) for one, other in zip(failing, passing, strict=True)]
        return betting.rounds_to_win(pairs, betting.level(self._unconfirmed_before + self.found.unconfirmed))

    def _rounds(self, suspect: SuspectedCondition) -> Iterator[tuple[list[Attempt], list[Attempt]]]:
        """New attempts of both sides, more of them each time, for as long as a proof is within reach."""
        first, rounds = self._proofs * _TRIALS_FOR_EACH_PROOF, _FIRST_ROUNDS
        while rounds <= MOST_ROUNDS:
            sides = (suspect.failing, suspect.passing)
            both = self.trials.get((side, first + number) for number in range(rounds) for side in sides)
            failing, passing = both[::2], both[1::2]
            yield failing, passing
            if sum(map(passed, failing)) >= sum(map(passed, passing)):
                return
            rounds += self._rounds_to_win(failing, passing)

    def _excuse(self, suspect: SuspectedCondition, failing: list[Attempt], passing: list[Attempt]) -> str:
        """Why these attempts say nothing about the condition, if they do not."""
        for attempt in (*failing, *passing):
            if why := attempt.unvaried.get(suspect.name):
                return why
        is_control = suspect.passing.names and suspect.passing == suspect.passing.control()
        if is_control and not any(map(passed, passing)):
            return "the solution fails under our means of changing it, even with nothing changed"
        if suspect.name == "clock" and suspect.failing.clock:
            return max((self._other_clock(attempt) for attempt in failing if not passed(attempt)), default="")
        return ""

    def _other_clock(self, attempt: Attempt) -> str:
        """What did not move with the clock, and so may have made this attempt fail."""
        if attempt.met_expired_certificate:
            return "a certificate or a package index expires by then"
        if attempt.cause == "test_timeout" or attempt.ending == "agent_timeout":
            return "it hung, perhaps in a wait by the true clock"
        if not attempt.trace or (attempt.outcome == "fail" and not attempt.trace.is_complete):
            return "a process that is not traced keeps the true clock"
        spec = self._parameters.suite.machines[self._task.machine]
        sockets = [look for look in attempt.trace.looks() if not look.name.startswith("/")]
        own = {look.name for look in sockets if look.how == "bind"}
        has_called_out = any(look.how == "connect" and look.name not in own for look in sockets)
        if attempt.outside or (has_called_out and spec.network != "none"):
            return "it talks to other hosts, which keep the true clock"
        return ""

    def _conclude(self, proved: Proved) -> bool:
        suspect = proved.suspect
        failures = [attempt for attempt in proved.failing if not passed(attempt)]
        if suspect.failing.cpu_speed and all(map(load.was_slowed, failures)):
            self.found.starved = failures[0]
            return True
        self.found.proved[suspect.name] = proved
        if suspect.name == "clock":
            self.found.proved["clock"] = proved._replace(
                first_failing_date=date_of(suspect.failing, failures[0])
            )
            with suppress(Lost):
                self.found.proved["clock"] = proved._replace(first_failing_date=self._breaking_date(proved))
        return True

    def _breaking_date(self, proved: Proved) -> date:
        """By halving: a day on which it fails, next to one on which it passes."""
        suspect, attempt = proved.suspect, proved.failing[0]
        good, bad = suspect.passing.clock or 0, suspect.failing.clock or 0
        while abs(bad - good) > 1:
            middle = (good + bad) // 2
            tried = self.trials.one(suspect.failing.taking("clock", Conditions(clock=middle)))
            if passed(tried):
                good = middle
            else:
                bad, attempt = middle, tried
        return date_of(Conditions(clock=bad), attempt)


def date_of(conditions: Conditions, attempt: Attempt) -> date:
    """The date in UTC that the attempt saw."""
    return datetime.fromtimestamp(attempt.began_at, UTC).date() + timedelta(conditions.clock or 0)
