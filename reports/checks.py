"""A certification's checks, for a reader who does not know them by name."""

from collections import Counter
from typing import NamedTuple

from reports.document import Check, CheckName, Report

QUESTIONS: dict[CheckName, str] = {
    "isolation": "Are tasks kept apart?",
    "order": "Is any order safe?",
    "reference": "Do the solutions pass?",
    "conditions": "On any day and host?",
    "empty": "Does doing nothing fail?",
    "exposure": "Are the answers hidden?",
    "grader": "Do wrong answers fail?",
    "infra": "Do the machines hold up?",
    "pinning": "Is the setup fixed?",
}
"""A check passes if the answer is yes."""


class FirstFix(NamedTuple):
    check: Check
    remedy: str
    tasks: list[str]
    """Those that need this remedy. Empty where the fault is the machine's."""


def first_fix(report: Report) -> FirstFix | None:
    """The remedy that the most tasks need, of a failed check if there is one.

    A task's problems leave out what only follows from another check, so this never names a mere symptom.
    """
    for status in ("fail", "unknown"):
        checks = {check.name: check for check in report.checks if check.status == status}
        needs = dict.fromkeys(
            (problem.check, problem.remedy, verdict.task)
            for verdict in report.task_verdicts
            for problem in verdict.problems
            if problem.status == status and problem.check in checks and problem.remedy
        )
        for (name, remedy), _ in Counter(need[:2] for need in needs).most_common(1):
            tasks = [task for task in checks[name].tasks if (name, remedy, task) in needs]
            return FirstFix(checks[name], remedy, tasks)
        for check in checks.values():
            if check.remedies:
                return FirstFix(check, check.remedies[0], check.tasks)
    return None
