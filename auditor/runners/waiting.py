"""Wait for the processes that a task has left."""

import re
import time
from collections.abc import Iterable

from auditor.machines.contract import Machine
from auditor.model.lanes import Wait
from probes.leftovers import Activity, running

_LONGEST_WAIT = 3.0
_LONGEST_SLEEP = 60.0
_SLEEP = re.compile(r"\bsleep[ (](\d+(?:\.\d+)?)(?:s?$|\))")
_WAIT_STEPS = {"idle": 0.02, "long": 0.2}


def wait_for_processes(machine: Machine, before: Activity, how_long: Wait) -> bool:
    """For the processes that began since the last probe. Returns whether one of them has ended.

    A server started with `&` may not have bound its port yet, and a job may have work still to do.
    """
    if how_long == "none":
        return False
    known = {pid for it in running(before) for pid in it.pids}

    def newcomers() -> tuple[dict[str, set[int]], bool]:
        activity = machine.activity()
        new = {it.key: set(it.pids) for it in running(activity) if it.pids and known.isdisjoint(it.pids)}
        pids = set[int]().union(*new.values())
        return new, any(it.busy for it in activity.processes if it.pid in pids)

    first = trees = newcomers()[0]
    began, patience = time.monotonic(), _LONGEST_WAIT
    while trees and (waited := time.monotonic() - began) < patience:
        time.sleep(_WAIT_STEPS[how_long])
        previous, (trees, is_busy) = trees, newcomers()
        # Later sleeps do not count, or a loop would be waited for without end.
        if how_long == "long" and waited < 1:
            patience = max(patience, waited + _longest_sleep(machine.activity(), trees.values()))
        if how_long == "idle" and trees.keys() == previous.keys() and not is_busy:
            break
    # Trees are counted, not compared: a daemon's starter ends, but the daemon takes its place.
    return len(trees) < len(first)


def _longest_sleep(activity: Activity, trees: Iterable[set[int]]) -> float:
    """How long a job has said that it will sleep before it goes on, and a second for what it does then."""
    commands = {it.pid: it.command for it in activity.processes}
    seconds = [
        float(found[1])
        for tree in trees
        for pid in tree
        # A bare `sleep` has nothing to do afterwards.
        if (found := _SLEEP.search(commands.get(pid, ""))) and (len(tree) > 1 or found.start())
    ]
    return max((it + 1 for it in seconds if it <= _LONGEST_SLEEP), default=0)
