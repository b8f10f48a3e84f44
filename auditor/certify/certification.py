"""All that plans and judgements may read: the parameters of a certification, and its history so far."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from auditor.machines.traits import MachineTraits
from auditor.model.history import RecordedLane
from auditor.model.lanes import Attempt, Lane, NewMachine, Reset, Run, Step
from auditor.model.suite import Suite, Task
from auditor.order.arms import Orders
from auditor.order.verdict import Reason
from auditor.record.masking import Masker
from auditor.runners.capabilities import declared_for
from auditor.runners.contract import RunnerCapabilities
from reports.document import MachineFacts, Report

BUDGET_ENDED = "The budget ended first; raise --budget or --within."


class Separation(NamedTuple):
    """What canaries have shown of the trials of a runner that makes its own machines."""

    is_apart: bool = True
    """No trial of a job can meet another."""
    within_a_job: tuple[str, ...] = ()
    """The channels that leak from one trial to the next."""
    between_jobs: tuple[str, ...] = ()


class Parameters(NamedTuple):
    """What is settled before any check runs."""

    suite: Suite
    machines: Sequence[MachineTraits]
    agent: str
    trials: int
    orders: Orders
    token: str
    separation: Separation = Separation()

    def runner(self, machine: int) -> RunnerCapabilities:
        return declared_for(self.suite.machines[machine])

    def traits(self, machine: int) -> MachineTraits:
        return self.machines[machine]

    @property
    def is_opaque(self) -> bool:
        """The user's harness runs its own agent, so nothing of ours can run in or between its tasks."""
        return not self.runner(0).can_inspect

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

    def shares_state(self, machine: int) -> bool:
        """Whether the next task gets anything of the last: its machine, its mounts or shared state."""
        if self.suite.protocol == "reused" or self.suite.machines[machine].outlives_machines:
            return True
        return self.runner(machine).makes_machines and not self.separation.is_apart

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
    states_alone: Mapping[str, set[str | None]]
    """By task: the digests of what its harness reported as those attempts began."""
    reasons: Sequence[Reason]
    """The same as the report's, in the same order."""
    arms: Sequence[Sequence[Attempt]]
    """The lanes of its arms. A fork in which a task ran alone counts as a lane of its own."""
    lanes: Sequence[RecordedLane]
    """All that it ran."""
    left_out: Collection[str]
    """The tasks into which it looked for no leak, since their solution had failed."""
    unconfirmed_suspects: int = 0


@dataclass(frozen=True)
class Certification:
    parameters: Parameters
    machines: Sequence[MachineFacts]
    masker: Masker
    max_infra: float
    results: Mapping[Lane, Sequence[Attempt]] = field(default_factory=dict)
    """The attempts that stand for each lane that a plan has asked for. No lane is asked for twice."""
    order_audit: Ordered | None = None
    """None until it has ended."""
    drift: Sequence[str] = ()
    """How the host or the image has changed since the run began."""

    @property
    def ordered(self) -> Ordered:
        assert self.order_audit is not None, "a plan must wait for the order audit before it reads it"
        return self.order_audit

    def attempts(self, lane: Lane) -> Sequence[Attempt]:
        """One for each of its runs. They are void where the lane has not run, and so pass no check."""
        return self.results.get(lane) or [missing_attempt(run) for run in lane.runs]

    def pending(self, lanes: Iterable[Lane]) -> list[Lane]:
        """Those that have not been asked for yet."""
        return [lane for lane in dict.fromkeys(lanes) if lane not in self.results]

    def next_trials(self, trials: Sequence[Lane]) -> list[Lane]:
        """As many more of a task's trials as it has had, so that few are wasted if one settles the matter."""
        pending = self.pending(trials)
        return pending[: max(1, len(trials) - len(pending))]

    def all_attempts(self) -> list[Attempt]:
        in_order_audit = (recorded.attempts for recorded in self.ordered.lanes)
        return [attempt for attempts in (*self.results.values(), *in_order_audit) for attempt in attempts]


def missing_attempt(run: Run, why: str = BUDGET_ENDED) -> Attempt:
    return Attempt(run.task, run.arm, run.trial, "infra", 0.0, "missing", why, void=True)


def why_failed(inspections: Sequence[Attempt]) -> str | None:
    for inspection in inspections:
        if inspection.void or inspection.outcome != "pass":
            return (
                inspection.evidence
                or "The inspection failed: the machine may lack the workdir, or basic tools."
            )
    return None


def count_runs(lanes: Iterable[Lane]) -> int:
    return sum(len(lane.runs) for lane in lanes)
