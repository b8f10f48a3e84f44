"""What a recorded agent did and saw, and how a replay of it went otherwise: plain data."""

from typing import Literal, NamedTuple


class RecordedCall(NamedTuple):
    kind: Literal["command", "edit", "read", "unplayable"]
    tool: str
    text: str = ""
    """The command, all that an edit writes, or the arguments of a call that cannot be played."""
    path: str = ""
    """The folder in which a command starts, or the file that is edited or read."""
    is_timed: bool = False
    """It is left running or is interrupted, so the clock decides how far it gets."""


class RecordedStep(NamedTuple):
    """Calls, and the one answer that the agent got to them."""

    number: int
    """As in the trajectory. Several calls of one reply, each with its own answer, have the same."""
    calls: tuple[RecordedCall, ...]
    output: str | None = None
    """Without what the tool wrapped it in. None if it was not recorded."""
    status: int | None = None
    """The exit status, where the tool tells it."""
    is_whole: bool = False
    """The calls had ended, and nothing that they printed is left out."""
    is_terminal: bool = False
    part: str = ""
    """Its name, in a task that Harbor runs in several steps."""


class JobMount(NamedTuple):
    target: str
    is_writable: bool
    is_folder: bool = True

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self.target}/")


class Difference(NamedTuple):
    step: int
    part: str = ""
    then: str = ""
    """The first lines that the agent saw and the replay did not."""
    now: str = ""
    """The first lines that only the replay saw."""
    path: str = ""
    """A file that the step wanted, and that the new machine lacks."""


class OutputComparison(NamedTuple):
    first: Difference | None = None
    lacking: Difference | None = None
    """A step in which the agent got something that the replay did not."""
    is_inherited: bool = False
    """Nothing explains `lacking`, but that it was on the machine before the agent."""
    failed: Difference | None = None
    """The first call that worked then, and not now."""
    is_left_busy: bool = False
    """The terminal was not back at its prompt when the test began, so keys may have been waiting."""
    compared_steps: int = 0
    stopped_at: int | None = None
    """The first step that the replay did not reach."""
