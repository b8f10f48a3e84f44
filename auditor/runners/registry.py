"""Which runner a machine's tasks have, and the runners of one run."""

from collections.abc import Sequence

from auditor.model.lanes import Lane, LaneResult
from auditor.model.suite import MachineSpec
from auditor.runners.contract import Afterwards, LaneListener, Runner, RunnerSettings
from auditor.runners.harbor.runner import HarborRunner
from auditor.runners.harness import HarnessRunner
from auditor.runners.ready import ReadySnapshot
from auditor.runners.steps import StepsRunner

_RUNNERS: tuple[type[Runner], ...] = (StepsRunner, HarnessRunner, HarborRunner)


def runner_of(spec: MachineSpec) -> type[Runner]:
    if spec.harbor:
        return HarborRunner
    return HarnessRunner if spec.harness else StepsRunner


class Runners:
    """One of each kind. It hands each lane to the runner of its snapshot."""

    def __init__(self, settings: RunnerSettings) -> None:
        self._by_kind = {kind: kind(settings) for kind in _RUNNERS}

    def of(self, spec: MachineSpec) -> Runner:
        return self._by_kind[runner_of(spec)]

    def run(
        self, ready: ReadySnapshot, lane: Lane, listener: LaneListener, afterwards: Afterwards | None = None
    ) -> LaneResult:
        return self.of(ready.snapshot.spec).run(ready, lane, listener, afterwards)

    def expect(self, lanes: Sequence[tuple[ReadySnapshot, Lane]]) -> None:
        for runner in self._by_kind.values():
            runner.expect([(ready, lane) for ready, lane in lanes if self.of(ready.snapshot.spec) is runner])

    def close(self) -> None:
        """Safe to call twice, and from another thread."""
        for runner in self._by_kind.values():
            runner.close()
