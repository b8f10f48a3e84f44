"""The treatments under which a target is tried, and the lane that brings each about."""

from dataclasses import dataclass, replace

from auditor.model.history import Capabilities
from auditor.model.lanes import Lane, NewMachine, Probe, Purpose, Remove, Require, Reset, Run, Step, Wait


@dataclass(frozen=True)
class Alone:
    """On a new machine, with nothing before it."""


@dataclass(frozen=True)
class After:
    """These tasks run first. With none, only the reset does."""

    tasks: tuple[str, ...]
    fresh: bool = False
    """Each runs on a new machine, and so does the target."""
    wait: Wait = "none"
    by_harness: bool = False
    """They run in one invocation of the user's harness, with the target."""
    requires: str | None = None
    """The key of a leftover that they leave only sometimes. The target runs only if it is there."""
    removed: tuple[str, ...] | None = None
    """Globs of the keys of leftovers that are taken away before the target. An empty tuple takes nothing
    away, and is the control of such an experiment."""


@dataclass(frozen=True)
class During:
    """These tasks overlap the target."""

    tasks: tuple[str, ...]
    offsets: tuple[float, ...]
    """How many seconds after the target each starts. Negative if before it."""
    fresh: bool = False
    """Each has a machine of its own, and they share only the mounts and the shared state."""


@dataclass(frozen=True)
class Loaded:
    """With no other task, but at the suite's concurrency and beside loops that only take the CPU."""

    busy_loops: int


Treatment = Alone | After | During | Loaded


def sources_of(treatment: Treatment) -> tuple[str, ...]:
    return treatment.tasks if isinstance(treatment, After | During) else ()


def lane_for(
    machine: int,
    capabilities: Capabilities,
    target: str,
    treatment: Treatment,
    purpose: Purpose,
    suspect: int | None = None,
) -> Lane:
    """The target's own leftovers are probed too, except in a lane that only follows a flip up."""
    last = Run(target, purpose)
    sources = [Run(task, purpose) for task in sources_of(treatment)]
    if isinstance(treatment, Loaded):
        return Lane(
            machine,
            (last,),
            purpose,
            suspect=suspect,
            offsets=(0.0,),
            busy_loops=treatment.busy_loops,
            concurrency=capabilities.concurrency,
        )
    steps: list[Step] = []
    if isinstance(treatment, During):
        for run in sources:
            steps += [run, NewMachine()] if treatment.fresh else [run]
        return Lane(
            machine,
            (*steps, last),
            purpose,
            suspect=suspect,
            by_harness=capabilities.is_black_box,
            offsets=(*treatment.offsets, 0.0),
        )
    if isinstance(treatment, Alone) and capabilities.can_fork:
        return Lane(machine, (last,), purpose, suspect=suspect, by_harness=True)  # as every list starts
    if isinstance(treatment, Alone):
        return Lane(machine, (last, Reset(), Probe()), purpose, "idle", suspect)
    if treatment.by_harness:
        ending = (
            (last,)
            if treatment.removed is None
            else (Remove(treatment.removed), replace(last, is_forked=True))
        )
        return Lane(machine, (*sources, *ending), purpose, suspect=suspect, by_harness=True)
    steps = [*_steps_before_target(treatment, sources), last]
    if purpose == "hunt":
        steps += [Reset(), Probe()]
    return Lane(machine, tuple(steps), purpose, treatment.wait, suspect)


def _steps_before_target(treatment: After, sources: list[Run]) -> list[Step]:
    if not sources:
        return [Reset()]
    steps: list[Step] = []
    for run in sources:
        if treatment.fresh and steps:
            steps.append(NewMachine())
        steps += [run, Probe()] if treatment.fresh else [run, Reset(), Probe()]
    if treatment.requires:
        steps.append(Require(treatment.requires))
    if treatment.removed is not None:
        steps.append(Remove(treatment.removed))
    if treatment.fresh:
        steps.append(NewMachine())
    return steps
