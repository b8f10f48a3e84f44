"""The arms: each task forward and reversed, on reused and on fresh machines."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from auditor.model.lanes import Lane, NewMachine, Probe, Reset, Run, Step, Wait
from auditor.model.suite import MachineSpec, Suite

REUSED_ARMS = ("reused-forward", "reused-reversed")
FRESH_ARMS = ("fresh-forward", "fresh-reversed")
ALONE = "alone"
QUICK_ARM = "fresh"
PROOF_ARMS = ("hunt", "reduce", "confirm")


class Orders(NamedTuple):
    trials: int = 1
    shuffles: int = 0
    seed: int = 0
    is_quick: bool = False
    """Only attempts alone."""
    is_protocol_only: bool = False
    """With `is_quick`: nor is anything hunted, since the suite's harness never lets tasks meet."""


def alone_lane(machine: int, run: Run, wait: Wait = "idle") -> Lane:
    return Lane(machine, (run, Reset(), Probe()), "arm", wait)


def lanes(suite: Suite, orders: Orders) -> list[Lane]:
    """Long lanes first, since they bound the wall time."""
    by_machine: dict[int, list[str]] = {}
    for task in suite.tasks:
        by_machine.setdefault(task.machine, []).append(task.id)
    planned = [
        lane
        for machine, tasks in sorted(by_machine.items())
        for trial in range(orders.trials)
        for lane in _lanes(machine, tasks, suite.machines[machine], orders, trial)
    ]
    return sorted(planned, key=lambda lane: len(lane.runs) == 1)


def _lanes(machine: int, forward: list[str], spec: MachineSpec, orders: Orders, trial: int) -> Iterator[Lane]:
    # A background job may sleep before it acts. One attempt of each task waits to see what it does.
    first_wait: Wait = "idle" if trial else "long"
    lists_outputs = spec.is_black_box and orders.is_protocol_only and not trial
    if orders.is_quick:
        first_wait = "none" if orders.is_protocol_only else first_wait
        yield from (
            alone_lane(machine, Run(task, QUICK_ARM, trial, None, lists_outputs), first_wait)
            for task in forward
        )
        return
    reused = dict(zip(REUSED_ARMS, (forward, forward[::-1]), strict=True))
    for number in range(1, orders.shuffles + 1):
        shuffled = random.Random(f"{orders.seed}:{number}").sample(forward, len(forward))
        reused[f"reused-shuffle-{number}"] = shuffled
    sequences = [[Run(task, arm, trial) for task in order] for arm, order in reused.items()]
    if len(forward) == 1:  # its only possible source is its own earlier trial
        sequences = [[runs[0] for runs in sequences]]
    for runs in sequences:
        if spec.is_black_box:
            yield Lane(machine, tuple(runs), "arm", by_harness=True)
        else:
            yield Lane(machine, tuple(step for run in runs for step in (run, Reset(), Probe())), "arm")
    fresh = dict(zip(FRESH_ARMS, (forward, forward[::-1]), strict=True))
    if not spec.outlives_machines:
        for arm, wait in zip(fresh, (first_wait, "idle"), strict=True):
            yield from (alone_lane(machine, Run(task, arm, trial), wait) for task in fresh[arm])
        return
    for arm, order in fresh.items():
        steps: list[Step] = [
            step for task in order for step in (NewMachine(), Run(task, arm, trial), Probe())
        ]
        yield Lane(machine, tuple(steps[1:]), "arm")
    yield from (alone_lane(machine, Run(task, ALONE, trial), first_wait) for task in forward)
