"""SWE-bench's results: the report of a whole run, the report of each instance, and the leaderboard."""

from pathlib import Path
from typing import Any

from pydantic import Field

from auditor.errors import InputError
from auditor.scoring import logs
from auditor.scoring.causes import Failure
from auditor.scoring.readers.files import Count, Foreign, load_json, validated
from auditor.scoring.results import Plan, ReportedTrial, Results, Selection, mean
from reports.document import Cause
from reports.scores import HarnessFigure
from reports.wording import listed

_FORMAT = "SWE-bench instance reports"
_CAUSES: dict[str, Cause] = {
    "out_of_memory": "oom",
    "tests_timed_out": "test_timeout",
    "container_unavailable": "machine_died",
    "browser_launch_failed": "setup_failed",
    "display_unavailable": "setup_failed",
    "network_unreachable": "setup_failed",
}


class _Report(Foreign):
    total_instances: Count
    submitted_instances: Count | None = None
    completed_instances: Count | None = None
    resolved_instances: Count | None = None
    resolved_ids: list[str]
    unresolved_ids: list[str]
    error_ids: list[str] = Field(default_factory=list)
    empty_patch_ids: list[str] = Field(default_factory=list)
    incomplete_ids: list[str] = Field(default_factory=list)
    failed_ids: list[str] = Field(default_factory=list)
    pending_ids: list[str] = Field(default_factory=list)
    infra_failure_ids: set[str] = Field(default_factory=set)
    failure_reasons: dict[str, str] = Field(default_factory=dict)


def _is_run_report(document: dict[str, Any]) -> bool:
    return "total_instances" in document or "resolved_ids" in document


def _are_instance_reports(document: dict[str, Any]) -> bool:
    return bool(document) and all(
        isinstance(report, dict) and "resolved" in report for report in document.values()
    )


def recognises(document: dict[str, Any]) -> bool:
    return _is_run_report(document) or _is_leaderboard(document) or _are_instance_reports(document)


def read_document(path: Path, document: dict[str, Any], selection: Selection) -> Results:
    if _is_run_report(document):
        return _run_report(path, document)
    if _is_leaderboard(document):
        return _leaderboard(path, validated(_Leaderboard, document, str(path)), selection)
    return Results(path, _FORMAT, _instance_trials(path, document))


def _run_report(path: Path, document: dict[str, Any]) -> Results:
    """Read the report of a whole run, from SWE-bench's harness or from sb-cli."""
    report = validated(_Report, document, str(path))
    trials = _trials(path, report)
    resolved = len(set(report.resolved_ids))
    # With --instance_ids, its count of submitted ones includes predictions that were never run.
    submitted = report.submitted_instances and min(
        report.submitted_instances, report.total_instances - len(report.incomplete_ids)
    )
    denominators = {"submitted": submitted, "completed": report.completed_instances}
    results = Results(
        path,
        "SWE-bench report",
        trials,
        plan=Plan(trials_per_task=1, total=report.total_instances),
        harness=HarnessFigure(
            rate=None,
            rule="SWE-bench gives counts and no rate, so the rate depends on the denominator chosen.",
            trials=sum(trial.harness_reward is not None for trial in trials),
            recomputed=mean(trial.harness_reward for trial in trials),
            other_rates={name: resolved / count for name, count in denominators.items() if count},
        ),
    )
    if report.error_ids:
        results.warnings.append(
            f"SWE-bench's errors ({len(report.error_ids):,}) mix patches that did not apply with "
            "timeouts and real infra failures, so the rate that drops them flatters all the more."
        )
    return results


def _trials(path: Path, report: _Report) -> list[ReportedTrial]:
    failed = [*report.unresolved_ids, *report.empty_patch_ids]
    if both := sorted(set(report.resolved_ids) & {*failed, *report.error_ids, *report.incomplete_ids}):
        raise _contradiction(path, f"{listed(both, 5)} is listed as resolved and as not resolved")
    if report.resolved_instances not in (None, len(set(report.resolved_ids))):
        raise _contradiction(path, "resolved_instances is not the number of resolved_ids")
    rewards = dict.fromkeys(report.resolved_ids, 1.0) | dict.fromkeys(failed, 0.0)
    failures = dict.fromkeys(report.incomplete_ids, Failure("missing", "no prediction"))
    failures |= {
        task: Failure("missing", "in pending_ids") for task in report.pending_ids if task not in rewards
    }
    failures |= {
        task: Failure("unknown", "in failed_ids") for task in report.failed_ids if task not in rewards
    }
    failures |= dict.fromkeys(report.error_ids, Failure("unknown", "in error_ids"))
    failures |= dict.fromkeys(sorted(report.infra_failure_ids), Failure("unknown", "in infra_failure_ids"))
    for task, reason in report.failure_reasons.items():
        if reason in _CAUSES and (task in failures or rewards.get(task) == 0):
            failures[task] = Failure(_CAUSES[reason], reason)
    tasks = sorted({*rewards, *failures})
    if len(tasks) > report.total_instances:
        raise _contradiction(
            path, f"it lists {len(tasks)} ids, but total_instances is {report.total_instances}"
        )
    graded, empty = {*report.resolved_ids, *report.unresolved_ids}, set(report.empty_patch_ids)
    return [
        ReportedTrial(
            task,
            reward=None if task in failures else rewards[task],
            failure=failures.get(task),
            harness_reward=rewards[task] if task in graded else None,
            is_unstarted=task in empty,
        )
        for task in tasks
    ]


