"""Give Harbor the trials of each invocation: in a job of their own, or in one that many lanes share."""

import os
import threading
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import nullcontext

from auditor.errors import AuditError, MachineError
from auditor.machines.contract import Machine
from auditor.machines.snapshot import Snapshot
from auditor.model.lanes import Attempt, Inspect, Lane, LaneResult, Run
from auditor.model.suite import MachineSpec
from auditor.runners.contract import Afterwards, LaneListener, Runner, RunnerCapabilities, RunnerSettings
from auditor.runners.harbor import trials
from auditor.runners.harbor.job import Job, PlannedTrial
from auditor.runners.harbor.mounts import MountCopies
from auditor.runners.ready import ReadySnapshot
from auditor.runners.walking import LaneWalk

_Request = tuple[Snapshot, tuple[Run, ...]]


class HarborRunner(Runner):
    """Runs attempts as Harbor's trials."""

    def __init__(self, settings: RunnerSettings) -> None:
        super().__init__(settings)
        self._folder = settings.folder / "harbor-jobs"
        self._lock, self._one_lane = threading.Lock(), threading.Lock()
        self._expected: dict[_Request, deque[tuple[Job, list[int]]]] = defaultdict(deque)
        self._open: dict[Job, int] = {}
        """With the number of requests that have not had their answer from each."""
        self._has_worked = self._is_closed = False

    @staticmethod
    def capabilities(spec: MachineSpec) -> RunnerCapabilities:
        assert spec.harbor is not None
        return RunnerCapabilities(
            "harbor",
            can_probe=False,
            can_trace=False,
            can_measure_usage=False,
            runs_lists=True,
            makes_machines=True,
            may_reuse_machines=spec.harbor.has_own_provider,
            may_keep_state=spec.harbor.has_own_agent,
            can_change=("hash_seed",),
        )

    def run(
        self, ready: ReadySnapshot, lane: Lane, listener: LaneListener, afterwards: Afterwards | None = None
    ) -> LaneResult:
        return _HarborWalk(ready, lane, listener, self).walk(afterwards)

    def expect(self, lanes: Sequence[tuple[ReadySnapshot, Lane]]) -> None:
        """Starts one job for those that may share it. Harbor takes seconds to start."""
        chosen = [(ready, lane.runs) for ready, lane in lanes if self._may_share(ready.snapshot.spec, lane)]
        if len(chosen) < 2:
            return
        planned: list[PlannedTrial] = []
        places: list[list[int]] = [[] for _ in chosen]
        # Every first trial comes before any second, so that few have to wait for their turn.
        for position in range(max(len(runs) for _, runs in chosen)):
            for (ready, runs), own in zip(chosen, places, strict=True):
                if position < len(runs):
                    trial = trials.plan(runs[position], ready, mounts={})
                    planned.append(trial._replace(after=own[-1] if own else None))
                    own.append(len(planned) - 1)
        job = self._start(chosen[0][0].snapshot.spec, planned, self.settings.jobs, len(chosen))
        for (ready, runs), own in zip(chosen, places, strict=True):
            self._expected[ready.snapshot, tuple(runs)].append((job, own))

    def _may_share(self, spec: MachineSpec, lane: Lane) -> bool:
        assert spec.harbor is not None
        if spec.outlives_machines or lane.offsets or lane.busy_loops:
            return False
        if self.is_apart:
            return len(lane.runs) == 1
        # Each lane has canaries of its own. But a pool could give a lane's sandbox to the one beside it.
        is_canary = lane.by_harness and all(isinstance(run, Inspect) for run in lane.runs)
        return is_canary and not spec.harbor.has_own_provider

    def invoke(
        self, ready: ReadySnapshot, runs: Sequence[Run], mounts: Mapping[str, str], concurrency: int
    ) -> list[Attempt]:
        """`mounts` has the host's folder for each target."""
        with self._lock:
            waiting = self._expected[ready.snapshot, tuple(runs)]
            expected = waiting.popleft() if waiting else None
        if expected:
            return self._collect(ready, *expected, runs)
        # A provider that reuses its sandbox may have only one.
        with nullcontext() if self.is_apart else self._one_lane:
            planned = [trials.plan(run, ready, mounts) for run in runs]
            job = self._start(ready.snapshot.spec, planned, concurrency, 1)
            return self._collect(ready, job, range(len(runs)), runs)

    def _start(self, spec: MachineSpec, planned: Sequence[PlannedTrial], at_once: int, requests: int) -> Job:
        assert spec.harbor is not None
        with self._lock:
            if self._is_closed:
                raise MachineError("Harbor's jobs have been ended.")
            self._folder.mkdir(mode=0o700, exist_ok=True)  # its logs are not masked
            number = max(len(os.listdir(self._folder)), len(self._open)) + 1
            job = Job(
                spec.harbor, self._folder.resolve() / f"{number:04}-{os.urandom(2).hex()}", planned, at_once
            )
            self._open[job] = requests
        return job

    def _collect(
        self, ready: ReadySnapshot, job: Job, places: Sequence[int], runs: Sequence[Run]
    ) -> list[Attempt]:
        try:
            return [self._attempt(ready, job, place, run) for place, run in zip(places, runs, strict=True)]
        finally:
            with self._lock:
                self._open[job] -= 1
                is_last = not self._open[job]
            if is_last:
                job.close()

    def _attempt(self, ready: ReadySnapshot, job: Job, place: int, run: Run) -> Attempt:
        try:
            ended = job.wait_for(place)
        except MachineError as error:
            if not (self._has_worked or self._is_closed or job.has_begun):
                raise AuditError(
                    "Harbor ran no trial. Mend what it complains of, and start a new run. "
                    f"Its output ends:\n{job.output}"
                ) from None
            lost = Attempt(run.task, run.arm, run.trial, "infra", 0.0, "missing", str(error), void=True)
            lost.stand_in, lost.output = run.stand_in, f"--- Harbor ---\n{job.output}\n"
            return lost
        self._has_worked = True
        return trials.attempt_from(ended, run, ready.tasks[run.task], ready.agent)

    def close(self) -> None:
        with self._lock:
            running = [] if self._is_closed else [job for job, requests in self._open.items() if requests]
            self._is_closed = True
        for job in running:
            job.interrupt()
        for job in running:
            job.close()


class _HarborWalk(LaneWalk):
    """Harbor makes the tasks' machines, so the lane has only the host, and its own copy of each mount."""

    def __init__(
        self, ready: ReadySnapshot, lane: Lane, listener: LaneListener, runner: HarborRunner
    ) -> None:
        super().__init__(ready, lane, listener)
        self._runner, self._mounts = runner, MountCopies(ready.snapshot.spec)

    def _perform(self, machine: Machine, run: Run) -> Attempt:
        return self._runner.invoke(self._ready, [run], self._mounts.folders(), 1)[0]

    def _perform_together(self, machine: Machine) -> list[Attempt]:
        return self._runner.invoke(self._ready, self._lane.runs, self._mounts.folders(), self._runs_at_once)

    def _close(self) -> None:
        self._mounts.discard()
        super()._close()
