"""Tables with one row per trial, whether they come as CSV, JSON Lines or JSON."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from auditor.errors import InputError
from auditor.scoring.readers import cells, judges, totals
from auditor.scoring.readers.columns import (
    Columns,
    MissingColumn,
    UnknownLayout,
    columns_of,
    doubt_about_pass,
    doubt_about_tries,
    flattened,
    has_a_role,
    may_name_a_task,
    slim_row,
    trial_of,
)
from auditor.scoring.readers.dates import read_times
from auditor.scoring.readers.entries import TrialEntry
from auditor.scoring.readers.json_stream import JsonStream, Slimmers
from auditor.scoring.readers.paths import ChosenColumns, search
from auditor.scoring.readers.repeats import ColumnsWithoutRole
from auditor.scoring.readers.retries import joined_tries, settle_attempts, settle_repeats
from auditor.scoring.readers.task_column import settle_tasks
from auditor.scoring.results import Plan, ReportedTrial, Results, Selection, choose_arm
from auditor.scoring.setups import flatten
from reports.wording import listed

PlacedRow = tuple[str, Any]
"""A row, after its place in the file."""

_DECIMAL = re.compile(r"\d*[.,]\d+")
_HOLDS_A_GRADE = re.compile(r"report|result|grad|eval|reward|metric|score|verif|test|outcome|judge|info")
_TASK_COUNT = re.compile(
    r"total|(total|num|n|planned)(tasks|samples|examples|problems|questions|instances|cases)|taskcount"
)
_UNFINISHED = re.compile(r"error|fail|skipped|crashed|timeout|timedout|incomplete|missing")
_PLANNED_TRIALS = ("trials", "trialspertask", "epochs")
_NOT_SETTINGS = {"tasks", "run", "runid", "date", "time", "timestamp", "startedat", "finishedat", "createdat"}


def long_arrays(selection: Selection) -> Slimmers:
    return {} if selection.with_state or selection.chosen_columns() else {"results": slim_row}


def recognises(document: dict[str, Any]) -> bool:
    return isinstance(document.get("results"), list)


def json_lines(first_line: int, first: dict[str, Any], stream: JsonStream) -> Iterator[PlacedRow]:
    yield f"line {first_line}", first
    while stream.peek():
        yield f"line {stream.line()}", stream.value()


def read_document(path: Path, document: dict[str, Any], selection: Selection) -> Results:
    """Read `{manifest, results}`."""
    numbered = ((f"row {number} of results", row) for number, row in enumerate(document["results"], 1))
    manifest = (
        next((value for key, value in document.items() if cells.canonical(key) == "manifest"), None) or {}
    )
    if not isinstance(manifest, dict):
        raise InputError(f"{path}: the manifest is not an object. Write it as one, or leave it out.")
    try:
        plan = _plan({cells.canonical(key): value for key, value in manifest.items()})
    except ValueError as error:
        raise InputError(f"{path}, manifest: {error}.") from error
    if (plan.trials_per_task or 0) > 1:
        selection = selection._replace(are_repeats_planned=True)
    results = read(
        path, "JSON results", numbered, selection._replace(planned=selection.planned or tuple(plan.tasks))
    )
    results.plan = plan
    if not (plan.tasks or plan.task_count or selection.planned):
        results.warnings += doubts_beside(document, results.trials)
    results.setup = flatten(
        {key: value for key, value in manifest.items() if cells.canonical(key) not in _NOT_SETTINGS}
    )
    return results


def doubts_beside(document: dict[str, Any], trials: list[ReportedTrial]) -> Iterator[str]:
    """A document may count more tasks than it has rows, or keep those that crashed in a list apart."""
    tasks = {trial.task for trial in trials}
    for name, value in flattened(document).items():
        last = cells.canonical(name.rpartition(".")[2])
        if _TASK_COUNT.fullmatch(last) and type(value) is int and value > len(trials):
            yield (
                f"The file has {name} = {value:,}, but only {len(trials):,} trials were read. "
                "If more were planned, --planned with the number of tasks counts the rest as missing."
            )
        elif _UNFINISHED.search(last) and isinstance(value, list):
            absent = [item for item in value if tasks.isdisjoint(map(_text, _labels_in(item)))]
            if absent:
                yield (
                    f"The file lists {len(absent):,} more under {name}, which were not counted. "
                    "If they are tasks, --planned with the number of all tasks counts them as missing."
                )


def _labels_in(item: Any) -> Iterable[Any]:
    return item.values() if isinstance(item, dict) else [item]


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


def read(
    path: Path,
    format: str,
    rows: Iterable[PlacedRow],
    selection: Selection,
    declared: Mapping[str, str] | None = None,
) -> Results:
    """`declared` are a known format's columns, each with its JMESPath. Its other columns have no role."""
    table = _Table(selection, declared or {})
    for place, row in rows:
        try:
            table.add(place, row)
        except ValueError as error:
            kind = UnknownLayout if isinstance(error, MissingColumn) else InputError
            raise kind(f"{path}, {place}: {error}.") from error
    table.refuse_unseen_columns(path)
    judges.mark_failed(table.by_judge_status)
    entries, arms = _of_one_arm(path, table.entries, selection.arm)
    warnings = list(table.warnings)
    if not (selection.are_tasks_ours or declared):
        entries, left_out = totals.without_totals(entries, table.planned)
        warnings += left_out
        if "task" not in selection.chosen_columns():
            warnings += settle_tasks(
                path, entries, sorted(table.varying, key=lambda name: (not may_name_a_task(name), name))
            )
    are_planned = selection.are_tasks_ours or selection.are_repeats_planned
    warnings += settle_attempts(entries, are_planned)
    if not (are_planned or declared):
        warnings += settle_repeats(entries)
    times, about_times = read_times([entry.began for entry in entries])
    for entry, began in zip(entries, times, strict=True):
        entry.trial.began = began
    doubt = (
        "" if selection.are_tasks_ours or declared else table.without_role.doubt(entries, table.task_column)
    )
    trials = joined_tries(path, entries, doubt)
    warnings += [doubt] if doubt else []
    warnings += [*about_times, *_doubts(trials)]
    if any(trial.retries for trial in trials) and not any(entry.retry for entry in entries):
        warnings.append("A row that repeats the task and trial of an infra failure was read as its retry.")
    if table.percent_column and 0 < max((trial.reward or 0 for trial in trials), default=0) <= 0.01:
        raise InputError(
            f"{path}: {table.percent_column} is named as a percentage, but no value is over 1. "
            "Rename the column if it holds rates, or else write each value with its % sign."
        )
    if len(table.result_columns) > 1:
        names = listed(table.result_columns, 5)
        warnings.append(f"The rows were scored by different columns: {names}. --scorer picks one for all.")
    rule = selection.chosen_columns().get("result", "")
    if "==" in rule and not any(trial.last_reward for trial in trials):
        warnings.append(f"No row meets {rule}. Check the value's spelling and letter case.")
    if table.rewarded_errors:
        places = listed(table.rewarded_errors, 5)
        warnings.append(f"These keep their reward, as their error shows no infra failure: {places}.")
    return Results(
        path, format, trials, arms=arms, scorer=selection.scorer, warnings=warnings, has_columns=True
    )


