"""What every runner offers: it takes a lane, gives its attempts, and declares what it can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, get_args

from auditor.machines.contract import Machine
from auditor.model.lanes import Attempt, Lane, LaneResult
from auditor.model.suite import MachineSpec
from auditor.runners.ready import ReadySnapshot
from reports.document import ConditionName

Afterwards = Callable[[Machine], None]
"""Gets a lane's machine as the last step has left it."""


class LaneListener(Protocol):
    """Hears of a lane's attempts as they happen."""

    def charge(self) -> None:
        """Before each execution. Raises to stop the lane."""

    def attempted(self, attempt: Attempt) -> None: ...
    def probed(self, attempt: Attempt) -> None: ...

    def failed(self, problem: str) -> None:
        """A machine, a probe or the reset failed."""


class RunnerCapabilities(NamedTuple):
    """The defaults describe our own steps, which can do everything but run a list in one invocation."""

    name: Literal["audit", "harness", "harbor"] = "audit"
    """What reports call it."""
    can_probe: bool = True
    """We take each task's steps ourselves, so we can see what one task leaves for the next."""
    can_trace: bool = True
    """What a task looks at can be traced, if its machine allows that."""
    can_inspect: bool = True
    """A script of ours can run where the agent would act, as canaries need."""
    can_change_agent: bool = True
    """The agent is ours to choose. Otherwise it is part of the user's harness."""
    can_measure_usage: bool = True
    """An attempt's memory and CPU time are read from its machine."""
    runs_lists: bool = False
    """It can run a list of tasks in one invocation, where they may meet in its memory."""
    makes_machines: bool = False
    """It makes each task's machine itself, so we see neither the image nor what a task leaves there."""
    may_call_models: bool = False
    """Its tasks are likely to call a model, whichever agent was asked for."""
    can_idle: bool = True
    """It can run a task with an agent that does nothing."""
    can_mix_agents: bool = False
    """One process of it can run a reference and then do nothing, so the two meet in its memory."""
    may_reuse_machines: bool = False
    """The user's own code provides the machines that it makes, and may hand used ones out from a pool."""
    may_keep_state: bool = False
    """The user's own code runs inside it from one trial to the next, where no canary can be planted."""
    can_change: tuple[ConditionName, ...] = get_args(ConditionName)
    """The conditions that it tries to change. Each attempt says which of them its machine did not allow."""


class RunnerSettings(NamedTuple):
    folder: Path
    """Where a runner may keep files of its own."""
    jobs: int
    """How many lanes run at once."""


class Runner(ABC):
    """Who runs tasks. One serves all the snapshots of its kind in a run, from many threads."""

    def __init__(self, settings: RunnerSettings) -> None:
        self.settings = settings
        self.is_apart = False
        """Canaries have shown that no trial meets another, so any may share an invocation."""

    @staticmethod
    @abstractmethod
    def capabilities(spec: MachineSpec) -> RunnerCapabilities:
        """What it can do with the tasks of such a machine."""

    @abstractmethod
    def run(
        self, ready: ReadySnapshot, lane: Lane, listener: LaneListener, afterwards: Afterwards | None = None
    ) -> LaneResult:
        """A machine or a probe that fails is one of the result's problems.

        Raises Disturbed if tracing spoilt the lane, and AuditError if no lane can run.
        """

    def expect(self, lanes: Sequence[tuple[ReadySnapshot, Lane]]) -> None:  # noqa: B027 - few start slowly
        """These are about to be asked for, so work on them may begin together."""

    def close(self) -> None:  # noqa: B027 - most start nothing but machines, which their snapshot ends
        """Ends all that it has started. Safe to call twice, and from another thread."""
