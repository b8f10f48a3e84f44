"""Tables with one row per trial, whether they come as CSV, JSON Lines or JSON."""

import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from auditor.errors import InputError
from auditor.scoring.readers import cells
from auditor.scoring.readers.columns import Columns, columns_of, flattened, slim_row, trial_of
from auditor.scoring.readers.json_stream import JsonStream, Slimmers
from auditor.scoring.results import Plan, ReportedTrial, Results, Selection, choose_arm
from auditor.scoring.setups import flatten
from reports.wording import listed

_SUMMARY_LABELS = {"total", "totals", "grand total", "sum", "mean", "average"}
_PLANNED_TRIALS = ("trials", "trialspertask", "epochs")
_NOT_SETTINGS = {"tasks", "run", "runid", "date", "time", "timestamp", "startedat", "finishedat", "createdat"}


def long_arrays(selection: Selection) -> Slimmers:
    chosen = {selection.scorer or "", *(name for _, name in selection.columns)}
    return {"results": (lambda row: row) if selection.with_state else partial(slim_row, chosen)}


def recognises(document: dict[str, Any]) -> bool:
    return isinstance(document.get("results"), list)


def json_lines(first_line: int, first: dict[str, Any], stream: JsonStream) -> Iterator[tuple[str, Any]]:
    yield f"line {first_line}", first
    while stream.peek():
        yield f"line {stream.line()}", stream.value()


def read_document(path: Path, document: dict[str, Any], selection: Selection) -> Results:
    """Read `{manifest, results}`."""
    numbered = ((f"row {number} of results", row) for number, row in enumerate(document["results"], 1))
    results = read(path, "JSON results", numbered, selection)
    manifest = (
        next((value for key, value in document.items() if cells.canonical(key) == "manifest"), None) or {}
    )
    if not isinstance(manifest, dict):
        raise InputError(f"{path}: the manifest is not an object. Write it as one, or leave it out.")
    results.setup = flatten(
        {key: value for key, value in manifest.items() if cells.canonical(key) not in _NOT_SETTINGS}
    )
    try:
        results.plan = _plan({cells.canonical(key): value for key, value in manifest.items()})
    except ValueError as error:
        raise InputError(f"{path}, manifest: {error}.") from error
    return results


def _plan(manifest: dict[str, Any]) -> Plan:
    def count(name: str) -> int | None:
        number = cells.amount(manifest.get(name), name, whole=True)
        if number and not number.is_integer():
            raise ValueError(f"{name} is {number}. Write a whole number")
        return int(number) if number else None

    per_task = next(filter(None, map(count, _PLANNED_TRIALS)), None)
    tasks = manifest.get("tasks")
    if not isinstance(tasks, list | dict):
        # Text here names a suite rather than counts it.
        number = count("tasks") if cells.word(tasks)[:1].isdigit() else None
        return Plan(trials_per_task=per_task, task_count=number)
    ids = (
        task.get("id", task.get("task", task.get("name"))) if isinstance(task, dict) else task
        for task in tasks
    )
    return Plan(Counter({cells.label(task, "a task's id"): 1 for task in ids}), per_task)


