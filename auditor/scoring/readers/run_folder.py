"""Our own runs, through their report.json."""

from collections import Counter
from pathlib import Path
from typing import Any

from auditor.errors import InputError
from auditor.scoring.causes import Failure
from auditor.scoring.drift import Inventory
from auditor.scoring.logs import Diagnosis
from auditor.scoring.readers.files import checked_reward, validated
from auditor.scoring.readers.json_stream import Slimmers, keeping
from auditor.scoring.results import Plan, ReportedTrial, Results, Selection, choose_arm
from auditor.scoring.setups import flatten
from reports.document import AttemptRow, Manifest, Report

FORMAT = "audit run"
LONG_ARRAYS: Slimmers = {
    "attempts": keeping(
        "task",
        "arm",
        "trial",
        "outcome",
        "reward",
        "cause",
        "evidence",
        "tokens",
        "cost",
        "ending",
        "ending_evidence",
    ),
    "timelines": None,
    "leftovers": None,
}


def recognises(document: dict[str, Any]) -> bool:
    return "schema" in document and "attempts" in document


def read_document(path: Path, document: dict[str, Any], selection: Selection) -> Results:
    if document["schema"] != 1:
        raise InputError(
            f"{path}: the report has schema {document['schema']!r}, and this version reads schema 1. "
            "Use the version of audit that wrote it."
        )
    attempts = document.pop("attempts") if isinstance(document["attempts"], list) else []
    report = validated(Report, document, str(path))
    if not report.scores:
        raise InputError(f"{path}: the run ended before any arm had a score. Run it again.")
    fresh_arms = [arm for arm in report.scores if arm.startswith("fresh-")]
    if selection.arm in (None, "fresh") and ("fresh" in report.scores or fresh_arms):
        arms = ["fresh"] if "fresh" in report.scores else fresh_arms
    else:
        arms = [choose_arm(path, report.scores, selection.arm)]
    results = Results(
        path,
        FORMAT,
        _trials(path, attempts, arms),
        plan=_plan(report, arms),
        arms=arms,
        warnings=_warnings(report, arms),
    )
    if report.manifest:
        results.setup = _setup(report.manifest)
        results.inventory = Inventory.model_validate(report.manifest)
        results.suite_checksum = report.manifest.suite_checksum
        results.checksums = {task.id: task.checksum for task in report.manifest.tasks}
    return results


def _trials(path: Path, attempts: list[Any], arms: list[str]) -> list[ReportedTrial]:
    trials: dict[tuple[str, str], ReportedTrial] = {}
    for number, item in enumerate(attempts, 1):
        place = f"{path}, attempt {number}"
        attempt = validated(AttemptRow, item, place)
        if attempt.arm not in arms:
            continue
        trial = ReportedTrial(
            attempt.task, f"{attempt.arm} {attempt.trial}", tokens=attempt.tokens, cost=attempt.cost
        )
        if attempt.outcome == "infra":
            trial.failure = Failure(attempt.cause or "unknown", attempt.evidence or "")
        else:
            trial.reward = checked_reward(attempt.reward, place)
            trial.diagnosis = Diagnosis(attempt.ending, attempt.ending_evidence) if attempt.ending else None
        earlier = trials.get((trial.task, trial.name))
        if earlier and earlier.reward is not None:
            raise InputError(
                f"{place}: it repeats a trial of {trial.task}. Use the report as audit wrote it."
            )
        trials[trial.task, trial.name] = earlier.retried_as(trial) if earlier else trial
    return list(trials.values())


def _plan(report: Report, arms: list[str]) -> Plan:
    planned = sum(report.scores[arm].trials for arm in arms)
    if report.tasks and all(report.scores[arm].tasks == len(report.tasks) for arm in arms):
        per_task, uneven = divmod(planned, len(report.tasks))
        if not uneven:
            return Plan(Counter(dict.fromkeys(report.tasks, per_task)), per_task)
    return Plan(total=planned)


def _warnings(report: Report, arms: list[str]) -> list[str]:
    warnings = []
    if not report.complete:
        warnings.append("The run was interrupted. Planned trials that did not report count as 0.")
    reused = any(arm.startswith("reused") for arm in arms)
    shared_mounts = any(arm.startswith("fresh-") for arm in arms)
    leaks = [
        finding.id
        for finding in report.findings
        if finding.status == "confirmed" and (reused or (shared_mounts and finding.survives_fresh))
    ]
    if leaks:
        warnings.append(f"The run is contaminated, and these findings reach this score: {', '.join(leaks)}.")
    return warnings


def _setup(manifest: Manifest) -> dict[str, str]:
    settings = manifest.model_dump(
        include={"version", "protocol", "agent", "model", "harness_commit", "trials", "jobs"}
    )
    machines = [
        machine.model_dump(exclude={"tasks": True, "limits": {"__all__": {"detail"}}})
        for machine in manifest.machines
    ]
    timeouts: dict[str, set[str]] = {}
    for task in manifest.tasks:
        for phase, seconds in task.timeouts.items():
            timeouts.setdefault(phase, set()).add("none" if seconds is None else f"{seconds:g}")
    limits = {phase: sorted(values) for phase, values in timeouts.items()}
    return flatten(settings | {"machines": machines, "timeouts": limits})
