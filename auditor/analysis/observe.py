"""The arms: each task forward and reversed, on reused and on fresh machines."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from auditor.running.lanes import Lane, NewMachine, Probe, Reset, Run, Step
from auditor.suites.model import Suite

REUSED_ARMS = ("reused-forward", "reused-reversed")
FRESH_ARMS = ("fresh-forward", "fresh-reversed")
ALONE = "alone"
PROOF_ARMS = ("hunt", "reduce", "confirm")


class Orders(NamedTuple):
    trials: int = 1
    shuffles: int = 0
    seed: int = 0


def alone_lane(machine: int, run: Run) -> Lane:
    return Lane(machine, (run, Reset(), Probe()))


def lanes(suite: Suite, orders: Orders) -> list[Lane]:
    """Long lanes first, since they bound the wall time."""
    planned = [lane for machine in range(len(suite.machines)) for lane in _lanes(suite, machine, orders)]
    return sorted(planned, key=lambda lane: len(lane.runs) == 1)


def _lanes(suite: Suite, machine: int, orders: Orders) -> Iterator[Lane]:
    forward = [task.id for task in suite.tasks_on(machine)]
    reused = dict(zip(REUSED_ARMS, (forward, forward[::-1]), strict=True))
    for number in range(1, orders.shuffles + 1):
        reused[f"reused-shuffle-{number}"] = random.Random(f"{orders.seed}:{number}").sample(
            forward, len(forward)
        )
    fresh = dict(zip(FRESH_ARMS, (forward, forward[::-1]), strict=True))
    for trial in range(orders.trials if forward else 0):
        sequences = [[Run(task, arm, trial) for task in order] for arm, order in reused.items()]
        if len(forward) == 1:  # its only possible source is its own earlier trial
            sequences = [[runs[0] for runs in sequences]]
        for runs in sequences:
            yield Lane(machine, tuple(step for run in runs for step in (run, Reset(), Probe())))
        if not suite.machines[machine].mounts:
            yield from (alone_lane(machine, Run(task, arm, trial)) for arm in fresh for task in fresh[arm])
            continue
        for arm, order in fresh.items():
            steps: list[Step] = [
                step for task in order for step in (NewMachine(), Run(task, arm, trial), Probe())
            ]
            yield Lane(machine, tuple(steps[1:]))
        yield from (alone_lane(machine, Run(task, ALONE, trial)) for task in forward)
