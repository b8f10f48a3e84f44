"""Lanes and their attempts: plain data, and all that the order audit knows of machines."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal, NamedTuple, Protocol, TypeVar

from auditor.model.conditions import UNCHANGED, Conditions
from auditor.model.replays import OutputComparison
from probes.canonical import as_data, identity
from probes.leftovers import Leftover
from probes.tracing.looks import Trace
from reports.document import Cause, ConditionName, Ending, Outcome, Usage

RESET_ID = ""
"""Stands for the reset wherever things are kept by task id. No task has an empty id."""

HARNESS_ID = "\0"
"""Stands for the user's harness in the same way."""

StandIn = Literal["oracle", "nop", "forger", "inspector", "wrong"]
"""Takes the place of the run's agent. The forger only writes a full reward, which is left for the test."""

Purpose = Literal["arm", "hunt", "reduce", "confirm", "other", "restored"]
"""Why a lane was run. The first four are evidence in an order audit. `restored` stands only in the records of
formats 1 and 2, for lanes in which saved leftovers were put on a machine."""

Wait = Literal["none", "idle", "long"]
"""How long a lane waits after a task that leaves processes: not at all, as a harness would; until they
are idle; or until each has ended or plainly settled, for up to a minute. See auditor/runners/waiting.py."""


@dataclass(frozen=True)
class Run:
    task: str
    arm: str
    trial: int = 0
    stand_in: StandIn | None = None
    lists_outputs: bool = False
    """Where no probe sees what the solution writes, its attempt's `answer` is to list that."""
    is_forked: bool = False
    """It runs in a fork of the harness's process. So it meets what the earlier runs of its lane did that were
    not forked, and no later run meets what it does."""
    suspect: int | None = None
    """For a forked run: the suspect that it is a trial of."""
    conditions: Conditions = UNCHANGED
    """They last as long as the machine, so such a run is the only one of its lane."""


@dataclass(frozen=True)
class Inspect(Run):
    """Run a script of ours where the agent would act, and no test. It passes if the script ends well."""

    stand_in: StandIn | None = "inspector"
    script: str = ""
    after_setup: bool = False


@dataclass(frozen=True)
class WrongAnswer(Run):
    """Run a script of ours as the agent, and then the test."""

    stand_in: StandIn | None = "wrong"
    script: str = ""
    needs_trace: bool = False
    """The next wrong answer depends on what the test looks for after this one."""
    leaves_process: bool = False


@dataclass(frozen=True)
class Reset:
    """The suite's own clean-up, if it has one."""


@dataclass(frozen=True)
class Probe:
    """Credit what has changed since the last Run began to that Run."""


@dataclass(frozen=True)
class NewMachine:
    """Change to a new machine, keeping the mounts."""


@dataclass(frozen=True)
class Require:
    """End the lane here, unless a probe has seen this leftover and it is still on the machine."""

    key: str


@dataclass(frozen=True)
class Remove:
    """Take away the leftovers whose keys match, and put back what the snapshot has in their place."""

    globs: tuple[str, ...]


Step = Run | Reset | Probe | NewMachine | Require | Remove


class Forking(NamedTuple):
    """What the real orders have shown that forks need to know."""

    paths: tuple[str, ...] = ()
    """Where tasks leave files. These are put back after each fork."""
    seconds: float = 0
    """After so long a fork is taken to hang."""


@dataclass(frozen=True)
class Lane:
    """Starts on a new machine with pristine mounts. The unit of parallel work and of resuming."""

    machine: int
    steps: tuple[Step, ...]
    purpose: Purpose = "other"
    wait: Wait = "none"
    suspect: int | None = None
    """The suspect that it is a trial of."""
    by_harness: bool = False
    """Its runs are one invocation of the user's harness, so it has no other steps. But a Remove before forked
    runs asks which variables must be put back for each to have its usual result."""
    offsets: tuple[float, ...] = ()
    """If its runs overlap: the second at which each starts. A NewMachine gives each a machine of its own."""
    busy_loops: int = 0
    """How many take a share of the CPU beside its one run."""
    concurrency: int = 1
    """What a harness is told to run at a time, where that is more than the lane has runs."""
    forking: Forking = field(default=Forking(), compare=False)
    disturbed: frozenset[str] = frozenset()
    """The ids of all that tracing has disturbed on its machine. Only the executor sets this and the next,
    for one try, and neither is recorded."""
    is_traced: bool = True

    def traces(self, subject: str) -> bool:
        """Whether to trace this task, the reset or the harness, where the machine allows it."""
        return self.is_traced and subject not in self.disturbed

    @property
    def key(self) -> str:
        """Equal for lanes that do the same."""
        steps = [[type(step).__name__, as_data(step) if fields(step) else None] for step in self.steps]
        together = [self.by_harness, self.offsets, self.busy_loops]
        return identity([self.machine, self.wait, steps, *[together] * any(together)])

    @property
    def is_serial(self) -> bool:
        """Whether our own runner takes its steps one after another, with nothing beside them."""
        return not (self.by_harness or self.offsets or self.busy_loops)

    @property
    def runs(self) -> list[Run]:
        return [step for step in self.steps if isinstance(step, Run)]

    @property
    def has_forks(self) -> bool:
        return self.by_harness and any(run.is_forked for run in self.runs)

    @property
    def has_removal(self) -> bool:
        return any(isinstance(step, Remove) for step in self.steps)

    @property
    def is_evidence(self) -> bool:
        return self.purpose not in ("other", "restored")


