"""Run tasks at the same time, each from its own offset: on one machine, or on machines that share mounts."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

from auditor.errors import MachineError, ProbeError
from auditor.machines.contract import Command, Machine
from auditor.machines.host.machine import HostMachine
from auditor.machines.snapshot import Snapshot
from auditor.model.lanes import Attempt, Lane, NewMachine, Run

_SECONDS_TO_START = 60


def overlap(
    snapshot: Snapshot, first: Machine, lane: Lane, perform: Callable[[Machine, Run, int], Attempt]
) -> list[Attempt]:
    """Every machine is ready before any task starts, so that the offsets are kept."""
    runs, earliest = lane.runs, min(lane.offsets)
    with ExitStack() as stack:
        if NewMachine() in lane.steps:
            machines = [first]
            for run in runs[1:]:
                labels = {"task": run.task, "trial": str(run.trial)}
                machines.append(stack.enter_context(closing(snapshot.start_beside(labels, first))))
        else:
            machines = [first.for_overlap() for _ in runs]
        began = time.monotonic()

        def start(number: int) -> Attempt:
            time.sleep(max(began + lane.offsets[number] - earliest - time.monotonic(), 0))
            return perform(machines[number], runs[number], number)

        with ThreadPoolExecutor(len(runs)) as threads:
            return list(threads.map(start, range(len(runs))))


@contextmanager
def busy_loops(snapshot: Snapshot, machine: Machine, count: int) -> Iterator[None]:
    """They take a share of the CPU, as another task would, and touch nothing."""
    script = "(while :; do :; done) >/dev/null 2>&1 & echo $!\n" * count
    pids: Sequence[bytes] = machine.run(Command(script, snapshot.env, "/", _SECONDS_TO_START)).output.split()
    try:
        yield
    finally:
        # The user's own sandbox may outlive us. On the host, they end with the lane.
        if not isinstance(machine, HostMachine):
            with suppress(MachineError, ProbeError):
                machine.kill([int(pid) for pid in pids if pid.isdigit()])