def _contradiction(path: Path, problem: str) -> InputError:
    return InputError(f"{path}: {problem}. Use the report as SWE-bench wrote it.")


class _InstanceReport(Foreign):
    resolved: bool
    patch_exists: bool = True
    infra_failure: bool = False
    infra_failure_reason: str = ""


class _Leaderboard(Foreign):
    resolved: list[str]
    generated: list[str] | None = None
    no_generation: list[str] = Field(default_factory=list)
    no_logs: list[str] = Field(default_factory=list)
    test_timeout: list[str] = Field(default_factory=list)
    install_fail: list[str] = Field(default_factory=list)
    reset_failed: list[str] = Field(default_factory=list)


def _is_leaderboard(document: dict[str, Any]) -> bool:
    return isinstance(document.get("resolved"), list) and not {"no_generation", "no_logs"}.isdisjoint(
        document
    )


def _instance_trials(path: Path, document: Any) -> list[ReportedTrial]:
    if not (isinstance(document, dict) and _are_instance_reports(document)):
        raise InputError(f"{path}: it is no report of an instance. Use the file as SWE-bench wrote it.")
    trials = []
    for task, data in document.items():
        report, log = validated(_InstanceReport, data, f"{path}, {task}"), path.with_name("test_output.txt")
        trial = ReportedTrial(task, reward=float(report.resolved))
        if not report.resolved and (report.infra_failure or report.infra_failure_reason in _CAUSES):
            reason = (
                report.infra_failure_reason
                if report.infra_failure_reason in _CAUSES
                else "infra_failure is true"
            )
            trial.reward, trial.failure = None, Failure(_CAUSES.get(reason, "unknown"), reason)
        elif not report.resolved and len(document) == 1 and log.exists():
            trial.diagnosis = logs.of_verifier(
                logs.end_of(log), str(log), has_run_tests=bool(data.get("tests_status"))
            )
        trials.append(trial)
    return trials


def is_folder_of_instances(folder: Path) -> bool:
    return any(folder.glob("*/run_instance.log"))


def read_folder(folder: Path, selection: Selection) -> Results:
    trials = []
    for own in sorted(entry for entry in folder.iterdir() if entry.is_dir()):
        if (report := own / "report.json").is_file():
            trials += _instance_trials(report, load_json(report))
        elif (log := own / "run_instance.log").is_file():
            trials.append(_without_report(own.name, log))
    results = Results(folder, _FORMAT, trials)
    if not selection.planned:
        results.warnings.append("An instance with no patch leaves no folder. --planned counts those too.")
    return results


def _without_report(task: str, log: Path) -> ReportedTrial:
    text = logs.end_of(log)
    if "Patch Apply Failed" in text:
        diagnosis = logs.Diagnosis("wrong_answer", "the patch did not apply", logs.last_lines(text), str(log))
        return ReportedTrial(task, reward=0.0, diagnosis=diagnosis)
    failure = (
        Failure("test_timeout", "the log says so")
        if "Test timed out" in text
        else Failure("unknown", "no report.json")
    )
    return ReportedTrial(
        task, failure=failure, diagnosis=logs.Diagnosis(*failure, logs.last_lines(text), str(log))
    )


def _leaderboard(path: Path, lists: _Leaderboard, selection: Selection) -> Results:
    """Read a leaderboard entry. The newer form leaves out the instances that were graded and not resolved."""
    if lists.generated is None and not selection.planned:
        raise InputError(
            f"{path}: it does not say how many instances there were. Give that, as in --planned 500."
        )
    failures = dict.fromkeys(lists.no_logs, Failure("unknown", "in no_logs"))
    failures |= dict.fromkeys(lists.no_generation, Failure("missing", "no prediction"))
    failures |= dict.fromkeys(
        [*lists.install_fail, *lists.reset_failed], Failure("setup_failed", "in install_fail or reset_failed")
    )
    failures |= dict.fromkeys(lists.test_timeout, Failure("test_timeout", "in test_timeout"))
    resolved = set(lists.resolved)
    tasks = sorted({*resolved, *failures, *(lists.generated or ())})
    trials = [
        ReportedTrial(task, failure=failures[task])
        if task in failures and task not in resolved
        else ReportedTrial(task, reward=float(task in resolved))
        for task in tasks
    ]
    return Results(path, "SWE-bench results", trials, are_unlisted_wrong=lists.generated is None)
