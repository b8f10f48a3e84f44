"""The history of a run: all that happened in it, as plain data. Entries are added and never changed.

The verdict is a function of the history alone. See auditor/order/verdict.py.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from auditor.model.lanes import Attempt, Lane, Wait
from probes.leftovers import Leftover
from reports.document import Effect

DEFAULT_SENSITIVITY = 0.5

AgentKind = Literal["oracle", "nop", "sampled", "harness"]


class Capabilities(NamedTuple):
    """What one machine of the suite and its runner can do. The order audit knows nothing else of them.

    The record stores it by position, so a new field goes last.
    """

    has_reset: bool = False
    mounts: tuple[str, ...] = ()
    room: int | None = None
    """Its smallest limit on disk or memory, in bytes."""
    harness: str | None = None
    """What runs lists of its tasks in one invocation, in a word or two."""
    is_black_box: bool = False
    """Its tasks meet only in those lists."""
    concurrency: int = 1
    overlaps_apart: bool = False
    """Tasks that overlap have a machine each."""
    shared: tuple[str, ...] = ()
    """The names of the shared state that lanes reset."""
    covered: tuple[str, ...] = ()
    """Globs of the outside listeners and files that the suite declares."""
    network_waived: tuple[str, ...] = ()
    """The tasks that waive `network`. The other hosts that they reach are no sign of a leak."""
    is_sealed: bool = True
    """We made it, and nothing outside is within its tasks' reach."""
    is_unwatched: bool = False
    """It is the host, and nothing shows what the harness keeps there."""
    is_apart: bool = False
    """Each attempt has a new machine and shares nothing, so none of its tasks is exposed to another."""
    reused_channels: tuple[str, ...] = ()
    """Where canaries got from one trial of a Harbor job to the next."""
    can_fork: bool = False
    """Within a list, a task can run in a fork of the harness's process."""
    test_files: tuple[str, ...] = ()
    """Under pytest. A list may hold one in the place of a task, and then only imports it."""

    @property
    def may_repeat_in_a_list(self) -> bool:
        """pytest runs no test twice."""
        return self.is_black_box and not self.test_files

    def files_of(self, tasks: Iterable[str]) -> tuple[str, ...]:
        """The test files that a list of these tasks imports."""
        return tuple(dict.fromkeys(task.partition("::")[0] for task in tasks)) if self.test_files else ()


@dataclass(frozen=True)
class OrderPlan:
    """What an order audit set out to do."""

    machine_of: dict[str, int]
    """By task, in the suite's order."""
    machines: tuple[Capabilities, ...] = (Capabilities(),)
    arms: tuple[tuple[str, str, int], ...] = ()
    """The task, arm and trial of each attempt that is scored."""
    agent: AgentKind = "oracle"
    sensitivity: float | None = None
    """Only where the user asked for one."""
    with_hunt: bool = True
    is_quick: bool = False
    allowance: int = 600
    """The executions that the table may plan for: the default budget, or the user's if that is larger."""
    has_given_budget: bool = False
    is_paid: bool = False
    """Whether each attempt costs money, as a real agent's does."""
    seed: int = 0
    left_out: tuple[str, ...] = ()
    """Tasks that are sources but no targets, since a certification has already refused them."""
    left_out_if_failing: tuple[str, ...] = ()
    """Tasks that join those as soon as one of their attempts alone has failed."""
    targets: tuple[str, ...] = ()
    """If the user named any: the only tasks into which leaks are looked for."""
    has_known_causes: bool = False

    @property
    def is_apart(self) -> bool:
        return all(self.machines[machine].is_apart for machine in self.machine_of.values())

    @property
    def aim(self) -> float:
        return self.sensitivity or DEFAULT_SENSITIVITY


@dataclass
class RecordedLane:
    id: int
    lane: Lane
    attempts: list[Attempt] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Failures of a machine, a probe or the reset."""
    has_ended: bool = False
    seconds: float = 0
    """How long it took, with the starts of its machines."""


class Flip(NamedTuple):
    """A change of result in one direction: to this reward, or beyond it."""

    effect: Effect
    reward: float
    state: str | None = None
    """A dirty start is any state but this, whatever the reward."""

    def shows_in(self, attempt: Attempt) -> bool:
        if self.effect == "dirty_start":
            return attempt.state not in (None, self.state)
        return attempt.reward <= self.reward if self.effect == "false_fail" else attempt.reward >= self.reward


@dataclass(frozen=True)
class Suspect:
    """A claim that these sources flip this target. Only lanes that are run for it afterwards can prove it."""

    target: str
    flip: Flip
    sources: tuple[str, ...]
    """In the order in which they run. A task may stand twice. With none, the reset is the suspect."""
    fresh: bool = False
    """Each task gets a new machine, and only the mounts are shared."""
    wait: Wait = "none"
    by_harness: bool = False
    """The sources and the target run in one invocation."""
    offsets: tuple[float, ...] = ()
    """If the sources overlap the target: how many seconds after it each starts."""
    busy_loops: int = 0
    """For such a suspect: how many stand in for the sources' use of the CPU, in a control."""
    requires: str | None = None
    """The key of a leftover that the sources leave only sometimes. Only trials that have it count."""
    is_least: bool = True
    """Whether it also claims that each source is needed."""

    @property
    def claim(self) -> tuple[str, Effect, frozenset[str], bool, bool]:
        """Suspects that share it make one finding."""
        return self.target, self.flip.effect, frozenset(self.sources), self.fresh, bool(self.offsets)


class Carrier(NamedTuple):
    """What takes a leak from its sources to its target."""

    leftovers: tuple[Leftover, ...]
    folder: str | None = None
    """Where it takes many files of one folder or repository: that folder."""
    pattern: str | None = None
    """A glob for its name, where that is random."""

    def covers(self, key: str) -> bool:
        """Whether a leftover with this key is the carrier under another name, or lies in its folder."""
        kind, _, name = key.partition(":")
        if kind != self.leftovers[0].kind:
            return False
        if self.pattern and (fnmatchcase(name, self.pattern) or fnmatchcase(name, f"{self.pattern}/*")):
            return True
        return self.folder is not None and f"{name}/".startswith(f"{self.folder.rstrip('/')}/")


@dataclass
class History:
    plan: OrderPlan | None = None
    """None unless the run holds an order audit."""
    lanes: list[RecordedLane] = field(default_factory=list)
    """In the order in which they began."""
    suspects: list[Suspect] = field(default_factory=list)
    """A lane names its suspect by its place in this list."""
    carriers: dict[int, list[Carrier]] = field(default_factory=dict)
    """By suspect."""
    drift: list[str] = field(default_factory=list)
    """What changed underneath the machines."""
    used_channels: list[str] = field(default_factory=list)
    """Where a machine that should have been new held an earlier one's canary."""
    budget_ended: bool = False
    """The budget refused a lane that the verdict may have needed."""
