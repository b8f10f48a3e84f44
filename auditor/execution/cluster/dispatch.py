"""Run one lane on a worker, record what it reports, and account for the worker's loss."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate, groupby
from typing import Any, Literal, NamedTuple

from auditor.execution.cluster.connection import Connection, WorkerLost
from auditor.execution.executor import LaneLost
from auditor.model.lanes import Attempt, BudgetSpent, Lane, LaneResult, Run
from auditor.runners.lane_runner import LaneListener
from auditor.runners.watching import Contents
from probes.leftovers import Leftover

MOST_LOSSES = 3
"""Of one lane in a row. Then its own tasks are the likely cause, and would take every node in turn."""
MOST_FAILED_STARTS = 2
"""Of lanes in a row on one node. Such a node is always free, and would draw lane after lane."""
_BATCH_BYTES = 8 << 20


class ReservedWorker(NamedTuple):
    connection: Connection
    reservation: str
    node: str

    def call(self, method: str, *arguments: object) -> Any:
        """Calls a method of `worker.Worker`."""
        return self.connection.request("call", self.reservation, method, *arguments)


class Dispatcher:
    def __init__(
        self,
        connection: Connection,
        contents: Contents,
        remark: Callable[[Literal["notes", "drift"], str], None],
    ) -> None:
        """`remark` adds a sentence to a fact of the record."""
        self._connection, self._contents, self._remark = connection, contents, remark
        self._losses: Counter[str] = Counter()
        self._failed_starts: Counter[str] = Counter()

    @contextmanager
    def reserved_worker(self, snapshot: int) -> Iterator[ReservedWorker]:
        worker = ReservedWorker(self._connection, *self._connection.request("reserve", snapshot))
        try:
            yield worker
        except Exception:  # an interruption ends the run, and so every reservation
            self._release(worker)
            raise
        self._release(worker)

    def _release(self, worker: ReservedWorker) -> None:
        self._connection.request("release", worker.reservation)
        self.record_notes()

    def record_notes(self) -> None:
        for note in self._connection.request("notes"):
            self._remark("notes", note)

    def run(self, lane: Lane, recorder: LaneListener) -> LaneResult:
        if self._losses[lane.key] >= MOST_LOSSES:
            return _give_up(lane, recorder)
        with self.reserved_worker(lane.machine) as worker:
            result = self._follow(lane, worker, recorder)
            failed = [it for it in result.attempts if it.cause == "machine_died" and not it.machine]
            self._failed_starts[worker.node] = self._failed_starts[worker.node] + 1 if failed else 0
            if failed and self._failed_starts[worker.node] >= MOST_FAILED_STARTS:
                reason = f"Its machines no longer start. {failed[0].evidence}"
                self._connection.request("refuse", worker.reservation, lane.machine, reason)
        self._losses.pop(lane.key, None)
        return result

    def _follow(self, lane: Lane, worker: ReservedWorker, recorder: LaneListener) -> LaneResult:
        charged = attempted = 0
        answer: object = None
        try:
            running = worker.call("begin", lane)
            while True:
                (event, value), answer = worker.call("advance", running, answer), None
                if event == "ended":
                    result: LaneResult = value
                    return result
                if event == "disturbed":
                    raise value
                if event == "charge":
                    answer = _is_affordable(recorder)
                    charged += answer
                elif event == "attempted":
                    recorder.attempted(value)
                    attempted += 1
                    answer = value.id, value.output
                elif event == "probed":
                    self._fetch_contents(value.left, worker)  # first, since its leftovers count as saved
                    recorder.probed(value)
                else:
                    recorder.failed(value)
        except WorkerLost:
            self._losses[lane.key] += 1
            # Tasks that overlap are all charged at once, and so are all lost.
            for run in lane.runs[attempted:charged]:
                evidence = f"The worker on node {worker.node} was lost."
                recorder.attempted(_died(run, evidence, f"lost@{worker.node}"))
            if charged:  # drift, because it keeps an audit from being clean just as drift does
                self._remark("drift", f"Machines died when the worker on node {worker.node} was lost.")
            raise LaneLost from None

    def _fetch_contents(self, leftovers: list[Leftover], worker: ReservedWorker) -> None:
        for digests in _batches(leftovers):
            if lacking := [it for it in digests if not self._contents.has(it)]:
                self._contents.put(worker.call("saved", lacking))


def _batches(leftovers: Iterable[Leftover]) -> Iterator[list[str]]:
    """The digests of their files, in batches whose contents are small enough for one message."""
    entries = (entry for leftover in leftovers for _, entry in leftover.files)
    sizes = {it.content: it.size for it in entries if it and it.type == "file"}
    totals = zip(sizes, accumulate(sizes.values()), strict=True)
    for _, batch in groupby(totals, key=lambda it: it[1] // _BATCH_BYTES):
        yield [digest for digest, _ in batch]


def _is_affordable(recorder: LaneListener) -> bool:
    try:
        recorder.charge()
    except BudgetSpent:
        return False
    return True


def _died(run: Run, evidence: str, machine: str) -> Attempt:
    attempt = Attempt(run.task, run.arm, run.trial, "infra", 0.0, "machine_died", evidence, machine)
    attempt.void, attempt.stand_in = True, run.stand_in
    return attempt


def _give_up(lane: Lane, recorder: LaneListener) -> LaneResult:
    evidence = f"Its lane lost a worker {MOST_LOSSES} times in a row, and was not run again."
    attempts = [_died(run, evidence, "lost") for run in lane.runs]
    for attempt in attempts:
        recorder.attempted(attempt)
    return LaneResult(attempts, [f"{lane.runs[0].task}: {evidence}"])
