"""Run one lane on a worker, and account for the worker's loss."""

from collections import Counter
from collections.abc import Callable, Sequence

from auditor.cluster.link import RayFailure
from auditor.cluster.nodes import short
from auditor.cluster.snapshot import ClusterSnapshot
from auditor.running.executor import LaneLost
from auditor.running.lanes import Attempt, BudgetSpent, Lane, LaneResult, Run
from auditor.running.runner import LaneListener

MOST_LOSSES = 3
"""Of one lane in a row. Then its own tasks are the likely cause, and would take every node in turn."""
MOST_FAILED_STARTS = 2
"""Of lanes in a row on one node. Such a node is always free, and would draw lane after lane."""


def _died(run: Run, evidence: str, machine: str) -> Attempt:
    attempt = Attempt(run.task, run.arm, run.trial, "infra", 0.0, "machine_died", evidence, machine)
    attempt.void, attempt.stand_in = True, run.stand_in
    return attempt


class _Listener:
    """Passes on what the worker reports, and so knows how far the lane has come."""

    def __init__(self, recorder: LaneListener) -> None:
        self._recorder = recorder
        self.has_begun = self.is_attempting = False
        self.finished_runs = 0

    def charge(self) -> bool:
        try:
            self._recorder.charge()
        except BudgetSpent:
            return False
        self.has_begun = self.is_attempting = True
        return True

    def attempted(self, attempt: Attempt) -> tuple[int, str]:
        self._recorder.attempted(attempt)
        self.is_attempting = False
        self.finished_runs += not attempt.is_rerun
        return attempt.id, attempt.output

    def probed(self, attempt: Attempt) -> None:
        self._recorder.probed(attempt)

    def failed(self, problem: str) -> None:
        self._recorder.failed(problem)


class Dispatcher:
    def __init__(self, snapshots: Sequence[ClusterSnapshot], on_death: Callable[[str], None]) -> None:
        self._snapshots, self._on_death = snapshots, on_death
        self._losses: Counter[str] = Counter()
        self._failed_starts: Counter[str] = Counter()

    def run(self, lane: Lane, recorder: LaneListener) -> LaneResult:
        key, listener = lane.key, _Listener(recorder)
        if self._losses[key] >= MOST_LOSSES:
            return _give_up(lane, recorder)
        with self._snapshots[lane.machine].reserved_worker() as (line, worker):
            try:
                result: LaneResult = worker.call_on(line, "run", lane, listener=listener)
            except RayFailure:
                self._losses[key] += 1
                self._account_for_loss(lane, recorder, listener, short(worker.node))
                raise LaneLost from None
            self._watch_starts(lane, worker.node, result)
        self._losses.pop(key, None)
        return result

    def _watch_starts(self, lane: Lane, node: str, result: LaneResult) -> None:
        failed = next((it for it in result.attempts if it.cause == "machine_died" and not it.machine), None)
        self._failed_starts[node] = self._failed_starts[node] + 1 if failed else 0
        if failed and self._failed_starts[node] >= MOST_FAILED_STARTS:
            self._snapshots[lane.machine].base.refuse(
                node, f"Its machines no longer start. {failed.evidence}"
            )

    def _account_for_loss(self, lane: Lane, recorder: LaneListener, listener: _Listener, node: str) -> None:
        evidence = f"The worker on node {node} was lost."
        if listener.is_attempting:
            recorder.attempted(_died(lane.runs[listener.finished_runs], evidence, f"lost@{node}"))
        if listener.has_begun:
            self._on_death(f"Machines died when the worker on node {node} was lost.")


def _give_up(lane: Lane, recorder: LaneListener) -> LaneResult:
    evidence = f"Its lane lost a worker {MOST_LOSSES} times in a row, and was not run again."
    attempts = [_died(run, evidence, "lost") for run in lane.runs]
    for attempt in attempts:
        recorder.attempted(attempt)
    return LaneResult(attempts, [f"{lane.runs[0].task}: {evidence}"])
