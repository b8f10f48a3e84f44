"""Tell from a row that its judge failed. Its score is then a default, and says nothing of the agent."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from auditor.scoring.causes import Failure, recognise
from auditor.scoring.readers import cells
from auditor.scoring.results import ReportedTrial

# `verifier_failed` is not here, since it may only say that the tests failed.
_FAILED = re.compile(
    r"(is|has|llm)?((judge|judging|grader|grading|scorer|scoring)(api|call|parse)?"
    r"(failed|failure|error|errored|exception|crashed|timeout|timedout)"
    r"|(eval|evaluation|evaluator|verifier)(error|exception))(message|msg)?"
)
_STATUS = re.compile(r"(judge|judging|grader|grading|scorer|eval|evaluation|evaluator)status")
_BAD_STATUS = re.compile(r"error|timeout|crash")
_DONE = ("ok", "succeeded", "complete", "completed", "done", "graded", "scored")
_WORKED = re.compile(r"(judge|grader)(call|parse)?(ok|ran|succeeded|completed|parsed)")
_VERDICT = re.compile(r"(judge|grader)(verdict|result|label|grade|response|output)")
_NO_VERDICT = re.compile(r"\W*(\w*[ _])?(error|timeout)\W*(:|$)")
_REMARK = re.compile(r"(judge|grader)?(reasoning|reason|explanation|rationale|feedback|comment)")
_SAYS_FAILED = re.compile(
    r"(the |llm[ _-])?(judge|grader)[ _](api |call |request )?(error\b|timed out|crashed|failed\s*(:|$))"
)


def is_about_the_judge(column: str) -> bool:
    return any(_is_named(pattern, column) for pattern in (_FAILED, _STATUS, _WORKED, _VERDICT, _REMARK))


def failure_of_judge(row: Mapping[str, Any], columns: Sequence[str], status: Sequence[str]) -> Failure | None:
    sign = next((name for name in columns if _shows_failure(name, row[name])), None) or next(
        (name for name in status if _FAILED.fullmatch(cells.canonical(str(row[name])[:40]))), None
    )
    if not sign:
        return None
    known = recognise("", " ".join(str(row[name]) for name in columns))
    return Failure(known.cause if known else "no_reward", f"{sign} shows that the judge failed")


def statuses(row: Mapping[str, Any], columns: Sequence[str]) -> list[tuple[str, str]]:
    return [(name, cells.word(row[name])) for name in columns if _is_named(_STATUS, name)]


def mark_failed(trials: Mapping[tuple[str, str], Sequence[ReportedTrial]]) -> None:
    """A status `failed` may be the verdict. Beside one such as `ok`, it says that the judge failed.

    `trials` are by the name and the value of their judge's status.
    """
    # `success` is a verdict too, unless a wrong answer has it.
    for name in {
        name
        for (name, status), own in trials.items()
        if status in _DONE or (status == "success" and any(trial.reward == 0 for trial in own))
    }:
        for trial in (*trials.get((name, "failed"), ()), *trials.get((name, "failure"), ())):
            trial.failure = trial.failure or Failure("no_reward", f"{name} shows that the judge failed")
            trial.reward = trial.diagnosis = None


def _shows_failure(column: str, value: Any) -> bool:
    if _is_named(_FAILED, column):
        # `judge_timeout: 60` is a setting.
        return cells.is_set(value) and not ("timeout" in column.lower() and cells.number(str(value)) > 1)
    if _is_named(_STATUS, column):
        return bool(_BAD_STATUS.search(cells.word(value)))
    if _is_named(_WORKED, column):
        return cells.is_a_failure(value)
    if _is_named(_VERDICT, column) and _NO_VERDICT.match(cells.word(value)):
        return True
    return bool(_SAYS_FAILED.match(cells.word(value)))


def _is_named(pattern: re.Pattern[str], column: str) -> bool:
    return any(pattern.fullmatch(cells.canonical(name)) for name in (column, column.rpartition(".")[2]))
