"""Have the user's own harness do nothing for each task, after its reference and after itself.

A reference passes on a dirty start too, so its rewards cannot show one. An idle agent's rewards can: what it
gets beyond its reward on a new machine, it has inherited.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from auditor.certify.certification import Certification, Parameters
from auditor.model.lanes import Attempt, Lane, Run

FRESH_ARM, AFTER_REFERENCE, AFTER_ALL, AFTER_IDLING, AFTER_ITSELF = (
    "empty",
    "empty-after",
    "empty-after-others",
    "empty-after-idling",
    "empty-after-itself",
)
VERIFIER_FAILURES = ("test_timeout", "no_reward")
_SOURCE_ARM = "empty-source"
_WHEN = {
    AFTER_REFERENCE: "once its reference has run",
    AFTER_ITSELF: "straight after it was graded with nothing done",
    AFTER_ALL: "once every reference has run",
    AFTER_IDLING: "once other tasks were graded with nothing done",
}
_REPEATS = 4
"""A result that is a matter of chance then passes for a leak in under 1% of proofs."""
REMEDY = (
    "Make the harness's reset build anew all that a task or its grader can change, and give each agent a "
    "cache of its own."
)


class Change(NamedTuple):
    """An idle attempt in a list, whose result the task never has on a new machine."""

    lane: Lane
    place: int
    attempt: Attempt
    fresh: Attempt

    @property
    def text(self) -> str:
        attempt, fresh = self.attempt, self.fresh
        if attempt.reward == fresh.reward:
            return f"{attempt.task} starts from another state {_WHEN[attempt.arm]}."
        result = "passes" if attempt.outcome == "pass" else f"gets {attempt.reward:g}"
        on_fresh = "fails" if attempt.outcome == "pass" else f"gets {fresh.reward:g}"
        return (
            f"{attempt.task} {result} with nothing done, {_WHEN[attempt.arm]}. "
            f"On a new machine it {on_fresh} that way."
        )


def lanes(parameters: Parameters) -> list[Lane]:
    """Another task's reference may undo what one left, so each task idles straight after its own."""
    if not (parameters.is_opaque and parameters.runner(0).can_idle):
        return []
    tasks = [task.id for task in parameters.suite.tasks]
    after_references: list[Run] = []
    after_idling: list[Run] = []
    for task in tasks:
        after_references += [Run(task, _SOURCE_ARM, 0, "oracle"), Run(task, AFTER_REFERENCE, 0, "nop")]
        after_idling += [Run(task, AFTER_IDLING, 0, "nop"), Run(task, AFTER_ITSELF, 0, "nop")]
    after_references += [Run(task, AFTER_ALL, 0, "nop") for task in tasks[:-1]]
    return [Lane(0, tuple(runs), by_harness=True) for runs in (after_references, after_idling)]


def in_company(certification: Certification) -> Iterator[tuple[Lane, int, Attempt]]:
    """Each idle attempt, with its lane and its place there."""
    for lane in lanes(certification.parameters):
        for place, attempt in enumerate(certification.attempts(lane)):
            if attempt.arm != _SOURCE_ARM:
                # Nothing ran before the first of a list.
                yield lane, place, attempt if place else replace(attempt, arm=FRESH_ARM)


def on_fresh_machines(certification: Certification) -> dict[str, list[Attempt]]:
    """By task: the idle attempts that had a start of the harness to themselves, and gave a result."""
    fresh = defaultdict(list)
    for lane, attempts in certification.results.items():
        if lane.runs and lane.runs[0].arm == FRESH_ARM and is_graded(attempts[0]):
            fresh[attempts[0].task].append(attempts[0])
    return fresh


def is_graded(attempt: Attempt) -> bool:
    """Whether an idle attempt got as far as its test."""
    return not attempt.void and attempt.cause in (None, *VERIFIER_FAILURES)


def _differs(certification: Certification, attempt: Attempt, fresh: Sequence[Attempt]) -> bool:
    """Only what is steady on a new machine can be seen to change."""
    rewards, states = {own.reward for own in fresh}, {own.state for own in fresh}
    if certification.order_audit:  # a state is reported before the agent acts, so a reference's counts too
        states |= certification.ordered.states_alone[attempt.task]
    has_other_state = len(states) == 1 and None not in states and attempt.state not in (None, *states)
    return is_graded(attempt) and (has_other_state or (len(rewards) == 1 and attempt.reward not in rewards))


def changes(certification: Certification, with_proofs: bool = True) -> list[Change]:
    """One for each task that has any. Those that take the fewest runs come first."""
    fresh, trials = on_fresh_machines(certification), certification.parameters.trials
    found: dict[str, Change] = {}
    for lane, place, attempt in sorted(in_company(certification), key=lambda entry: entry[1]):
        own = [each for each in fresh[attempt.task] if with_proofs or each.trial < trials]
        if place and own and _differs(certification, attempt, own):
            found.setdefault(attempt.task, Change(lane, place, attempt, own[0]))
    return list(found.values())


def when_it_passes(arms: set[str]) -> str:
    """In words: the plainest of these ways in which doing nothing passed."""
    return next(words for arm, words in _WHEN.items() if arm in arms)


def _proof(parameters: Parameters, change: Change) -> tuple[list[Lane], list[Lane]]:
    """The list again, as far as the change, and as many controls."""
    runs = change.lane.runs[: change.place + 1]
    trials = range(parameters.trials, parameters.trials + _REPEATS)
    return (
        [Lane(0, tuple(replace(run, trial=trial) for run in runs), by_harness=True) for trial in trials],
        [Lane(0, (Run(change.attempt.task, FRESH_ARM, trial, "nop"),)) for trial in trials],
    )


def proof_lanes(certification: Certification) -> list[Lane]:
    """One proved change is enough to fail the harness, so only the first is followed."""
    first = changes(certification, with_proofs=False)[:1]
    return [lane for change in first for part in _proof(certification.parameters, change) for lane in part]


def proved(certification: Certification) -> Change | None:
    for change in changes(certification, with_proofs=False)[:1]:
        repeats, controls = (
            [certification.attempts(lane)[-1] for lane in part]
            for part in _proof(certification.parameters, change)
        )
        fresh = on_fresh_machines(certification)[change.attempt.task]
        if all(map(is_graded, controls)) and all(
            _differs(certification, attempt, fresh) for attempt in repeats
        ):
            return change
    return None


def most_in_a_proof(parameters: Parameters) -> int:
    return max((_REPEATS * (len(lane.runs) + 1) for lane in lanes(parameters)), default=0)
