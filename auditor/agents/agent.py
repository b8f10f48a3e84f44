"""Who attempts the tasks of a run."""

import json
import math
from typing import Any, Literal, NamedTuple

from auditor.model.lanes import Attempt
from auditor.model.suite import Recording, Task

HARBOR, REPLAY = "harbor:", "replay:"
"""The prefixes of an agent's name: one for an agent that Harbor runs, and one for a recording."""


class Agent(NamedTuple):
    command: str = "oracle"
    """`oracle`, `nop`, a name that begins as above, or a shell command."""
    timeouts: Literal["grade", "fail"] = "grade"

    @property
    def is_command(self) -> bool:
        return self.command not in ("oracle", "nop") and not self.command.startswith((HARBOR, REPLAY))

    @property
    def is_replayed(self) -> bool:
        return self.command.startswith(REPLAY)


def recording_for(task: Task, trial: int) -> Recording | None:
    return task.recordings[trial % len(task.recordings)] if task.recordings else None


def take_result(attempt: Attempt, data: bytes) -> bool:
    """Store in the attempt what a command wrote to $AUDIT_AGENT_RESULT. Return whether that is an error."""
    try:
        result = dict(json.loads(data))
        tokens, cost = _amount(result.get("tokens")), _amount(result.get("cost"))
    except (ValueError, TypeError):
        attempt.notes.append("$AUDIT_AGENT_RESULT is not a JSON object with numbers for tokens and cost.")
        return False
    attempt.tokens, attempt.cost = None if tokens is None else int(tokens), cost
    if result.get("error"):
        # The message is task output, so it goes where output goes and not into the evidence.
        attempt.output += f"--- agent's error ---\n{str(result['error'])[:2000]}\n"
    return bool(result.get("error"))


WROTE_AN_ERROR = "The agent wrote an error to $AUDIT_AGENT_RESULT."


def _amount(value: Any) -> float | None:
    if value is not None and not 0 <= float(value) < math.inf:
        raise ValueError(value)
    return None if value is None else float(value)
