"""Walk through one lane's steps on real machines. Each runner adds how a task is performed there."""

from abc import ABC, abstractmethod
from contextlib import nullcontext
from itertools import zip_longest

from auditor.errors import ImageError, MachineError, ProbeError
from auditor.machines.contract import Counters, Machine
from auditor.model.lanes import (
    RESET_ID,
    Attempt,
    BudgetSpent,
    Lane,
    LaneResult,
    NewMachine,
    Probe,
    Remove,
    Require,
    Reset,
    Run,
    Step,
)
from auditor.runners.contract import Afterwards, LaneListener
from auditor.runners.overlapping import busy_loops
from auditor.runners.ready import ReadySnapshot, run_reset
from auditor.runners.removal import remove
from auditor.runners.waiting import has_new_processes, wait_for_processes
from auditor.runners.watching import Watcher
from probes.leftovers import Leftover
from probes.tracing.looks import Trace

SPARED_TRACE = Trace.of([], "Tracing disturbed it once, so it is no longer traced.")
"""It keeps the earlier traces of a task or the reset from clearing anything."""


def _never_started(run: Run, error: MachineError | ProbeError) -> Attempt:
    attempt = Attempt(run.task, run.arm, run.trial, "infra", 0.0, "machine_died", str(error), void=True)
    if isinstance(error, ImageError):
        attempt.cause, attempt.evidence = "setup_failed", error.evidence
        attempt.output, attempt.stand_in = f"--- image ---\n{error}\n", run.stand_in
    return attempt


