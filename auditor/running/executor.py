"""Spread lanes over threads, within the budget, and write each attempt to the record as it ends.

The nth request for a lane is answered from the record if an earlier process finished it. So resuming
is running the same analysis again.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from auditor.errors import AuditError
from auditor.running.lanes import Attempt, BudgetSpent, Item, Lane, LaneResult, Probe, Result, Setback
from auditor.running.record import Record
from auditor.running.runner import Witness

MOST_DEATHS_IN_A_ROW = 5

RunLane = Callable[[Lane, Witness], LaneResult]


class Progress(Protocol):
    def phase(self, name: str, executions: int | None) -> None:
        """`executions` is how many this phase will take, where that is known."""

    def opened(self, folder: Path) -> None:
        """The run folder exists and holds the manifest."""

    def attempted(self, attempt: Attempt) -> None: ...


class Silent:
    def opened(self, folder: Path) -> None:
        pass

    def phase(self, name: str, executions: int | None) -> None:
        pass

    def attempted(self, attempt: Attempt) -> None:
        pass


class Stopped(BaseException):
    """Unwinds a lane of a run that is ending. What it was doing is not recorded."""


class LaneLost(Exception):
    """The worker that ran a lane is gone. As after an interruption, its attempts stand and it runs again."""


class Executor:
    def __init__(
        self,
        record: Record,
        run_lane: RunLane,
        jobs: int,
        budget: int | None,
        progress: Progress,
        abort: Callable[[], object],
    ) -> None:
        """`abort` must end every running machine, so that threads come back."""
        self.jobs, self.budget, self.executions = jobs, budget, 0
        self.record, self.progress = record, progress
        self._run_lane, self._abort = run_lane, abort
        self._lock, self._slots = threading.Lock(), threading.Semaphore(jobs)
        self._requests: Counter[str] = Counter()
        self._deaths = 0
        self._stopping = False

    def announce(self, phase: str, executions: int | None = None) -> None:
        self.progress.phase(phase, executions)

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        failures: list[BaseException] = []

        def guarded(item: Item) -> Result:
            try:
                self.check_running()
                return work(item)
            except Setback:
                raise
            except BaseException as error:
                failures.append(error)
                self._stop()
                raise

        with ThreadPoolExecutor(self.jobs) as threads:
            try:
                return list(threads.map(guarded, items))
            except Setback:
                raise
            except BaseException as error:
                self._stop()
                raise next((it for it in failures if not isinstance(it, Stopped)), error) from None

    def run(self, lane: Lane) -> LaneResult:
        key = lane.key
        with self._lock:
            occurrence = self._requests[key]
            self._requests[key] += 1
        tries = self.record.lanes(key, occurrence)
        self.spend(sum(len(it.attempts) for it in tries), forced=True)
        results = [result for it in tries if (result := _finished(lane, it.attempts, it.problems))]
        if not results:
            results.append(self._carry_out(lane, key, occurrence))
        # The dead machine's attempt keeps its 0 in the score. Its lane runs once more, for evidence only.
        if (
            len(results) == 1
            and Probe() in lane.steps
            and any(it.cause == "machine_died" for it in results[0].attempts)
        ):
            with suppress(BudgetSpent):
                results.append(self._carry_out(lane, key, occurrence))
        return LaneResult(
            results[-1].attempts, [problem for result in results for problem in result.problems]
        )

    def _carry_out(self, lane: Lane, key: str, occurrence: int) -> LaneResult:
        while True:
            with suppress(LaneLost):
                return self._try(lane, key, occurrence)

    def _try(self, lane: Lane, key: str, occurrence: int) -> LaneResult:
        with self._slots:
            self.check_running()
            self.spend(lane.least_executions)
            witness = _Witness(self, self.record.begin_lane(key, occurrence), lane.least_executions)
            try:
                result = self._run_lane(lane, witness)
            finally:
                self.spend(-witness.prepaid, forced=True)
            self.check_running()
            self.record.end_lane(witness.lane, result)
        return result

    def spend(self, executions: int, forced: bool = False) -> None:
        with self._lock:
            if not forced and self.budget is not None and self.executions + executions > self.budget:
                raise BudgetSpent
            self.executions += executions

    def check_running(self) -> None:
        if self._stopping:
            raise Stopped

    def count_death(self, attempt: Attempt) -> None:
        self._deaths = self._deaths + 1 if attempt.cause == "machine_died" and not attempt.machine else 0
        if self._deaths >= MOST_DEATHS_IN_A_ROW:
            raise NoMachines(
                f"{self._deaths} machines in a row failed to start. {attempt.evidence}\n"
                f"When that is mended, go on with `audit resume {self.record.folder}`."
            )

    def _stop(self) -> None:
        self._stopping = True
        self._abort()


class NoMachines(AuditError):
    """Ends the run, where one machine's death would only end an attempt."""


def _finished(lane: Lane, attempts: list[Attempt], problems: list[str] | None) -> LaneResult | None:
    steps = [it for it in attempts if not it.is_rerun]
    # A lone attempt is not repeated for the sake of its probe: the other arms see its leftovers too.
    is_whole = len(steps) == len(lane.runs) and (
        len(steps) == 1 or steps[-1].probed or lane.steps[-1] != Probe()
    )
    return LaneResult(steps, problems or []) if problems is not None or is_whole else None


class _Witness:
    def __init__(self, executor: Executor, lane: int, prepaid: int) -> None:
        self._executor, self.lane, self.prepaid = executor, lane, prepaid

    def charge(self) -> None:
        self._executor.check_running()
        if self.prepaid:
            self.prepaid -= 1
        else:
            self._executor.spend(1)

    def attempted(self, attempt: Attempt) -> None:
        self._executor.check_running()
        self._executor.record.add_attempt(self.lane, attempt)
        self._executor.progress.attempted(attempt)
        self._executor.count_death(attempt)

    def probed(self, attempt: Attempt) -> None:
        self._executor.check_running()
        self._executor.record.add_leftovers(attempt)
