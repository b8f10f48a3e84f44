"""Invoke a harness in which our own code runs: pytest, or a Python class. See auditor/suites/in_process."""

import json
from collections.abc import Sequence
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from auditor.machines.contract import Machine
from auditor.model.lanes import Attempt, Lane, Run
from auditor.runners.invocation import Invocation, Invoker, take
from auditor.scoring.causes import failure_from_message
from auditor.scoring.results import ReportedTrial
from reports.document import Usage

_MOST_PATHS = 500
"""Each is looked at after every fork."""


class _StepResult(BaseModel):
    number: int
    seconds: float
    reward: float | None = None
    error: str = ""
    output: str = ""
    state: str | None = None
    changes: list[str] = []
    differs_again: bool = False
    is_skipped: bool = False


class InProcessInvoker(Invoker):
    def split(self, runs: Sequence[Run]) -> list[Sequence[Run]]:
        return [runs]

    def _inputs(self, lane: Lane, runs: Sequence[Run]) -> dict[str, str]:
        steps = [
            {"number": number, "task": run.task, "is_idle": run.stand_in == "nop", "is_forked": run.is_forked}
            for number, run in enumerate(runs)
        ]
        plan = {
            "steps": steps,
            "paths": lane.forking.paths,
            "fork_seconds": lane.forking.seconds,
            "names_variables": lane.by_harness and lane.has_removal,
            "watches": lane.purpose == "arm",
            "is_sweep": lane.purpose == "hunt" and lane.has_forks,
            # A state may be a whole database, and `audit explain` needs only those of a proof.
            "keeps_states": lane.purpose == "confirm",
        }
        return {"AUDIT_STEPS": json.dumps(plan)}

    def _is_traced(self, lane: Lane) -> bool:
        """A list's trace shows only what it reached beyond its machine, where mostly nothing is in reach."""
        spec = self._snapshot.spec
        return super()._is_traced(lane) and (spec.network != "none" or not spec.can_fork or lane.is_serial)

    def _changed_paths(self, machine: Machine, lane: Lane) -> list[str]:
        if not (self._snapshot.spec.can_fork and lane.purpose == "arm") or lane.has_forks:
            return []
        return sorted(machine.capture().files, key=lambda path: (path.count("/"), path))[:_MOST_PATHS]

    def _take_results(self, attempts: list[Attempt], invocation: Invocation) -> str:
        for line in invocation.files.get("steps", b"").splitlines():
            with suppress(ValueError, ValidationError, IndexError):  # the process may have died in mid-line
                result = _StepResult.model_validate(json.loads(line))
                _fill(attempts[result.number], result)
        states = {name: data for name, data in invocation.files.items() if name.startswith("state-")}
        if states:
            self._contents.put({name.removeprefix("state-"): data for name, data in states.items()})
        return ""


def _fill(attempt: Attempt, result: _StepResult) -> None:
    failure = failure_from_message(result.error, False) if result.reward is None else None
    take(attempt, ReportedTrial(attempt.task, reward=result.reward, failure=failure))
    if failure:
        attempt.evidence = result.error
    attempt.usage = Usage(wall_seconds=round(result.seconds, 4))
    attempt.output = result.output and f"--- harness ---\n{result.output.rstrip()}\n"
    attempt.state, attempt.memory_changes = result.state, result.changes
    attempt.differs_again, attempt.is_skipped = result.differs_again, result.is_skipped
