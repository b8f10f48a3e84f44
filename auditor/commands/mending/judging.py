"""Whether tries on a mended suite show that a finding is gone. It is a pure function of those tries.

The noisier the stored run found it, the more tries it takes. A leak that is as it was is then called gone
about 1% of the time at most, as far as that run's few trials show its rate.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import comb, exp, lgamma, log
from typing import Literal, NamedTuple

from auditor.model.history import DEFAULT_SENSITIVITY, Flip, History
from auditor.model.lanes import Attempt, Lane, Run
from auditor.order.odds import Tally
from auditor.order.sensitivity import tries_for
from reports.document import Cause, Count, Finding
from reports.wording import plural

FEWEST_TRIES = tries_for(DEFAULT_SENSITIVITY)
"""A remedy that works only half of the time shows in so many."""
MOST_TRIES = 100
_ODDS_TO_SETTLE = 100
_UNLIKELY = 0.01


class Judgement(NamedTuple):
    status: Literal["gone", "there", "unknown"]
    why: str


class Try(NamedTuple):
    alone: Attempt
    exposed: list[Attempt]
    """The sources, and then the target."""


class EarlierCounts(NamedTuple):
    """What the stored run saw of a finding."""

    finding: Finding
    flip: Flip
    exposed: Tally
    alone: Tally
    rewards_alone: dict[str, list[float]]
    """By task."""
    infra: set[tuple[str, Cause | None]]
    """The infra failures that were part of it, by task: a leak may well fill a disk."""


def _result(flip: Flip, attempt: Attempt) -> object:
    """What has to be the same alone and after the sources."""
    return attempt.state if flip.effect == "dirty_start" else attempt.reward


def earlier_of(finding: Finding, flip: Flip, lane: Lane, history: History) -> EarlierCounts:
    alone: dict[str, list[Attempt]] = defaultdict(list)
    proofs: list[list[Attempt]] = []
    in_shared_starts: list[Attempt] = []
    for recorded in history.lanes:
        ran, attempts = recorded.lane, recorded.attempts
        if not (ran.is_evidence and attempts) or any(attempt.void for attempt in attempts):
            continue
        if ran.purpose == "confirm" and _shape(ran) == _shape(lane) and recorded.has_ended:
            proofs.append(attempts)
        elif len(ran.runs) == 1 and not (ran.offsets or ran.busy_loops) and isinstance(ran.steps[0], Run):
            alone[attempts[0].task].append(attempts[0])
        elif ran.purpose == "arm" and ran.has_forks:
            for attempt in attempts:
                alone[attempt.task] += [] if attempt.task == finding.target else [attempt]
        elif ran.purpose == "confirm":
            in_shared_starts += [attempt for attempt in attempts if attempt.task == finding.target]
    # A lane that ended for want of a leftover counts as one without the flip, since we now wait for none.
    shown = [len(attempts) == len(lane.runs) and flip.shows_in(attempts[-1]) for attempts in proofs]
    shown_alone = [flip.shows_in(attempt) for attempt in alone[finding.target]]
    seen = [
        attempt for attempts in (*proofs, in_shared_starts, alone[finding.target]) for attempt in attempts
    ]
    return EarlierCounts(
        finding,
        flip,
        Tally(sum(shown), len(shown)) if shown else _tally(flip, finding.after_sources),
        Tally(sum(shown_alone), len(shown_alone)) if shown_alone else _tally(flip, finding.alone),
        {task: [attempt.reward for attempt in attempts] for task, attempts in alone.items() if attempts},
        {(attempt.task, attempt.cause) for attempt in seen if attempt.outcome == "infra"},
    )


def _shape(lane: Lane) -> object:
    steps = [step.task if isinstance(step, Run) else step for step in lane.steps]
    return steps, lane.by_harness, lane.offsets, lane.wait


def _tally(flip: Flip, count: Count) -> Tally:
    """For a proof that shared its lanes with others, or that is not in a stored run's history."""
    if flip.effect == "dirty_start":
        return Tally(count.dirty_starts, count.trials)
    flips = count.passes if flip.effect == "false_pass" else count.trials - count.passes
    return Tally(flips, count.trials)


