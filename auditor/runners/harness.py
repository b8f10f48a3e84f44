"""The runner of the user's own harness: a command, a Python class, Inspect or pytest."""

from collections.abc import Sequence

from auditor.machines.contract import Machine
from auditor.machines.snapshot import Snapshot
from auditor.model.lanes import Attempt, Inspect, Lane, LaneResult, Run
from auditor.model.suite import MachineSpec
from auditor.runners.contract import Afterwards, LaneListener, Runner, RunnerCapabilities, RunnerSettings
from auditor.runners.in_process import InProcessInvoker
from auditor.runners.invocation import Invoker
from auditor.runners.ready import ReadySnapshot
from auditor.runners.steps import StepsWalk


class HarnessRunner(Runner):
    """Lists go to the harness. So does a single task of a black box, but not one of pytest's."""

    def __init__(self, settings: RunnerSettings) -> None:
        super().__init__(settings)
        self._invokers: dict[Snapshot, Invoker] = {}

    @staticmethod
    def capabilities(spec: MachineSpec) -> RunnerCapabilities:
        assert spec.harness is not None
        if spec.harness.kind == "pytest":
            return RunnerCapabilities(runs_lists=True)
        return RunnerCapabilities(
            "harness",
            can_probe=False,
            can_inspect=False,
            can_change_agent=False,
            runs_lists=True,
            may_call_models=spec.harness.kind == "inspect",
            can_idle=bool(spec.harness.idle) or spec.harness.kind == "python",
            can_mix_agents=spec.harness.kind == "python",
        )

    def run(
        self, ready: ReadySnapshot, lane: Lane, listener: LaneListener, afterwards: Afterwards | None = None
    ) -> LaneResult:
        harness = ready.snapshot.spec.harness
        kind = InProcessInvoker if harness and harness.is_in_process else Invoker
        invoker = self._invokers.setdefault(ready.snapshot, kind(ready.snapshot, ready.contents))
        return _HarnessWalk(ready, lane, listener, invoker).walk(afterwards)


class _HarnessWalk(StepsWalk):
    def __init__(self, ready: ReadySnapshot, lane: Lane, listener: LaneListener, invoker: Invoker) -> None:
        super().__init__(ready, lane, listener)
        self._invoker, self._is_black_box = invoker, ready.snapshot.spec.is_black_box

    def _perform_alone(self, machine: Machine, run: Run) -> Attempt:
        is_test_file = run.task not in self._ready.tasks
        if (self._is_black_box or is_test_file) and not isinstance(run, Inspect):
            return self._invoke(machine, [run], 1)[0]
        return super()._perform_alone(machine, run)

    def _perform_together(self, machine: Machine) -> list[Attempt]:
        if self._is_black_box or self._lane.by_harness:
            return self._invoke(machine, self._lane.runs, self._runs_at_once)
        return super()._perform_together(machine)

    def _invoke(self, machine: Machine, runs: Sequence[Run], concurrency: int) -> list[Attempt]:
        attempts = []
        for part in self._invoker.split(runs):
            own, self._counters = self._invoker.invoke(machine, self._counters, self._lane, part, concurrency)
            attempts += own
        return attempts
