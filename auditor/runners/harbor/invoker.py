"""Give Harbor the trials of each invocation: in a job of their own, or in one that many lanes share."""

import os
import threading
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

from auditor.agents.agent import Agent
from auditor.errors import AuditError, MachineError
from auditor.machines.contract import Counters, Machine
from auditor.machines.harbor import HarborMachine
from auditor.model.lanes import Attempt, Inspect, Lane, Run
from auditor.model.suite import MachineSpec, Task
from auditor.runners.harbor import trials
from auditor.runners.harbor.job import Job, PlannedTrial

_Request = tuple[int, tuple[Run, ...]]
"""The identity of a machine's spec, and the steps to run on it."""


class HarborInvoker:
    """Runs attempts as Harbor trials. One serves all the machines of a run."""

    def __init__(self, tasks: Mapping[str, Task], agent: Agent, folder: Path, jobs: int) -> None:
        self._tasks, self._agent, self._folder, self._at_once = tasks, agent, folder, jobs
        self.is_apart = False
        """Canaries have shown that no trial of a job meets another, so any may share a job."""
        self._lock, self._one_lane = threading.Lock(), threading.Lock()
        self._expected: dict[_Request, deque[tuple[Job, list[int]]]] = defaultdict(deque)
        self._open: dict[Job, int] = {}
        """With the number of requests that have not had their answer from each."""
        self._has_worked = self._is_closed = False

    def expect(self, lanes: Sequence[tuple[MachineSpec, Lane]]) -> None:
        """Starts one job for those that may share it. Harbor takes seconds to start."""
        chosen = [(spec, lane.runs) for spec, lane in lanes if spec.harbor and self._may_share(spec, lane)]
        if len(chosen) < 2:
            return
        planned: list[PlannedTrial] = []
        places: list[list[int]] = [[] for _ in chosen]
        # Every first trial comes before any second, so that few have to wait for their turn.
        for position in range(max(len(runs) for _, runs in chosen)):
            for (spec, runs), own in zip(chosen, places, strict=True):
                if position < len(runs):
                    with closing(HarborMachine(spec)) as machine:
                        trial = self._plan(runs[position], machine)
                    planned.append(trial._replace(after=own[-1] if own else None))
                    own.append(len(planned) - 1)
        job = self._start(chosen[0][0], planned, self._at_once, len(chosen))
        for (spec, runs), own in zip(chosen, places, strict=True):
            self._expected[id(spec), tuple(runs)].append((job, own))

    def _may_share(self, spec: MachineSpec, lane: Lane) -> bool:
        assert spec.harbor is not None
        if spec.outlives_machines or lane.offsets or lane.busy_loops:
            return False
        if self.is_apart:
            return len(lane.runs) == 1
        # Each lane has canaries of its own. But a pool could give a lane's sandbox to the one beside it.
        is_canary = lane.by_harness and all(isinstance(it, Inspect) for it in lane.runs)
        return is_canary and not spec.harbor.has_own_provider

    def invoke(
        self,
        machine: Machine,
        before: Counters,
        runs: Sequence[Run],
        concurrency: int = 1,
        is_traced: bool = False,
    ) -> tuple[list[Attempt], Counters]:
        assert isinstance(machine, HarborMachine)
        with self._lock:
            waiting = self._expected[id(machine.spec), tuple(runs)]
            expected = waiting.popleft() if waiting else None
        if expected:
            return self._collect(*expected, runs), before
        # A provider that reuses its sandbox may have only one.
        with nullcontext() if self.is_apart else self._one_lane:
            job = self._start(machine.spec, [self._plan(it, machine) for it in runs], concurrency, 1)
            return self._collect(job, range(len(runs)), runs), before

    def _plan(self, run: Run, machine: HarborMachine) -> PlannedTrial:
        return trials.plan(run, self._tasks[run.task], machine, self._agent)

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

    def _collect(self, job: Job, places: Sequence[int], runs: Sequence[Run]) -> list[Attempt]:
        try:
            return [self._attempt(job, place, run) for place, run in zip(places, runs, strict=True)]
        finally:
            with self._lock:
                self._open[job] -= 1
                is_last = not self._open[job]
            if is_last:
                job.close()

    def _attempt(self, job: Job, place: int, run: Run) -> Attempt:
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
        return trials.attempt_from(ended, run, self._tasks[run.task], self._agent)

    def close(self) -> None:
        """Safe to call twice, and from another thread."""
        with self._lock:
            running = [] if self._is_closed else [job for job, requests in self._open.items() if requests]
            self._is_closed = True
        for job in running:
            job.interrupt()
        for job in running:
            job.close()
