"""The history of a run: all that happened in it, as plain data. Entries are added and never changed.

The verdict is a function of the history alone. See auditor/analysis/check.py.
"""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from auditor.running.lanes import Attempt, Lane, Wait
from probes.leftovers import Leftover
from reports.document import Effect

DEFAULT_SENSITIVITY = 0.5


class MachineTraits(NamedTuple):
    """What the analysis needs to know of one machine of the suite."""

    has_reset: bool = False
    mounts: tuple[str, ...] = ()
    room: int | None = None
    """Its smallest limit on disk or memory, in bytes."""


@dataclass(frozen=True)
class OrderPlan:
    """What an order audit set out to do."""

    machine_of: dict[str, int]
    """By task, in the suite's order."""
    machines: tuple[MachineTraits, ...] = (MachineTraits(),)
    arms: tuple[tuple[str, str, int], ...] = ()
    """The task, arm and trial of each attempt that is scored."""
    agent: Literal["oracle", "nop", "sampled"] = "oracle"
    sensitivity: float | None = None
    """Only where the user asked for one."""
    with_hunt: bool = True
    is_quick: bool = False

    @property
    def aim(self) -> float:
        return self.sensitivity or DEFAULT_SENSITIVITY


@dataclass
class RecordedLane:
    id: int
    lane: Lane
    attempts: list[Attempt] = field(default_factory=list)
    """Those that a Hold ran too."""
    faults: list[str] = field(default_factory=list)
    """Failures of a machine, a probe or the reset."""
    has_ended: bool = False


class Flip(NamedTuple):
    """A change of result in one direction: to this reward, or beyond it."""

    effect: Effect
    reward: float

    def shows_in(self, reward: float) -> bool:
        return reward <= self.reward if self.effect == "false_fail" else reward >= self.reward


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
    restored_from: int | None = None
    """For a sampled agent: the attempt of the source whose whole machine is restored in its place."""

    @property
    def cause(self) -> tuple[str, Effect, frozenset[str], bool]:
        """Suspects that share it make one finding."""
        return self.target, self.flip.effect, frozenset(self.sources), self.fresh


class Carrier(NamedTuple):
    """What takes a leak from its sources to its target."""

    leftovers: tuple[Leftover, ...]
    folder: str | None = None
    """Where it takes many files of one folder or repository: that folder."""
    pattern: str | None = None
    """A glob for its name, where that is random."""

    def matches(self, name: str) -> bool:
        return self.pattern is not None and fnmatchcase(name, self.pattern)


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
    budget_ended: bool = False
    """The user's budget refused a lane that the verdict may have needed."""
