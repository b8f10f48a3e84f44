"""The conditions under which a target is tried, each with the lane that brings it about."""

from collections.abc import Iterable
from dataclasses import dataclass

from auditor.analysis.pool import Pool, Version, best_origin
from auditor.running.lanes import Hold, Keep, NewMachine, Probe, Reset, Run, Step

_MOST_COMPANIONS = 200


@dataclass(frozen=True)
class Alone:
    def steps(self, pool: Pool, target: str, arm: str) -> list[Step]:
        return []


@dataclass(frozen=True)
class After:
    """These tasks really run first. With none, only the reset does."""

    tasks: tuple[str, ...]
    fresh: bool = False
    """Each on a new machine, and the target too."""

    def steps(self, pool: Pool, target: str, arm: str) -> list[Step]:
        return replay_steps(self.tasks, self.fresh, arm)


@dataclass(frozen=True)
class Beside:
    """The machine holds just these leftovers."""

    versions: frozenset[Version]
    fresh: bool = False
    """The target then gets a new machine, sharing only the mounts."""
    left_by: tuple[str, ...] = ()
    """Where saved contents are not faithful: run these tasks, and take away all else that they leave."""

    def steps(self, pool: Pool, target: str, arm: str) -> list[Step]:
        ordered = sorted(self.versions, key=lambda it: it.number)
        if self.left_by:
            keep = tuple(Keep("", it.key, pool.pattern(it), required=False) for it in ordered)
            hold = Hold((), self.left_by, keep, arm)
        else:
            hold = hold_for(pool, ordered, target, arm)
        return [hold, NewMachine()] if self.fresh else [hold]


Condition = Alone | After | Beside


def replay_steps(tasks: Iterable[str], fresh: bool, arm: str) -> list[Step]:
    between: tuple[Step, ...] = (Probe(), NewMachine()) if fresh else (Reset(), Probe())
    return [step for task in tasks for step in (Run(task, arm), *between)] or [Reset()]


def hold_for(pool: Pool, versions: list[Version], target: str, arm: str) -> Hold:
    live = {it: best_origin(it, target) for it in versions if not it.leftover.saved}
    keep = [Keep(origin.task, it.key, pool.pattern(it)) for it, origin in live.items()]
    # A new process needs its own pid file and random names, not those saved from the old one.
    held = set(versions)
    for origin in dict.fromkeys(live.values()):
        companions = [
            it for it in origin.versions if it in held and it.leftover.saved and len(it.origins) == 1
        ]
        keep += [
            Keep(origin.task, it.key, pool.pattern(it), required=False)
            for it in companions[:_MOST_COMPANIONS]
        ]
    rerun = tuple(dict.fromkeys(origin.task for origin in live.values()))
    return Hold(tuple(it.leftover for it in versions if it.leftover.saved), rerun, tuple(keep), arm)
