"""The results.json of Terminal-Bench 1."""

from collections import Counter
from pathlib import Path
from typing import Any

from auditor.scoring.causes import Failure
from auditor.scoring.logs import Diagnosis
from auditor.scoring.readers.cells import moment
from auditor.scoring.readers.files import Amount, Count, Foreign, load, validated
from auditor.scoring.results import Plan, ReportedTrial, Results, Selection, mean, total
from reports.document import Cause, Ending
from reports.scores import HarnessFigure

_CAUSES: dict[str, Cause] = {
    "test_timeout": "test_timeout",
    "parse_error": "no_reward",
    "agent_installation_failed": "setup_failed",
}
_ENDINGS: dict[str, Ending] = {
    "agent_timeout": "agent_timeout",
    "unknown_agent_error": "agent_crashed",
    "fatal_llm_parse_error": "agent_crashed",
    "context_length_exceeded": "agent_limit",
    "output_length_exceeded": "agent_limit",
}


class _Trial(Foreign):
    task_id: str
    trial_name: str = ""
    is_resolved: bool | None
    failure_mode: str | None = None
    total_input_tokens: Amount | None = None
    total_output_tokens: Amount | None = None
    trial_started_at: str | None = None


class _RunResults(Foreign):
    results: list[_Trial]
    accuracy: float | None = None


class _Metadata(Foreign):
    task_ids: list[str] | None = None
    n_attempts: Count = 1


def recognises(document: dict[str, Any]) -> bool:
    return isinstance(document.get("results"), list) and "n_resolved" in document


def read_document(path: Path, document: dict[str, Any], selection: Selection) -> Results:
    found = validated(_RunResults, document, str(path))
    metadata = load(_Metadata, path.with_name("run_metadata.json"))
    trials = list(map(_trial, found.results))
    rule = "Terminal-Bench counts a trial without a result as 0, and drops missing ones."
    return Results(
        path,
        "Terminal-Bench 1 results",
        trials,
        plan=Plan(Counter(metadata.task_ids or ()), metadata.n_attempts),
        harness=HarnessFigure(
            rate=found.accuracy,
            rule=rule,
            trials=len(trials),
            recomputed=mean(trial.harness_reward for trial in trials),
        ),
    )


def _trial(row: _Trial) -> ReportedTrial:
    mode, evidence = row.failure_mode or "", f"failure_mode is {row.failure_mode}"
    trial = ReportedTrial(
        row.task_id,
        row.trial_name,
        harness_reward=float(bool(row.is_resolved)),
        tokens=total((row.total_input_tokens, row.total_output_tokens)),
        began=moment(row.trial_started_at),
    )
    if row.is_resolved is None or (mode in _CAUSES and not row.is_resolved):
        is_named = mode in _CAUSES or mode in _ENDINGS
        trial.failure = Failure(
            _CAUSES.get(mode, "no_reward"), evidence if is_named else "is_resolved is null"
        )
    else:
        trial.reward = trial.harness_reward
        trial.diagnosis = Diagnosis(_ENDINGS[mode], evidence) if mode in _ENDINGS else None
    return trial
