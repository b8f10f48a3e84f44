"""From a lead to a suspect in few starts, where a task can run in a fork of its harness's process.

A scan runs an order once, and forks the target at several stops along it. The source lies between the last
stop at which the target is as it is alone and the next. Forks only point: a real start must then agree.
"""

from collections.abc import Iterator, Sequence
from math import ceil

from auditor.model.history import Suspect
from auditor.model.lanes import Lane, Run
from auditor.order.evidence import SCAN, Observation
from auditor.order.proofs import Proof
from auditor.order.shrinking import halve
from auditor.order.target import Lead, Target
from auditor.order.treatments import After, Alone, Treatment
from auditor.order.trials import Trials, Unanswered

_STOPS = 16
"""A start costs as much as dozens of forks. With so many stops, three scans search 4,096 tasks."""

Tasks = tuple[str, ...]


def suspects_behind(lead: Lead, target: Target, proofs: Sequence[Proof]) -> Iterator[Suspect]:
    """Single sources, the likeliest first. After them, the usual search goes on. Raises Unanswered."""
    trials, seen = Trials(target.evidence, target.id, lead.flip), lead.seen
    _in_real_start(trials, Alone())
    if target.is_flaky or not seen.lane.by_harness:
        return
    suspected = dict.fromkeys(source for proof in proofs for source in proof.suspect.sources[-1:])
    for source in _candidates(trials, seen, list(suspected)):
        if _in_real_start(trials, After((source,), by_harness=True)):
            yield Suspect(target.id, lead.flip, (source,), by_harness=True)
    if seen.attempt.is_forked:  # if a real start does not show this lead, that is the end of it
        _in_real_start(trials, seen.treatment)


def _in_real_start(trials: Trials, treatment: Treatment) -> bool:
    """Whether the first one with this treatment flipped the target."""
    attempts = trials.evidence.under(trials.target, treatment)
    real = next((seen for seen in attempts if not seen.attempt.is_forked), None)
    return trials.flip.shows_in(real.attempt) if real else trials.run(treatment)


def _candidates(trials: Trials, seen: Observation, suspected: Sequence[str]) -> Iterator[str]:
    """One task often breaks many, so those that are suspected already come first."""
    before, imported = seen.before, trials.evidence.imported_for(seen)
    for source in suspected:
        if source in imported and _scan(trials, (source,)).get(1, True):
            yield source
        elif source in before:
            yield from _narrowed(trials, (source,))
    yield from _narrowed(trials, before)

    def flips(files: Sequence[str]) -> bool:
        return _in_real_start(trials, After(tuple(files), by_harness=True))

    if imported and flips(imported) and len(needed := halve(imported, flips)) == 1:
        yield needed[0]


def _narrowed(trials: Trials, tasks: Tasks) -> Iterator[str]:
    """Nothing if the target flips from the first stop on, as it does where an import is the cause."""
    while tasks:
        flips = _scan(trials, tasks)
        start = max((stop for stop, has_flipped in flips.items() if not has_flipped), default=len(tasks))
        tasks = tasks[start : min((stop for stop in flips if stop > start), default=start)]
        if len(tasks) == 1:
            yield tasks[0]
            return


def _scan(trials: Trials, tasks: Tasks) -> dict[int, bool]:
    """By the number of tasks before each stop: whether the target flipped there."""
    evidence, target = trials.evidence, trials.target
    if target in evidence.unforkable:
        return {}
    if forks := evidence.scans[target].get(tasks):
        return {fork.position: trials.flip.shows_in(fork.attempt) for fork in forks}
    fork, stride, steps = Run(target, SCAN, is_forked=True), ceil(len(tasks) / _STOPS), list[Run]()
    for start in range(0, len(tasks), stride):
        steps += [fork, *(Run(task, "reduce") for task in tasks[start : start + stride])]
    raise Unanswered([Lane(evidence.machine, (*steps, fork), "reduce", by_harness=True)])