def read(path: Path, format: str, rows: Iterable[tuple[str, Any]], selection: Selection) -> Results:
    """Each row comes with its place in the file."""
    by_arm: dict[str, dict[tuple[str, str], ReportedTrial]] = defaultdict(dict)
    warnings: dict[str, None] = {}
    rewarded_errors: list[str] = []
    unseen = {cells.canonical(name) for _, name in selection.columns}
    for place, row in rows:
        try:
            if not isinstance(row, dict):
                raise ValueError(
                    'it is not an object. Write rows like {"task": "a", "trial": 0, "pass": true}'
                )
            state, row = _state_in(row) if selection.with_state else None, flattened(row)
            columns = columns_of(tuple(row), selection)
            trial = trial_of(row, columns, is_ragged=bool(by_arm))
            trial.state = state
            if unseen:
                unseen -= set(map(cells.canonical, row))
            names = [str(row[name]).strip() for name in columns.arm if cells.word(row[name])]
            _add(by_arm["/".join(names)], trial, place)
            warnings |= dict.fromkeys(_column_choices(columns))
            if trial.reward and any(cells.is_set(row[name]) for name in columns.error):
                rewarded_errors.append(place)
        except ValueError as error:
            raise InputError(f"{path}, {place}: {error}.") from error
    for role, name in selection.columns:
        if cells.canonical(name) in unseen:
            raise InputError(f"{path}: no row has a column {name}. Mend --column {role}={name}.")
    results = Results(path, format, [], scorer=selection.scorer, warnings=list(warnings), has_columns=True)
    if any(by_arm):
        # A trial that died early may not have recorded its model.
        unlabelled = by_arm.pop("", {})
        results.arms = [choose_arm(path, by_arm, selection.arm)]
        if unlabelled and (len(by_arm) > 1 or unlabelled.keys() & by_arm[results.arms[0]].keys()):
            raise InputError(
                f"{path}: a trial of {next(iter(unlabelled))[0]} names no arm, agent or model, "
                "and others do. Fill it in."
            )
        results.trials = [*by_arm[results.arms[0]].values(), *unlabelled.values()]
    else:
        results.trials = list(by_arm[""].values())
    _refuse_summary_row(path, results.trials)
    results.warnings += _doubts(results.trials)
    if rewarded_errors:
        results.warnings.append(
            f"These keep their reward, as their error shows no infra failure: {listed(rewarded_errors, 5)}."
        )
    return results


def _state_in(row: dict[str, Any]) -> str | None:
    state = next((value for name, value in row.items() if cells.canonical(name) == "state"), None)
    return state if state is None or isinstance(state, str) else json.dumps(state, sort_keys=True)


def _add(trials: dict[tuple[str, str], ReportedTrial], trial: ReportedTrial, place: str) -> None:
    key = trial.task, trial.name or place
    earlier = trials.get(key)
    if earlier and earlier.reward is not None:
        raise ValueError(
            f"trial {trial.name} of {trial.task} already has a result. "
            "Remove one row, or number the trials apart"
        )
    trials[key] = earlier.retried_as(trial) if earlier else trial


def _refuse_summary_row(path: Path, trials: list[ReportedTrial]) -> None:
    """A task may well be called `mean`, so the row must also be unlike the others."""
    if not trials or (last := trials[-1]).task.lower() not in _SUMMARY_LABELS:
        return
    counts = Counter(trial.task for trial in trials)
    blank = last.failure and last.failure.cause == "no_reward"
    if counts[last.task] == 1 and (blank or max(counts.values()) > 1):
        raise InputError(
            f"{path}: the last row, {last.task}, looks like a summary and not a trial. Remove it."
        )


def _column_choices(columns: Columns) -> Iterator[str]:
    if len(columns.task) > 1:
        yield f"Tasks are named by {columns.task[0]}, not by {listed(columns.task[1:], 5)}."
    if others := [name for name in columns.reward[1:] if name not in columns.status]:
        yield f"Scored by {columns.reward[0]}, not by {listed(others, 5)}. --scorer picks another."


def _doubts(trials: list[ReportedTrial]) -> Iterator[str]:
    spellings: dict[str, set[str]] = defaultdict(set)
    for trial in trials:
        spellings[unicodedata.normalize("NFKC", trial.task).casefold().rstrip(".")].add(trial.task)
    if alike := [" and ".join(sorted(tasks)) for tasks in spellings.values() if len(tasks) > 1]:
        yield f"These differ only in letter case or typing, and count as separate tasks: {listed(alike, 5)}."
    if trials and trials[-1].task.lower() in _SUMMARY_LABELS:
        yield f"The last row, {trials[-1].task}, counts as a trial. Remove it if it sums up the others."
    if any(trial.retries for trial in trials):
        yield "A row that repeats the task and trial of an infra failure was read as its retry."
