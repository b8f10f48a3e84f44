"""What every reader returns, and how planned trials that never reported are put back."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, get_args

from auditor.errors import InputError
from auditor.scoring.causes import Failure
from auditor.scoring.drift import Inventory
from auditor.scoring.logs import Diagnosis
from auditor.scoring.statistics import Trial
from reports.document import Cause, Channel, Ending
from reports.scores import UNKNOWN_SUITE, HarnessFigure
from reports.wording import listed

NEVER_REPORTED = Failure("missing", "planned, but never reported")
_CAUSES = frozenset(get_args(Cause))

# A mistyped plan should end in a message, not in an exhausted machine.
_MOST_PLANNED_TRIALS = 5_000_000


class ArmNeeded(InputError):
    """The results can be read, once the user picks one of these arms."""

    def __init__(self, message: str, arms: Sequence[str]) -> None:
        super().__init__(message)
        self.arms = arms


class Selection(NamedTuple):
    """What to score, where a source holds several things."""

    arm: str | None = None
    scorer: str | None = None
    columns: tuple[tuple[str, str], ...] = ()
    """For a table: pairs of a role and the path of the column that plays it."""
    planned: int | tuple[str, ...] | None = None
    """The tasks that were meant to run, or their number, in the place of what the source says."""
    with_state: bool = False
    """Whether to keep a table's `state` column."""
    rows: str | None = None
    """Where the rows lie in a JSON document, as a JMESPath."""
    are_tasks_ours: bool = False
    """We asked a harness for these trials and will check its answer, so no row is second-guessed."""
    are_repeats_planned: bool = False
    """Several trials were planned for each task, so a later `attempt` is no retry."""

    def options(self) -> list[str]:
        """The options with which another command reads the same rows in the same way."""
        given = [("rows", self.rows), ("scorer", self.scorer)]
        given += [("column", f"{role}={name}") for role, name in self.columns]
        return [f"--{option}={value}" for option, value in given if value]

    def chosen_columns(self) -> dict[str, str]:
        return dict(self.columns) | ({"result": self.scorer} if self.scorer else {})


@dataclass(slots=True)
class ReportedTrial:
    task: str
    name: str = ""
    reward: float | None = None
    """The first try's reward or, if that try was an infra failure, the last try's. None if ungraded."""
    failure: Failure | None = None
    """The first try's infra failure. Every trial without a reward has one."""
    retries: int = 0
    harness_reward: float | None = None
    """What the harness counts it as. None where it drops the trial."""
    tokens: float | None = None
    cost: float | None = None
    diagnosis: Diagnosis | None = None
    """What its logs show, if it did not pass."""
    began: float | None = None
    """Seconds since 1970."""
    worker: str = ""
    source: str = ""
    """The folder or the log that holds what its agent did."""
    id_in_source: str = ""
    """An Inspect sample's own id. Its task may have the eval's name before that."""
    is_unstarted: bool = False
    """The harness gave it 0 without starting a machine, as SWE-bench does for an empty patch."""
    retry_reward: float | None = None
    """The last try's reward, where the first was graded and the harness still tried again."""
    state: str | None = None
    """What the harness held between its reset and the task: text, or else JSON."""

    @property
    def last_reward(self) -> float | None:
        return self.reward if self.retry_reward is None else self.retry_reward

    @property
    def loss(self) -> Ending | None:
        if self.failure:
            return self.failure.cause
        if self.reward == 1:
            return None
        return self.diagnosis.ending if self.diagnosis else "wrong_answer"

    @property
    def is_suspected(self) -> bool:
        """It was graded, but its logs show an infra failure."""
        return not self.failure and self.loss in _CAUSES

    def first_try(self) -> Trial:
        cause = self.failure.cause if self.failure else None
        return Trial(self.task, self.reward or 0.0, cause, self.tokens, self.cost)

    def retried_as(self, retry: "ReportedTrial") -> "ReportedTrial":
        return replace(retry, failure=self.failure, retries=self.retries + 1)


@dataclass
class Plan:
    """As much as the source says about what was meant to run."""

    tasks: Counter[str] = field(default_factory=Counter)
    """Trials by task."""
    trials_per_task: int | None = None
    _: KW_ONLY
    task_count: int | None = None
    total: int | None = None


@dataclass
class Results:
    path: Path
    format: str
    trials: list[ReportedTrial]
    plan: Plan = field(default_factory=Plan)
    arms: list[str] = field(default_factory=list)
    scorer: str | None = None
    harness: HarnessFigure | None = None
    setup: dict[str, str] = field(default_factory=dict)
    """The settings that could move a score, by name."""
    inventory: Inventory | None = None
    """Only a run of ours has one."""
    checksums: dict[str, str] = field(default_factory=dict)
    """Each task's checksum."""
    suite_checksum: str | None = None
    """Of the tasks in their order, and of their machines."""
    unnamed_tasks: set[str] = field(default_factory=set)
    """Our labels for planned tasks that the source counts but does not name."""
    warnings: list[str] = field(default_factory=list)
    channels: list[Channel] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    """The options with which it was read."""
    has_columns: bool = False
    are_unlisted_wrong: bool = False
    """The source leaves out the tasks that were graded and failed."""
    suite: Sequence[str] = (UNKNOWN_SUITE,)
    """The arguments with which `audit order` would run its tasks."""


