"""One task's attempts under changed conditions, as a search asks for them."""

from collections.abc import Iterable, Sequence

from auditor.certify import reference
from auditor.certify.certification import Certification, Parameters
from auditor.model.conditions import Conditions
from auditor.model.lanes import Attempt, Lane, Run
from auditor.model.suite import Task
from reports.document import CONDITIONS_ARM


class Needed(Exception):
    """The search cannot go on until these lanes have run."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self.lanes = lanes


class Lost(Exception):
    """An attempt that the search needs is void, as when the budget ended."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt


def lane_for(parameters: Parameters, task: Task, conditions: Conditions, trial: int = 0) -> Lane:
    run = Run(task.id, CONDITIONS_ARM, trial, reference.solver(parameters), conditions=conditions)
    return Lane(task.machine, (run,))


class ConditionTrials:
    """Reads the history, and raises Needed or Lost where it lacks an attempt."""

    def __init__(self, certification: Certification, task: Task) -> None:
        self._certification, self._task = certification, task
        self.seen: list[Attempt] = []

    def get(self, asked: Iterable[tuple[Conditions, int]]) -> list[Attempt]:
        """An attempt for each pair of conditions and trial's number."""
        certification = self._certification
        lanes = [lane_for(certification.parameters, self._task, *pair) for pair in asked]
        if pending := certification.pending(lanes):
            raise Needed(pending)
        attempts = [certification.attempts(lane)[0] for lane in lanes]
        if lost := [attempt for attempt in attempts if attempt.void]:
            raise Lost(lost[0])
        self.seen += attempts
        return attempts

    def each(self, conditions: Iterable[Conditions]) -> list[Attempt]:
        return self.get((one, 0) for one in conditions)

    def one(self, conditions: Conditions, trial: int = 0) -> Attempt:
        return self.get([(conditions, trial)])[0]


def passed(attempt: Attempt) -> bool:
    return attempt.outcome == "pass"
