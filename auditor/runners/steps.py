"""Our own runner, which takes each task's steps itself: its setup, the agent and the test."""

from auditor.machines.contract import Counters, Machine
from auditor.model.lanes import HARNESS_ID, Attempt, Inspect, Lane, LaneResult, Run
from auditor.model.suite import MachineSpec
from auditor.runners import certificates, conditions
from auditor.runners.attempt import AttemptRunner
from auditor.runners.contract import Afterwards, LaneListener, Runner, RunnerCapabilities
from auditor.runners.overlapping import overlap
from auditor.runners.ready import ReadySnapshot
from auditor.runners.walking import SPARED_TRACE, LaneWalk


class StepsRunner(Runner):
    @staticmethod
    def capabilities(spec: MachineSpec) -> RunnerCapabilities:
        return RunnerCapabilities()

    def run(
        self, ready: ReadySnapshot, lane: Lane, listener: LaneListener, afterwards: Afterwards | None = None
    ) -> LaneResult:
        return StepsWalk(ready, lane, listener).walk(afterwards)


class StepsWalk(LaneWalk):
    def _perform(self, machine: Machine, run: Run) -> Attempt:
        if not run.conditions.names:
            return self._perform_alone(machine, run)
        is_traced = self._lane.traces(run.task) and self._lane.traces(HARNESS_ID)
        unvaried = conditions.impose(run.conditions, self._ready.snapshot, machine, is_traced)
        attempt = self._perform_alone(machine, run)
        attempt.unvaried = unvaried
        if run.conditions.clock and attempt.outcome == "fail":
            days, snapshot = run.conditions.clock, self._ready.snapshot
            attempt.met_expired_certificate = certificates.met_expired(attempt, days, snapshot, machine)
        return attempt

    def _perform_alone(self, machine: Machine, run: Run) -> Attempt:
        runner = self._attempt_runner(machine, self._counters, run)
        attempt = runner.perform(run, self._lane.traces(run.task))
        if run.task in self._lane.disturbed and not isinstance(run, Inspect):
            attempt.trace = SPARED_TRACE
        self._counters = runner.counters
        return attempt

    def _perform_together(self, machine: Machine) -> list[Attempt]:
        if self._lane.offsets:
            return overlap(self._ready.snapshot, machine, self._lane, self._perform_beside_others)
        return [self._perform_beside_others(machine, self._lane.runs[0], 0)]

    def _perform_beside_others(self, machine: Machine, run: Run, number: int) -> Attempt:
        return self._attempt_runner(machine, Counters(), run).perform_beside_others(run, number)

    def _attempt_runner(self, machine: Machine, counters: Counters, run: Run) -> AttemptRunner:
        ready = self._ready
        return AttemptRunner(
            ready.snapshot, ready.originals, machine, counters, ready.tasks[run.task], ready.agent
        )