class LaneWalk(ABC):
    """A machine or probe that fails is a problem of the lane, which goes on with a new machine."""

    def __init__(self, ready: ReadySnapshot, lane: Lane, listener: LaneListener) -> None:
        self._ready, self._lane, self._listener = ready, lane, listener
        self._result = LaneResult([], [])
        self._watcher: Watcher | None = None
        self._present: dict[str, Leftover] = {}
        """By key, the leftovers that the probes have seen and that are still there."""
        self._counters = Counters()
        self._latest: Attempt | None = None
        self._next_run = lane.runs[0] if lane.runs else None
        self._is_sound = True
        self._reset_failure: str | None = None
        self._has_waited = True
        self._starters: dict[int, Attempt] = {}
        """By pid, the attempt that left each process."""

    @property
    def _runs_at_once(self) -> int:
        """What a harness is told to run at a time."""
        return max(len(self._lane.offsets), self._lane.concurrency)

    @abstractmethod
    def _perform(self, machine: Machine, run: Run) -> Attempt:
        """One run of a serial lane. Raises MachineError or ProbeError if it cannot begin."""

    @abstractmethod
    def _perform_together(self, machine: Machine) -> list[Attempt]:
        """All the runs of a lane that is not serial. It fails in the same ways."""

    def walk(self, afterwards: Afterwards | None = None) -> LaneResult:
        try:
            if self._lane.is_serial:
                self._take_steps()
            elif self._lane.runs:
                self._run_together()
            if afterwards:
                afterwards(self._watch().machine)
        except BudgetSpent:
            pass
        finally:
            self._close()
        return self._result

    def _take_steps(self) -> None:
        runs = iter(self._lane.runs[1:])
        for step, following in zip_longest(self._lane.steps, self._lane.steps[1:]):
            if isinstance(step, Require) and step.key not in self._present:
                return
            try:
                self._take(step, following)
            except (MachineError, ProbeError) as error:
                self._give_up_machine(error.evidence if isinstance(error, ImageError) else str(error))
            if isinstance(step, Run):
                self._next_run = next(runs, None)

    def _run_together(self) -> None:
        lane = self._lane
        for _ in lane.runs:
            self._listener.charge()
        try:
            machine, snapshot = self._watch().machine, self._ready.snapshot
            with busy_loops(snapshot, machine, lane.busy_loops) if lane.busy_loops else nullcontext():
                attempts = self._perform_together(machine)
        except (MachineError, ProbeError) as error:
            attempts = [_never_started(run, error) for run in lane.runs]
        for attempt in attempts:
            self._result.attempts.append(attempt)
            self._listener.attempted(attempt)
        self._result.problems.extend(
            dict.fromkeys(attempt.evidence or "" for attempt in attempts if attempt.is_lost)
        )

    def _take(self, step: Step, following: Step | None) -> None:
        if isinstance(step, Run):
            self._run(step)
        elif isinstance(step, Remove) and self._watcher:
            self._wait()
            remove(
                step.globs, self._present.values(), self._watcher, self._ready.originals, self._ready.shared
            )
        elif isinstance(step, NewMachine):
            if self._watcher:
                self._start(replacing=self._watcher.machine)
        elif isinstance(step, Reset) and (self._watcher or not self._latest):
            self._reset(watched=isinstance(following, Probe))
        elif isinstance(step, Probe) and self._watcher and self._latest:
            self._probe(self._latest)

    def _start(self, replacing: Machine | None = None) -> Watcher:
        run, ready = self._next_run, self._ready
        self._watcher = None
        self._counters, self._starters = Counters(), {}
        if replacing is None:
            ready.shared.reset()
        machine = ready.snapshot.start({"task": run.task, "trial": str(run.trial)} if run else {}, replacing)
        try:
            self._watcher = Watcher(machine, ready.contents, ready.originals, replacing is not None)
        except BaseException:
            machine.close()
            raise
        return self._watcher

    def _watch(self) -> Watcher:
        return self._watcher or self._start()

    def _close(self) -> None:
        if self._watcher:
            self._watcher.machine.close()
        self._watcher = None

    def _give_up_machine(self, problem: str) -> None:
        self._result.problems.append(problem)
        self._listener.failed(problem)
        self._is_sound = False
        self._close()

    def _execute(self, run: Run) -> Attempt:
        self._listener.charge()
        self._has_waited = False
        try:
            return self._perform(self._watch().machine, run)
        except (MachineError, ProbeError) as error:
            return _never_started(run, error)

    def _run(self, run: Run) -> None:
        attempt = self._latest = self._execute(run)
        died = attempt.void
        attempt.stand_in, attempt.reset_failure, self._reset_failure = run.stand_in, self._reset_failure, None
        # After a failure, the task did not meet what the lane says it met.
        attempt.void |= not self._is_sound
        self._result.attempts.append(attempt)
        self._listener.attempted(attempt)
        if died:
            raise MachineError(attempt.evidence)

    def _reset(self, watched: bool) -> None:
        if self._ready.snapshot.spec.reset is None:
            return
        watcher = self._watch()
        if watched:
            watcher.before_reset()
        is_waiting = watched and self._lane.wait != "none"
        has_task_processes = is_waiting and has_new_processes(watcher.machine, watcher.last.activity)
        done, failure = run_reset(self._ready.snapshot, watcher.machine, self._lane.traces(RESET_ID))
        self._counters, self._reset_failure = done.counters, failure
        if not watched:
            wait_for_processes(watcher.machine, watcher.last.activity, self._lane.wait)
            watcher.last = watcher.machine.capture()
            return
        # A real harness resets at once, so we wait only now, for those of the task's processes that survive.
        if has_task_processes:
            self._wait()
        elif is_waiting:
            # What the reset starts must be probed as the baseline saw it.
            wait_for_processes(watcher.machine, watcher.last.activity, "idle")
        self._has_waited = True
        if self._latest:
            self._latest.reset_trace = SPARED_TRACE if RESET_ID in self._lane.disturbed else done.trace
        if failure and self._latest:
            self._latest.notes.append(f"The reset after it {failure}.")

    def _wait(self) -> None:
        if self._latest and not self._has_waited:
            self._has_waited = True
            watcher = self._watch()
            loops = self._ready.lasting_loops.setdefault(self._latest.task, set())
            waited = wait_for_processes(
                watcher.machine, watcher.last.activity, self._lane.wait, lasting_loops=loops
            )
            self._latest.left_brief_process = waited.has_job_ended
            self._latest.waiting_jobs = list(waited.waiting_jobs)

    def _probe(self, attempt: Attempt) -> None:
        watcher = self._watch()
        self._wait()
        attempt.beside_processes = len(watcher.last.activity.processes) > len(watcher.native.processes)
        try:
            on_machine, shared = watcher.probe(self._ready.baseline), self._ready.shared.probe()
            left, attempt.cleared = on_machine.left + shared.left, on_machine.cleared + shared.cleared
            attempt.left = [leftover for leftover in left if not self._credit_to_starter(leftover)]
            self._starters |= {pid: attempt for leftover in attempt.left for pid in leftover.pids}
            attempt.probed = True
            for key in attempt.cleared:
                self._present.pop(key, None)
            self._present |= {leftover.key: leftover for leftover in left}
        except ProbeError as error:
            attempt.notes.append(f"Its leftovers could not be probed. {error}")
            raise ProbeError(f"After {attempt.task}: {error}") from error
        finally:
            self._listener.probed(attempt)

    def _credit_to_starter(self, leftover: Leftover) -> bool:
        """A server may open its port only while a later task runs. It is still its starter's leftover."""
        starter = next(filter(None, map(self._starters.get, leftover.pids)), None)
        if starter:
            others = [earlier for earlier in starter.left if set(earlier.pids).isdisjoint(leftover.pids)]
            starter.left = [*others, leftover]
            self._listener.probed(starter)
        return starter is not None