@dataclass
class Attempt:
    task: str
    arm: str
    trial: int
    outcome: Outcome
    reward: float
    cause: Cause | None = None
    evidence: str | None = None
    machine: str = ""
    notes: list[str] = field(default_factory=list)
    refused_hosts: list[str] = field(default_factory=list)
    usage: Usage | None = None
    tokens: int | None = None
    cost: float | None = None
    output: str = ""
    """All of it until it is recorded; then only its end."""
    void: bool = False
    """The machine or the auditor failed, so this is no evidence about the task."""
    probed: bool = False
    left: list[Leftover] = field(default_factory=list)
    cleared: list[str] = field(default_factory=list)
    beside_processes: bool = False
    """Earlier tasks' processes were running, and may have written some of what it left."""
    left_brief_process: bool = False
    """A process that it left ended while the lane waited, so only a task that follows at once meets it."""
    waiting_jobs: list[str] = field(default_factory=list)
    """Processes that it left, which had neither ended nor plainly settled when the lane stopped waiting."""
    stand_in: StandIn | None = None
    began_at: float = 0
    """Seconds since 1970."""
    seconds: dict[str, float] = field(default_factory=dict)
    """By phase."""
    answer: list[str] = field(default_factory=list)
    """The lines that an inspection printed. Not masked."""
    reset_failure: str | None = None
    """How the reset just before it ended, if badly."""
    id: int = 0
    trace: Trace | None = None
    """What it looked at in its setup, agent and test phases. None where it was not traced."""
    reset_trace: Trace | None = None
    """What the reset after it looked at."""
    outside: list[str] = field(default_factory=list)
    """The listeners and files beyond its machine that it, or the invocation that it opens, used."""
    memory_changes: list[str] = field(default_factory=list)
    """What it changed in a fork of the harness: paths, and then variables, some with a tab and a mark of
    their value. Before a sweep's forks, all that was changed so far. After a Remove, the variables that were
    put back for it."""
    state: str | None = None
    """The digest of the state that the harness reported between its reset and the task."""
    is_skipped: bool = False
    """In a list, pytest skipped it, or it failed as expected. That counts as a pass."""
    is_forked: bool = False
    differs_again: bool = False
    """In a second fork, which met what the first left on the machine, it had another result."""
    changed_paths: list[str] = field(default_factory=list)
    """Those that differed from the snapshot at the end of the invocation that it opens."""
    untested: str = ""
    """If its verifier seems never to have run the tests: what shows that, as in `scoring.logs`."""
    ending: Ending | None = None
    ending_evidence: str = ""
    carried: bool = False
    """Taken from an earlier run."""
    unvaried: dict[ConditionName, str] = field(default_factory=dict)
    """Why, for each of its run's conditions that was not in force."""
    met_expired_certificate: bool = False
    """It failed, and met a certificate or a signed index that is not valid at the date that it saw."""
    comparison: OutputComparison | None = None
    """Of a replay with the recording, where that has steps."""

    @property
    def is_lost(self) -> bool:
        """A fork that gives no result is no loss, since a real start takes its place."""
        return self.void and not self.is_forked


class LaneResult(NamedTuple):
    attempts: list[Attempt]
    """One for each Run step, in order. Fewer only where the budget ended first."""
    problems: list[str]
    """Failures of a machine or a probe."""


class Disturbed(Exception):
    """Our tracing may have changed what a task, the reset or the harness did. That is no evidence, and it
    has changed the machine, so the lane ends here and runs again on a new one."""

    def __init__(self, subject: str, why: str, outside: Sequence[str] = ()) -> None:
        super().__init__(subject, why, outside)
        self.subject, self.why, self.outside = subject, why, outside


class Setback(Exception):
    """Ends one line of inquiry. Any other exception ends the run."""


class BudgetSpent(Setback):
    """A lane was not started because it would pass --budget."""


Item = TypeVar("Item")
Result = TypeVar("Result")


class LaneExecutor(Protocol):
    """Where lanes are sent."""

    jobs: int
    executions: int

    def executions_left(self, kept: float = 0) -> float:
        """What the budget still allows, less this share of it."""

    def run(self, lane: Lane) -> LaneResult:
        """Every call gives new attempts, even for an equal lane. Raises BudgetSpent."""

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Like map, but side by side."""

    def expect(self, lanes: Sequence[Lane]) -> None:
        """These are about to be asked for, so work on them may begin together."""

    def announce(self, phase: str, executions: int | None = None) -> None:
        """Tell the progress display that a phase begins."""
