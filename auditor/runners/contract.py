"""What every runner offers: it takes a lane, gives its attempts, and declares what it can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from auditor.machines.contract import Machine
from auditor.model.lanes import Attempt, Lane, LaneResult
from auditor.runners.ready import ReadySnapshot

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
