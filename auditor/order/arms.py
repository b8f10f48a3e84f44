"""The arms: each task forward and reversed, on reused and on new machines."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from posixpath import dirname
from typing import NamedTuple

from auditor.model.lanes import Lane, NewMachine, Probe, Purpose, Reset, Run, Step, Wait
from auditor.model.suite import MachineSpec, Suite

REUSED_ARMS = ("reused-forward", "reused-reversed")
FRESH_ARMS = ("fresh-forward", "fresh-reversed")
ALONE = "alone"
QUICK_ARM = "fresh"
PROOF_ARMS = ("hunt", "scan", "reduce", "confirm")
_FORKS_IN_A_LANE = 250
"""A lane is the unit of parallel work and of resuming, and each takes a start of the harness."""


class Orders(NamedTuple):
    trials: int = 1
    shuffles: int = 0
    seed: int = 0
    is_quick: bool = False
    """Only attempts alone."""
    is_protocol_only: bool = False
    """With `is_quick`: nor is anything hunted, since the suite's harness never lets tasks meet."""
    targets: tuple[str, ...] = ()
    """Only the sources of these are looked for."""


def alone_lane(machine: int, run: Run, wait: Wait = "idle") -> Lane:
    return Lane(machine, (run, Reset(), Probe()), "arm", wait)


def alone_in_forks(machine: int, runs: Iterable[Run], purpose: Purpose) -> Iterator[Lane]:
    """Tests of different folders share no lane, since a start of pytest loads the conftest.py of each."""
    by_folder = defaultdict(list)
    for run in runs:
        file, is_test, _ = run.task.partition("::")
        by_folder[dirname(file) if is_test else ""].append(replace(run, is_forked=True))
    for forks in by_folder.values():
        for start in range(0, len(forks), _FORKS_IN_A_LANE):
            yield Lane(machine, tuple(forks[start : start + _FORKS_IN_A_LANE]), purpose, by_harness=True)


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
    if orders.targets:
        yield from _lanes_for_targets(machine, forward, spec, orders, trial)
        return
    if orders.is_quick and spec.can_fork:
        yield from alone_in_forks(machine, (Run(task, QUICK_ARM, trial) for task in forward), "arm")
        return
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
    # A lone task's only possible source is its own earlier trial, but pytest runs no test twice in a list.
    if len(forward) == 1 and not spec.test_files:
        sequences = [[runs[0] for runs in sequences]]
    yield from (_in_turn(machine, runs, spec) for runs in sequences)
    fresh = dict(zip(FRESH_ARMS, (forward, forward[::-1]), strict=True))
    if spec.can_fork:
        # It takes two starts to tell a state that is dirty from one that always varies. pytest has no state.
        for arm in FRESH_ARMS[:1] if spec.test_files else FRESH_ARMS:
            yield from alone_in_forks(machine, (Run(task, arm, trial) for task in fresh[arm]), "arm")
        return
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


def _lanes_for_targets(
    machine: int, forward: list[str], spec: MachineSpec, orders: Orders, trial: int
) -> Iterator[Lane]:
    """The suite's own order comes first, since that is mostly where a victim was seen."""
    targets = [task for task in forward if task in orders.targets]
    if targets and not orders.is_quick:
        yield _in_turn(machine, [Run(task, REUSED_ARMS[0], trial) for task in forward], spec)
    # Where probes see what tasks leave, each source has to show that alone.
    for task in forward if targets and not spec.runs_lists else targets:
        run = Run(task, QUICK_ARM, trial)
        if spec.can_fork:
            yield Lane(machine, (run,), "arm", by_harness=True)
        else:
            yield alone_lane(machine, run, "idle" if trial else "long")


def _in_turn(machine: int, runs: list[Run], spec: MachineSpec) -> Lane:
    if not spec.runs_lists:
        return Lane(machine, tuple(step for run in runs for step in (run, Reset(), Probe())), "arm")
    # A plain run of pytest also imports the files in which it selects no test.
    with_tests = {run.task.partition("::")[0] for run in runs}
    imports = [Run(file, "hunt") for file in spec.test_files if file not in with_tests]
    return Lane(machine, (*imports, *runs), "arm", by_harness=True)
