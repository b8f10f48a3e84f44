"""The folder of an Inspect eval set: one log for each task and model, and more where a task was retried."""

from collections import defaultdict
from pathlib import Path

from pydantic import Field

from auditor.errors import InputError
from auditor.scoring.readers import inspect_log
from auditor.scoring.readers.files import Foreign, load
from auditor.scoring.results import Results, Selection, add_missing_trials, choose_arm
from reports.wording import listed

_OWN_FILES = ("eval-set.json", "logs.json", ".eval-set-id")


class _Task(Foreign):
    name: str = ""
    model: str = ""


class _Manifest(Foreign):
    tasks: list[_Task] = Field(default_factory=list)


def is_set(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _OWN_FILES)


def read(folder: Path, selection: Selection) -> Results:
    paths = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix in (".eval", ".json") and path.name not in _OWN_FILES
    ]
    headers = {path: inspect_log.header_of(path) for path in paths}
    if not headers:
        raise InputError(f"{folder}: the eval set has no log yet. Let it run first.")
    arm = choose_arm(folder, {header.eval.model for header in headers.values()}, selection.arm)
    tries = defaultdict(list)
    for path in sorted(headers, key=lambda path: headers[path].eval.created):
        header = headers[path]
        if header.eval.model == arm:
            tries[header.eval.task_id or str(path)].append(path)
    whole = Results(folder, "Inspect eval set", [], arms=[arm], scorer=selection.scorer)
    names = [headers[task_logs[-1]].eval.task for task_logs in tries.values()]
    for name, (key, own) in zip(names, tries.items(), strict=True):
        prefix = name if names.count(name) == 1 else f"{name} ({key})"
        parts = [inspect_log.read_file(path, selection) for path in own]
        first_failures = {
            (trial.task, trial.name): trial.failure
            for part in parts[:-1]
            for trial in part.trials
            if trial.failure and trial.failure.evidence != "CancelledError"
        }
        add_missing_trials(parts[-1])
        for trial in parts[-1].trials:
            if failure := first_failures.get((trial.task, trial.name)):
                trial.failure, trial.retries = failure, trial.retries + 1
            trial.task = f"{prefix}/{trial.task}"
        whole.trials += parts[-1].trials
        whole.warnings += [f"{prefix}: {warning}" for warning in parts[-1].warnings]
    if never := sorted(set(_planned_tasks(folder, arm)) - set(names)):
        whole.warnings.append(
            f"These tasks have no log, so their samples cannot be counted: {listed(never, 5)}."
        )
    whole.warnings.append(
        "An eval set deletes the logs of failed tries, unless it ran with --no-retry-cleanup."
    )
    return whole


def _planned_tasks(folder: Path, model: str) -> list[str]:
    return [task.name for task in load(_Manifest, folder / "eval-set.json").tasks if task.model == model]