class _Table:
    """Takes in one row at a time, and keeps only what scoring needs of it."""

    def __init__(self, selection: Selection, declared: Mapping[str, str]) -> None:
        self._selection = selection
        self._declared = declared
        self._first_row: dict[str, Any] = {}
        self._first_columns: list[str] = []
        self._last_columns: Columns | None = None
        self._has_one_task = True
        self._chosen = ChosenColumns(selection.chosen_columns().values())
        self.planned = selection.planned if isinstance(selection.planned, tuple) else ()
        self.entries: list[TrialEntry] = []
        self.warnings: dict[str, None] = {}
        self.rewarded_errors: list[str] = []
        self.varying: set[str] = set()
        self.without_role = ColumnsWithoutRole()
        self.by_judge_status: dict[tuple[str, str], list[ReportedTrial]] = defaultdict(list)
        self.task_column = ""
        self.result_columns: dict[str, None] = {}
        self.percent_column = ""
        """The result's column, if only its name says that it is in percent."""

    def add(self, place: str, nested: Any) -> None:
        """Raises ValueError, with advice, where the row cannot be read."""
        if not isinstance(nested, dict):
            raise MissingColumn(
                'it is not an object. Write rows like {"task": "a", "trial": 0, "pass": true}'
            )
        row = flattened(nested)
        self._first_columns = self._first_columns or list(row)
        chosen = self._chosen.values(nested, row)
        if self._declared:
            found = {name: search(expression, nested) for name, expression in self._declared.items()}
            row = {name: value for name, value in found.items() if value is not None or name == "reward"}
        row = row | chosen if chosen else row
        columns = columns_of(tuple(row), self._selection)
        try:
            trial = trial_of(row, columns, is_ragged=bool(self.entries))
        except ValueError:
            # A spreadsheet puts the label in its first column, which need not be the task's.
            label = _text(row[columns.task[0]]) or _text(next(iter(row.values())))
            if self._selection.are_tasks_ours or label in self.planned or not totals.is_label_of_total(label):
                raise
            self.warnings[totals.left_out(label, place)] = None
            return
        trial.state = _state_in(nested) if self._selection.with_state else None
        candidates = [*columns.task, *columns.other_task]
        self.entries.append(
            TrialEntry(
                place,
                trial,
                arm="/".join(_text(row[name]) for name in columns.arm if cells.word(row[name])),
                names={name: _text(row[name]) for name in candidates} if len(candidates) > 1 else {},
                attempt=_count(row, columns.attempt),
                retry=_count(row, columns.retry),
                began=next((row[name] for name in columns.began), None),
            )
        )
        self._note_varying(row, trial)
        for status in judges.statuses(row, columns.judge):
            self.by_judge_status[status].append(trial)
        self.task_column = columns.task[0]
        self.without_role.add(row, self.entries[-1], self._selection.chosen_columns().values())
        if trial.reward and columns.retry_count and cells.is_set(row[name := columns.retry_count[0]]):
            self.warnings[
                f"Passes that took {name} count as passes. --column retry={name} counts them as 0."
            ] = None
        if trial.reward and cells.is_in_percent(name := columns.reward[0]) and "%" not in str(row[name]):
            self.percent_column = name
        if trial.reward and (doubt := doubt_about_pass(row, columns) or doubt_about_tries(row, columns)):
            self.warnings[doubt] = None
        if trial.reward is not None:
            self.result_columns[columns.reward[0]] = None
        if columns is not self._last_columns:
            self._last_columns = columns
            self.warnings |= dict.fromkeys(_column_choices(columns, self._selection))
        if trial.reward and any(cells.is_set(row[name]) for name in columns.error):
            self.rewarded_errors.append(place)

    def refuse_unseen_columns(self, path: Path) -> None:
        failures = [entry.trial.failure for entry in self.entries]
        # Trials that all crashed have no result under any name.
        have_crashed = all(failure and failure.cause != "no_reward" for failure in failures)
        for role, name in self._selection.chosen_columns().items():
            if name in self._chosen.unseen and not (role == "result" and have_crashed):
                option = f"--scorer {name}" if name == self._selection.scorer else f"--column {role}={name}"
                columns = listed(self._first_columns, 12) or "none"
                raise InputError(
                    f"{path}: no row has a column {name}. Mend {option}. The first row has {columns}."
                )

    def _note_varying(self, row: dict[str, Any], trial: ReportedTrial) -> None:
        """While all rows name one task, look for a column that could tell them apart."""
        self._first_row = self._first_row or row
        self._has_one_task &= trial.task == self.entries[0].trial.task
        if self._has_one_task:
            self.varying |= {
                name
                for name, value in row.items()
                if type(value) in (str, int)
                and not _DECIMAL.fullmatch(str(value))
                and value != self._first_row.get(name)
                and not has_a_role(name)
                and name not in self._selection.chosen_columns().values()
            }


