"""What all the lanes on one snapshot share, and the suite's reset, which is tried before any of them."""

from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple

from auditor.agents.agent import Agent
from auditor.errors import MachineError
from auditor.machines.contract import Command, Completed, Machine
from auditor.machines.snapshot import Snapshot
from auditor.machines.unavailable import UnavailableSnapshot
from auditor.model.lanes import RESET_ID, Disturbed
from auditor.model.suite import Task
from auditor.record.store import Record
from auditor.runners.shared import SharedState
from auditor.runners.waiting import Loop, wait_for_processes
from auditor.runners.watching import Contents, Originals, ResetBaseline, Watcher
from probes.leftovers import Leftover


class ReadySnapshot(NamedTuple):
    """All that lanes on one snapshot share."""

    snapshot: Snapshot
    tasks: Mapping[str, Task]
    agent: Agent
    contents: Contents
    originals: Originals
    baseline: ResetBaseline
    shared: SharedState
    lasting_loops: dict[str, set[Loop]]
    """By task: the loops that it leaves, and that need not be watched again."""


class ResetHung(MachineError):
    """What such a machine holds is not known, so it is given up."""


def run_reset(snapshot: Snapshot, machine: Machine, is_traced: bool = False) -> tuple[Completed, str | None]:
    """Returns its result and, if it failed, a clause that says how. Raises ResetHung and Disturbed."""
    spec, is_traced = snapshot.spec, is_traced and snapshot.can_trace
    assert spec.reset is not None
    done = machine.run(
        Command(spec.reset, snapshot.env, snapshot.workdir, spec.reset_timeout, trace=is_traced)
    )
    if done.disturbance:
        raise Disturbed(RESET_ID, done.disturbance.why)
    if done.timed_out:
        raise ResetHung(
            f"The suite's `reset` was still running after {spec.reset_timeout:g} s. "
            "Make it end, or raise `reset_timeout` under [machine]."
        )
    return done, f"exited with {done.exit_status}" if done.exit_status else None


def make_ready(
    snapshot: Snapshot,
    tasks: Mapping[str, Task],
    agent: Agent,
    contents: Contents,
    shared: SharedState | None = None,
) -> ReadySnapshot:
    """`shared` is given where all the snapshots of a run use the same one."""
    originals = Originals(snapshot, contents)
    if isinstance(contents, Record):  # A replay has no record of its own, and leaves the run as it is.
        snapshot.keep_notes_in(contents.folder)

    def try_reset(times: int) -> list[list[Leftover]]:
        resets = []
        with closing(snapshot.start({})) as machine:
            watcher = Watcher(machine, contents, originals, has_history=False)
            for _ in range(times):
                _, failure = run_reset(snapshot, machine)
                note = f"The suite's `reset` {failure} on an untouched machine."
                if failure and times == 1 and note not in snapshot.notes:
                    snapshot.notes.append(note)
                wait_for_processes(watcher.machine, watcher.last.activity, "idle")
                resets.append(watcher.probe(ResetBaseline()).left)
        return resets

    has_reset = snapshot.spec.reset and not isinstance(snapshot, UnavailableSnapshot)
    baseline = ResetBaseline(try_reset) if has_reset else ResetBaseline()
    shared = shared or SharedState(snapshot.spec.shared_with_state, contents)
    return ReadySnapshot(snapshot, tasks, agent, contents, originals, baseline, shared, {})