def joined(parts: Sequence[Results]) -> Results:
    """Join results as one run. Each part's missing trials count, so a second job cannot make up for them."""
    first, *others = parts
    if not others:
        return first
    if odd := next((part for part in others if (part.format, part.arms) != (first.format, first.arms)), None):
        kinds = [f"{part.path} ({'; '.join([part.format, *part.arms])})" for part in (first, odd)]
        # A Harbor arm ends in its dataset, and the shards of a run may differ in that.
        agents = {tuple(arm.rpartition("__")[0] or arm for arm in part.arms) for part in parts}
        if odd.format != first.format or len(agents) > 1:
            raise InputError(
                f"{' and '.join(kinds)} are not of one run. Use `audit compare`, or choose with --arm."
            )
    whole = replace(
        first, trials=[], plan=Plan(), harness=None, warnings=[], unnamed_tasks=set(), checksums={}
    )
    for part in parts:
        add_missing_trials(part)
        for trial in part.trials:
            if trial.task in part.unnamed_tasks:
                trial.task = f"{trial.task} of {part.path.name}"
                whole.unnamed_tasks.add(trial.task)
        whole.trials += part.trials
        whole.checksums |= part.checksums
        whole.warnings += [f"{part.path.name}: {warning}" for warning in part.warnings]
    if differing := sorted(
        {
            name
            for part in others
            for name in part.setup | first.setup
            if part.setup.get(name) != first.setup.get(name)
        }
    ):
        whole.warnings.append(f"The parts of this run differ in {listed(differing, 5)}.")
    return whole


def replan(results: Results, planned: int | tuple[str, ...]) -> None:
    named = [trial for trial in results.trials if trial.task not in results.unnamed_tasks]
    ran = {trial.task for trial in named if not (trial.failure and trial.failure.cause == "missing")}
    if isinstance(planned, int):
        if planned < len(ran):
            raise InputError(
                f"{results.path}: {len(ran):,} tasks have a result, which is more than --planned {planned}."
            )
        known = {trial.task for trial in named} | results.plan.tasks.keys()
        tasks = known if len(known) <= planned else ran
    else:
        tasks = set(planned)
        if ran and tasks.isdisjoint(ran):
            raise InputError(
                f"{results.path}: none of its tasks, such as {listed(sorted(ran), 3)}, is planned. "
                "Mend --planned."
            )
        if dropped := sorted(ran - tasks):
            results.warnings.append(
                f"These have a result, but are not planned, and are left out: {listed(dropped, 5)}."
            )
    results.trials = [trial for trial in named if trial.task in tasks]
    count = planned if isinstance(planned, int) else None
    plan = Counter({task: results.plan.tasks[task] or 1 for task in sorted(tasks)})
    results.plan, results.harness = Plan(plan, results.plan.trials_per_task, task_count=count), None


def add_missing_trials(results: Results) -> None:
    """Bring `results.trials` up to its plan, so that the denominator is the planned trials."""
    plan = results.plan
    reported = Counter(trial.task for trial in results.trials)
    planned = (
        reported | plan.tasks | Counter(dict.fromkeys([*reported, *plan.tasks], plan.trials_per_task or 0))
    )
    per_task = plan.trials_per_task or max(planned.values(), default=1)
    absent_tasks = max((plan.task_count or 0) - len(planned), 0)
    all_trials = max(plan.total or 0, planned.total() + absent_tasks * per_task)
    if all_trials > max(_MOST_PLANNED_TRIALS, reported.total()):
        raise InputError(
            f"{results.path}: {all_trials:,} trials are planned and only {reported.total():,} reported. "
            "Correct the planned number of tasks or trials."
        )
    unnamed = all_trials - planned.total()
    for number, start in enumerate(range(0, unnamed, per_task), 1):
        label = f"(unnamed task {number})"
        results.unnamed_tasks.add(label)
        planned[label] = min(per_task, unnamed - start)
    absent = (planned - reported).elements()
    if results.are_unlisted_wrong:
        results.trials += [ReportedTrial(task, reward=0.0) for task in absent]
    else:
        results.trials += [ReportedTrial(task, failure=NEVER_REPORTED) for task in absent]


def choose_arm(path: Path, arms: Collection[str], wanted: str | None) -> str:
    """Several agents' trials are never pooled, and we never pick one for the user."""
    if wanted is None and len(arms) == 1:
        return next(iter(arms))
    if wanted is not None and wanted in arms:
        return wanted
    problem = f"has no arm {wanted!r}" if wanted else f"holds {len(arms)} arms, which must be scored apart"
    raise ArmNeeded(f"{path}: it {problem}. Choose with --arm: {listed(sorted(arms), 12)}.", sorted(arms))


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are known."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def total(values: Iterable[float | None]) -> float | None:
    """The sum of the values that are known."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None