def _count(row: dict[str, Any], names: list[str]) -> str:
    return cells.word(_text(row[names[0]])) if names else ""


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None or isinstance(value, list | dict) else str(value).strip()


def _of_one_arm(
    path: Path, entries: list[TrialEntry], wanted: str | None
) -> tuple[list[TrialEntry], list[str]]:
    by_arm = defaultdict(list)
    for entry in entries:
        by_arm[entry.arm].append(entry)
    # A trial that died early may not have recorded its model.
    unlabelled = by_arm.pop("", [])
    if not by_arm:
        return entries, []
    arm = choose_arm(path, by_arm, wanted)
    numbered = {(entry.trial.task, entry.trial.name or entry.attempt) for entry in by_arm[arm]}
    for entry in unlabelled:
        task, name = entry.trial.task, entry.trial.name or entry.attempt
        if not totals.is_label_of_total(task) and (len(by_arm) > 1 or (name and (task, name) in numbered)):
            raise InputError(
                f"{path}: a trial of {task} names no arm, agent or model, and others do. Fill it in."
            )
    return [*by_arm[arm], *unlabelled], [arm]


def _state_in(row: dict[str, Any]) -> str | None:
    state = next((value for name, value in row.items() if cells.canonical(name) == "state"), None)
    return state if state is None or isinstance(state, str) else json.dumps(state, sort_keys=True)


def _column_choices(columns: Columns, selection: Selection) -> Iterator[str]:
    outer = columns.reward[0].rpartition(".")[0] if len(columns.reward) == 1 else ""
    if outer and not _HOLDS_A_GRADE.search(outer.lower()) and "result" not in selection.chosen_columns():
        yield f"Scored by {columns.reward[0]}, as no other field fits. --scorer picks another."
    if others := [name for name in columns.reward[1:] if name not in columns.status]:
        yield f"Scored by {columns.reward[0]}, not by {listed(others, 5)}. --scorer picks another."


def _doubts(trials: list[ReportedTrial]) -> Iterator[str]:
    spellings: dict[str, set[str]] = defaultdict(set)
    for task in dict.fromkeys(trial.task for trial in trials):
        spellings[cells.undecorated(task).casefold().rstrip(".")].add(task)
    if alike := [" and ".join(sorted(tasks)) for tasks in spellings.values() if len(tasks) > 1]:
        yield f"These differ only in letter case or typing, and count as separate tasks: {listed(alike, 5)}."
