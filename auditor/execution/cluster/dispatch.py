"""Run one lane on a worker, record what it reports, and account for the worker's loss."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, NamedTuple

from auditor.execution.cluster.connection import Connection, WorkerLost
from auditor.execution.executor import LaneLost
from auditor.model.lanes import Attempt, BudgetSpent, Lane, LaneResult, Remove, Run
from auditor.runners.contract import LaneListener
from auditor.runners.removal import matching
from auditor.runners.watching import Contents, small_files
from probes.leftovers import Leftover

MOST_LOSSES = 3
"""Of one lane in a row. Then its own tasks are the likely cause, and would take every node in turn."""
MOST_FAILED_STARTS = 2
"""Of lanes in a row on one node. Such a node is always free, and would draw lane after lane."""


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
            failed = [
                attempt
                for attempt in result.attempts
                if attempt.cause == "machine_died" and not attempt.machine
            ]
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
                    self._fetch_texts_of_removed(lane, result, worker)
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
                    self._fetch_texts(value.left, worker)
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

    def _fetch_texts(self, leftovers: Iterable[Leftover], worker: ReservedWorker) -> None:
        """Bring into the record the few texts that the worker has kept for `audit explain`."""
        digests = [entry.content for entry in small_files(leftovers).values()]
        if lacking := [digest for digest in digests if not self._contents.has(digest)]:
            self._contents.put(worker.call("kept_texts", lacking))

    def _fetch_texts_of_removed(self, lane: Lane, result: LaneResult, worker: ReservedWorker) -> None:
        with suppress(WorkerLost):  # The lane has ended, so its results stand.
            for step in lane.steps:
                if isinstance(step, Remove):
                    left = (leftover for attempt in result.attempts for leftover in attempt.left)
                    self._fetch_texts(matching(step.globs, left), worker)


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
