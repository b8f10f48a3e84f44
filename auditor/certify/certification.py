"""What the checks of one certification share: the suite, the parameters, and every lane's attempts."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from auditor.execution.executor import Executor
from auditor.model.history import RecordedLane
from auditor.model.lanes import Attempt, BudgetSpent, Lane, NewMachine, Reset, Step
from auditor.model.suite import Suite, Task
from auditor.order.arms import Orders
from auditor.order.verdict import Reason
from auditor.record.masking import Masker
from reports.document import MachineFacts, Report


class Separation(NamedTuple):
    """What canaries have shown of Harbor's trials."""

    is_apart: bool = True
    """No trial of a job can meet another."""
    within_a_job: tuple[str, ...] = ()
    """The channels that leak from one trial to the next."""
    between_jobs: tuple[str, ...] = ()


class Parameters(NamedTuple):
    """All that decides which lanes are planned."""

    suite: Suite
    kinds: Sequence[str]
    """Of each machine."""
    agent: str
    trials: int
    orders: Orders
    token: str
    separation: Separation = Separation()

    @property
    def is_protocol_only(self) -> bool:
        """A dataset's harness never reuses a machine, so we try only what it can do."""
        machines = self.suite.tasks_by_machine
        return self.suite.is_dataset and not any(map(self.shares_state, machines))

    @property
    def between_tasks(self) -> Step:
        """What the user's harness does between two tasks."""
        return Reset() if self.suite.protocol == "reused" else NewMachine()

    def protocol_in_words(self, machine: int) -> str:
        if self.suite.protocol == "fresh":
            return "a new machine"
        return "the reset" if self.suite.machines[machine].reset else "the change of task, with no reset"

    def has_own_sandbox(self, machine: int) -> bool:
        """The user's own commands make these machines, so nothing but a canary shows that one is new."""
        return self.kinds[machine] == "command"

    def shares_state(self, machine: int) -> bool:
        """Whether the next task gets anything of the last: its machine, its mounts or shared state."""
        spec = self.suite.machines[machine]
        meet_in_harbor = spec.harbor is not None and not self.separation.is_apart
        return self.suite.protocol == "reused" or spec.outlives_machines or meet_in_harbor

    def task_groups(self) -> list[list[Task]]:
        """The tasks, grouped by where and as whom their agent acts."""
        groups: dict[object, list[Task]] = defaultdict(list)
        for task in self.suite.tasks:
            groups[task.machine, task.solution.user, task.workdir, task.env.get("HOME")].append(task)
        return list(groups.values())


class Ordered(NamedTuple):
    """What the order audit found, and what it ran."""

    report: Report
    rewards_alone: Mapping[str, Sequence[float]]
    """By task: of every attempt that had a pristine machine, in proofs too."""
    reasons: Sequence[Reason]
    """The same as the report's, in the same order."""
    arms: Sequence[Sequence[Attempt]]
    """The lanes of its arms."""
    lanes: Sequence[RecordedLane] = ()
    """All that it ran."""


@dataclass
class Certification:
    parameters: Parameters
    machines: Sequence[MachineFacts]
    executor: Executor
    masker: Masker
    max_infra: float
    audit_order: Callable[[], Ordered]
    drift: Callable[[], list[str]]
    """How the host or the image has changed since the run began."""

    def __post_init__(self) -> None:
        self._attempts: dict[Lane, list[Attempt]] = {}

    @cached_property
    def ordered(self) -> Ordered:
        """Runs the order audit, the first time that it is read."""
        return self.audit_order()

    def run(self, phase: str, lanes: Sequence[Lane]) -> list[list[Attempt]]:
        """An attempt for each run of each lane, void where there was none. No lane runs twice."""
        if new := [lane for lane in dict.fromkeys(lanes) if lane not in self._attempts]:
            self._attempts.update(zip(new, run_lanes(self.executor, phase, new), strict=True))
        return [self._attempts[lane] for lane in lanes]

    def attempts_so_far(self) -> list[Attempt]:
        ordered = (it.attempts for it in self.ordered.lanes)
        return [it for attempts in (*self._attempts.values(), *ordered) for it in attempts]


def run_lanes(executor: Executor, phase: str, lanes: Sequence[Lane]) -> list[list[Attempt]]:
    executor.announce(phase, sum(len(lane.runs) for lane in lanes))
    executor.expect(lanes)
    return executor.each(partial(attempts_of, executor), lanes)


def attempts_of(executor: Executor, lane: Lane) -> list[Attempt]:
    attempts, why = [], "The budget ended first; raise --budget."
    with suppress(BudgetSpent):
        result = executor.run(lane)
        attempts, why = list(result.attempts), next(iter(result.problems), why)
    attempts += [
        Attempt(run.task, run.arm, run.trial, "infra", 0.0, "missing", void=True)
        for run in lane.runs[len(attempts) :]
    ]
    # A lane runs again after its machine died or its run was interrupted, and only the last try comes back.
    # What went wrong in an earlier try stands, or a retry could turn a failure into a pass.
    for tried in executor.record.tries(lane.key, 0):
        for place, earlier in enumerate(tried.attempts):
            if _went_wrong(earlier) and not _went_wrong(attempts[place]):
                attempts[place] = earlier
    for attempt in attempts:
        if attempt.void:
            attempt.evidence = attempt.evidence or why
    return attempts


def _went_wrong(attempt: Attempt) -> bool:
    if attempt.stand_in == "inspector":  # it only gathers evidence, and the last try has the most
        return False
    if attempt.void:
        return attempt.cause == "machine_died"
    if attempt.stand_in in ("nop", "forger"):
        return attempt.reward > 0 or attempt.outcome == "infra"
    return attempt.outcome != "pass"


def why_failed(inspections: Sequence[Attempt]) -> str | None:
    failed = next((it for it in inspections if it.void or it.outcome != "pass"), None)
    if failed is None:
        return None
    return failed.evidence or "The inspection failed: the machine may lack the workdir, or basic tools."
