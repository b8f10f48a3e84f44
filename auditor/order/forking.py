"""Let one start of a harness serve many targets, each in a fork of its own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from auditor.model.lanes import Forking, Lane, Run, Step
from auditor.order.evidence import Evidence

_LEAST_SECONDS, _TIMES_THE_SLOWEST = 10, 5
"""A fork hangs if it takes so much longer than the slowest task of a real order."""


def with_what_forks_need(lane: Lane, evidence: Evidence) -> Lane:
    if not lane.has_forks:
        return lane
    seconds = _LEAST_SECONDS + _TIMES_THE_SLOWEST * evidence.longest_seconds
    return replace(lane, forking=Forking(tuple(evidence.changed_paths), seconds))


def merged(lanes: Iterable[Lane], evidence: Evidence) -> list[Lane]:
    """Lanes that differ only in their target become one. Two trials of one target never share a start."""
    groups: dict[object, list[Lane]] = {}
    times: Counter[object] = Counter()
    for lane in lanes:
        target = lane.runs[-1].task
        shape: object = lane
        if lane.has_forks or (lane.suspect is not None and _shows_in_forks(lane, evidence)):
            shape = lane.purpose, tuple(map(_without_target, _as_fork(lane)))
        times[shape, target] += 1
        groups.setdefault((shape, times[shape, target]), []).append(lane)
    return [_joined(group) for group in groups.values()]


def in_a_fork(lane: Lane, evidence: Evidence) -> Lane:
    """The same with its target forked, if that shows as much, so that it can be merged with others."""
    return replace(lane, steps=tuple(_as_fork(lane))) if _shows_in_forks(lane, evidence) else lane


def _shows_in_forks(lane: Lane, evidence: Evidence) -> bool:
    """Whether a scan has shown that forks of this target meet its leak. They would not meet a thread."""
    target = lane.runs[-1].task
    if target in evidence.unforkable or not lane.by_harness:
        return False
    alone = {seen.result for seen in evidence.alone(target)}
    return len(alone) == 1 and any(forks[-1].result not in alone for forks in evidence.scans[target].values())


def _as_fork(lane: Lane) -> Sequence[Step]:
    if lane.has_forks:
        return lane.steps
    return [*lane.runs[:-1], replace(lane.runs[-1], is_forked=True, suspect=lane.suspect)]


def _without_target(step: Step) -> object:
    return step.arm if isinstance(step, Run) and step.is_forked else step


def _joined(group: list[Lane]) -> Lane:
    if len(group) == 1:
        return group[0]

    def steps() -> Iterator[Step]:
        for alike in zip(*map(_as_fork, group), strict=True):
            yield from alike if isinstance(alike[0], Run) and alike[0].is_forked else alike[:1]

    return Lane(group[0].machine, tuple(steps()), group[0].purpose, by_harness=True)
