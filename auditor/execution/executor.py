"""Spread lanes over threads, within the budget, and write all that happens to the record at once."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from auditor.errors import AuditError
from auditor.execution.disturbances import Disturbances
from auditor.model.history import RecordedLane
from auditor.model.lanes import (
    Attempt,
    BudgetSpent,
    Disturbed,
    Item,
    Lane,
    LaneResult,
    Probe,
    Result,
    Setback,
)
from auditor.record.store import Record
from auditor.runners.contract import LaneListener

MOST_DEATHS_IN_A_ROW = 5

RunLane = Callable[[Lane, LaneListener], LaneResult]


class Progress(Protocol):
    def phase(self, name: str, executions: int | None) -> None:
        """`executions` is how many this phase will take, where that is known."""

    def opened(self, folder: Path) -> None:
        """The run folder exists and holds the manifest."""

    def attempted(self, attempt: Attempt) -> None: ...

    def tell(self, line: str) -> None:
        """News that should not wait for the report, such as a confirmed finding."""


class Silent:
    def opened(self, folder: Path) -> None:
        pass

    def phase(self, name: str, executions: int | None) -> None:
        pass

    def attempted(self, attempt: Attempt) -> None:
        pass

    def tell(self, line: str) -> None:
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
        expect: Callable[[Sequence[Lane]], object] | None = None,
    ) -> None:
        """`abort` must end every running machine, so that threads come back."""
        self.jobs, self.budget = jobs, budget
        self.has_refused = False
        """Whether the budget or the time has kept anything from running."""
        self.reserved = 0
        """The part of the budget that is kept for the inspections which a verdict needs at the very end."""
        self._within = record.facts.options.within
        self.executions = sum(
            not attempt.carried for lane in record.history.lanes for attempt in lane.attempts
        )
        self._disturbances = Disturbances(record)
        self.executions += self._disturbances.executions
        self.record, self.progress = record, progress
        self._run_lane, self._abort, self._expect = run_lane, abort, expect
        self._lock, self._slots = threading.Lock(), threading.Semaphore(jobs)
        self._requests: Counter[str] = Counter()
        self._deaths = 0
        self._stopping = False

    def announce(self, phase: str, executions: int | None = None) -> None:
        self.progress.phase(phase, executions)

    def expect(self, lanes: Sequence[Lane]) -> None:
        """Not those that the record answers for, nor any if the budget or the time may end among them."""
        if self._expect is None or self._within:
            return
        with self._lock:
            tries = [self.record.tries(lane.key, self._requests[lane.key]) for lane in lanes]
        new = [
            lane
            for lane, own in zip(lanes, tries, strict=True)
            if not any(_is_finished(tried, lane) for tried in own)
        ]
        if sum(len(lane.runs) for lane in new) <= self.executions_left():
            self._expect(new)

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
                raise next(
                    (failure for failure in failures if not isinstance(failure, Stopped)), error
                ) from None

    def run(self, lane: Lane) -> LaneResult:
        """The nth request for a lane is answered from the record, if the run finished it before a pause."""
        key = lane.key
        with self._lock:
            occurrence = self._requests[key]
            self._requests[key] += 1
        tries = self.record.tries_of(lane, occurrence)
        finished = [tried for tried in tries if _is_finished(tried, lane)]
        if not finished:
            finished.append(self.run_anew(lane, key, occurrence))
        # The dead machine's attempt keeps its 0 in the score. Its lane runs once more, for evidence only.
        has_died = any(attempt.cause == "machine_died" for attempt in finished[0].attempts)
        if len(finished) == 1 and Probe() in lane.steps and has_died:
            with suppress(BudgetSpent):
                finished.append(self.run_anew(lane, key, occurrence))
        attempts = list(finished[-1].attempts)
        return LaneResult(attempts, [fault for tried in finished for fault in tried.faults])

    def run_anew(self, lane: Lane, key: str = "", occurrence: int = 0) -> RecordedLane:
        """Raises BudgetSpent."""
        is_traced = True
        while True:
            try:
                return self._try(lane, key, occurrence, is_traced)
            except LaneLost:
                continue
            except Disturbed:
                # Nothing in the repeat is traced. Else a long lane could start again for each of its tasks.
                is_traced = False

    def _try(self, lane: Lane, key: str, occurrence: int, is_traced: bool) -> RecordedLane:
        with self._slots:
            self.check_running()
            self.spend(len(lane.runs))
            recorded = self.record.begin_lane(lane, key, occurrence)
            began = time.monotonic()
            recorder = _Recorder(self, recorded, self._disturbances.outside(lane.machine))
            try:
                result = self._run_lane(
                    replace(self._disturbances.sparing(lane), is_traced=is_traced), recorder
                )
            except Disturbed as disturbed:
                self.check_running()
                self._disturbances.add(lane.machine, disturbed, recorder.charged - len(recorded.attempts))
                raise
            finally:
                self.spend(-recorder.prepaid, forced=True)
            for problem in result.problems:
                recorder.failed(problem)
            self.check_running()
            recorded.seconds = time.monotonic() - began
            self.record.end_lane(recorded)
        return recorded

    def executions_left(self, kept: float = 0) -> float:
        if self._is_time_up():
            return 0
        if self.budget is None:
            return math.inf
        return int(self.budget * (1 - kept)) - self.reserved - self.executions

    def _is_time_up(self) -> bool:
        """Whoever asks has something more to run, so the record notes that the time cut the run short."""
        if self._within is None or self.record.seconds_spent < self._within:
            return False
        if not self.record.facts.time_ended:
            self.record.facts.time_ended = True
        return True

    def spend(self, executions: int, forced: bool = False) -> None:
        """Raises BudgetSpent, unless it is `forced`."""
        with self._lock:
            if not forced and executions > self.executions_left():
                self.has_refused = True
                raise BudgetSpent
            self.executions += executions

    def check_time(self) -> None:
        """Raises BudgetSpent."""
        if self._is_time_up():
            self.has_refused = True
            raise BudgetSpent

    @contextmanager
    def using_reserve(self) -> Iterator[None]:
        """Nothing is refused in here: those inspections run no task, and the verdict needs all of them."""
        limits = self.budget, self._within
        self.budget, self._within, self.reserved = None, None, 0
        try:
            yield
        finally:
            self.budget, self._within = limits

    @contextmanager
    def without_time_limit(self) -> Iterator[None]:
        """For inspections that a verdict cannot do without. The budget still holds."""
        within, self._within = self._within, None
        try:
            yield
        finally:
            self._within = within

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


def _is_finished(recorded: RecordedLane, lane: Lane) -> bool:
    attempts = recorded.attempts
    # A lone attempt is not repeated for the sake of its probe: the other arms see its leftovers too.
    is_whole = len(attempts) == len(lane.runs) and (
        len(attempts) == 1 or attempts[-1].probed or lane.steps[-1] != Probe()
    )
    return recorded.has_ended or is_whole


class _Recorder:
    def __init__(self, executor: Executor, lane: RecordedLane, outside: list[str]) -> None:
        """`outside` is what discarded attempts used. The lane's first attempt takes it into the history."""
        self._executor, self._lane = executor, lane
        self.prepaid = len(lane.lane.runs)
        self._outside, self.charged = outside, 0

    def charge(self) -> None:
        self._executor.check_running()
        # An order of the whole suite may take hours, so the time limit cuts it short. Other lanes, such as
        # one that plants canaries and then looks for them, mean nothing unless they are whole.
        if self._lane.lane.is_evidence:
            self._executor.check_time()
        if self.prepaid:
            self.prepaid -= 1
        else:
            self._executor.spend(1)
        self.charged += 1

    def attempted(self, attempt: Attempt) -> None:
        self._executor.check_running()
        if not self._lane.attempts:
            attempt.outside = list(dict.fromkeys([*attempt.outside, *self._outside]))
        self._executor.record.add_attempt(self._lane, attempt)
        self._executor.progress.attempted(attempt)
        self._executor.count_death(attempt)

    def probed(self, attempt: Attempt) -> None:
        self._executor.check_running()
        self._executor.record.add_probe(attempt)

    def failed(self, problem: str) -> None:
        self._executor.check_running()
        self._executor.record.add_fault(self._lane, problem)