def judge(earlier: EarlierCounts, tries: Sequence[Try]) -> Judgement | None:
    """None while another try is needed. It is asked after each one."""
    flip, target = earlier.flip, earlier.finding.target
    for attempt in (tries[-1].alone, *tries[-1].exposed):
        if attempt.outcome == "infra" and (attempt.task, attempt.cause) not in earlier.infra:
            return _unknown(f"{attempt.task} had an infra failure ({attempt.cause}). Mend that first.")
    alone, exposed = [each.alone for each in tries], [each.exposed[-1] for each in tries]
    results_alone = {_result(flip, attempt) for attempt in alone}
    was_steady = not earlier.alone.flips and len(set(earlier.rewards_alone.get(target, ()))) <= 1
    odds = _log_odds(earlier, alone, exposed)
    if was_steady and len(results_alone) == 1:
        is_there = any(_result(flip, attempt) not in results_alone for attempt in exposed)
        # If what was the flip is now its result throughout, further tries would show nothing new.
        is_gone = odds.against_the_leak >= log(_ODDS_TO_SETTLE) or flip.shows_in(alone[0])
    else:
        is_there = min(odds) <= -log(_ODDS_TO_SETTLE)
        is_gone = odds.against_the_leak >= log(_ODDS_TO_SETTLE) and odds.against_any_gap >= 0
    if is_there:
        what = "starting state" if flip.effect == "dirty_start" else "result"
        return Judgement("there", f"The {what} of {target} still depends on what else runs.")
    if is_gone and len(tries) >= FEWEST_TRIES:
        return _doubt(earlier, tries, was_steady) or Judgement(
            "gone", f"In {plural(len(tries), 'round')}, {target} did as it does alone."
        )
    if len(tries) >= MOST_TRIES:
        return _unknown(f"{target} is too noisy for {MOST_TRIES} rounds to tell. Run `audit order` again.")
    return None


def _unknown(why: str) -> Judgement:
    return Judgement("unknown", why)


def _doubt(earlier: EarlierCounts, tries: Sequence[Try], was_steady: bool) -> Judgement | None:
    """A broken task hides a leak as well as a remedy does."""
    finding, flip, target = earlier.finding, earlier.flip, earlier.finding.target
    alone = [each.alone for each in tries]
    if all(attempt.outcome == "infra" for attempt in alone):
        return _unknown(f"{target} has only infra failures ({alone[0].cause}). Mend that first.")
    before = earlier.rewards_alone.get(target) or [finding.alone.mean_reward]
    flips = sum(flip.shows_in(attempt) for attempt in alone)
    has_fallen = max(attempt.reward for attempt in alone) < min(before)
    if flip.effect == "false_fail" and flips:
        has_fallen |= was_steady or _chance_of_so_many(Tally(flips, len(alone)), earlier.alone) < _UNLIKELY
    if has_fallen:
        return _unknown(f"{target} now fails alone too, where it did better before. Mend that first.")
    if flip.effect == "dirty_start" and (
        len(states := {attempt.state for attempt in alone}) > 1 or None in states
    ):
        return _unknown(f"{target} now has no steady state even alone. Have the harness report one.")
    if skipped := next((attempt.task for attempt in tries[0].exposed if attempt.is_skipped), None):
        return _unknown(f"{skipped} is skipped or expected to fail, which hides a leak. Remove that mark.")
    for source in dict.fromkeys(attempt.task for attempt in tries[0].exposed[:-1]):
        ran = [attempt for each in tries for attempt in each.exposed[:-1] if attempt.task == source]
        if max(attempt.reward for attempt in ran) < min(earlier.rewards_alone.get(source, [0])):
            return _unknown(
                f"The source {source} now fails, so it may never get as far as the leak. Mend that first."
            )
    if finding.status != "confirmed":
        return _unknown(f"{finding.id} did not show, but it was only suspected. Run `audit order` again.")
    return None


class _LogOdds(NamedTuple):
    """That the target now flips as often alone as with its sources."""

    against_the_leak: float
    """Against the two rates that the stored run saw."""
    against_any_gap: float
    """Against any two rates, since a change may weaken a leak or turn it round."""


def _log_odds(earlier: EarlierCounts, alone: Sequence[Attempt], exposed: Sequence[Attempt]) -> _LogOdds:
    now_alone, now_exposed = (
        Tally(sum(earlier.flip.shows_in(attempt) for attempt in side), len(side)) for side in (alone, exposed)
    )
    both = Tally(now_alone.flips + now_exposed.flips, 2 * len(alone))
    # The shared rate may be a new one, as when a false pass has become a true one.
    if_gone = max(_log_chance(both, earlier.alone), _log_chance(both, Tally())) - log(2)
    return _LogOdds(
        if_gone - _log_chance(now_exposed, earlier.exposed) - _log_chance(now_alone, earlier.alone),
        if_gone - _log_chance(now_exposed, Tally()) - _log_chance(now_alone, Tally()),
    )


def _log_chance(now: Tally, before: Tally) -> float:
    """Of one sequence of results, by the rule of succession."""
    flips, others = before.flips + 1, before.trials - before.flips + 1
    return _log_beta(flips + now.flips, others + now.trials - now.flips) - _log_beta(flips, others)


def _log_beta(first: int, second: int) -> float:
    return lgamma(first) + lgamma(second) - lgamma(first + second)


def _chance_of_so_many(now: Tally, before: Tally) -> float:
    counts = range(now.flips, now.trials + 1)
    return sum(
        comb(now.trials, flips) * exp(_log_chance(Tally(flips, now.trials), before)) for flips in counts
    )
