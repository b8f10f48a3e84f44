"""Read a JSON or JSON Lines list of tasks."""

import difflib
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from auditor.errors import InputError
from auditor.model.suite import DEFAULT_TIMEOUT, MachineSpec, Phase, Suite, Task
from auditor.suites.mistakes import refuse_duplicates, refuse_too_many, wrong_value
from auditor.suites.values import FilledScript, Script, Seconds, TaskId, Text
from reports.wording import listed

_SPELLINGS = {
    "id": ("id",),
    "prompt": ("prompt",),
    "test_command": ("test_command", "testCommand", "test"),
    "setup_command": ("setup_command", "setupCommand", "setup"),
    "solution_command": ("solution_command", "solutionCommand", "solution"),
    "timeout": ("timeout",),
}
_FIELDS = {spelling: field for field, spellings in _SPELLINGS.items() for spelling in spellings}
_EXAMPLE = '{"id": "a", "prompt": "...", "test_command": "..."}'
_LIKENESS_OF_A_TYPO = 0.85


class _Row(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    id: TaskId
    prompt: Text = ""
    test_command: FilledScript
    setup_command: Script = ""
    solution_command: Script = ""
    timeout: Seconds = DEFAULT_TIMEOUT


def read_task_list(path: Path, values: list[tuple[str, Any]]) -> Suite:
    entries, ignored = _entries(values)
    refuse_too_many(path, entries)
    if not entries:
        raise InputError(f"{path} has no tasks. Add one, such as {_EXAMPLE}.")
    rows = [(_row(entry, f"{path}, {place}"), place) for place, entry in entries]
    refuse_duplicates(path, [(row.id, place) for row, place in rows])
    ignored += [key for _, entry in entries for key in entry if key not in _FIELDS]
    notes = []
    if ignored:
        notes.append(f"These keys of the task list were not used: {listed(list(dict.fromkeys(ignored)))}.")
    if not any(row.solution_command for row, _ in rows):
        notes.append("The task list has no solutions, so the oracle does nothing. --agent names an agent.")
    return Suite(
        name=path.stem,
        path=str(path.resolve()),
        machines=(MachineSpec(),),
        tasks=tuple(_task(row) for row, _ in rows),
        private_paths=(str(path.resolve()),),
        notes=tuple(notes),
    )


def _entries(values: list[tuple[str, Any]]) -> tuple[list[tuple[str, Any]], list[str]]:
    """The tasks, each with its place, and the other keys of an object that wraps them."""
    only, beside = values[0][1] if len(values) == 1 else None, []
    if isinstance(only, dict) and isinstance(only.get("tasks"), list):
        only, beside = only["tasks"], [key for key in only if key != "tasks"]
    if isinstance(only, list):
        return [(f"task number {number}", entry) for number, entry in enumerate(only, 1)], beside
    return values, []


def _row(entry: object, place: str) -> _Row:
    if not isinstance(entry, dict):
        raise InputError(f"{place}: a task must be an object. Write it as {_EXAMPLE}.")
    given = {key: value for key, value in entry.items() if value is not None}
    keys: dict[str, str] = {}
    for key in filter(_FIELDS.__contains__, given):
        first = keys.setdefault(_FIELDS[key], key)
        if first != key and given[first] != given[key]:
            raise InputError(f"{place}: `{first}` and `{key}` are one key, and differ. Keep one.")
    for key in given:
        if key not in _FIELDS and (meant := _meant_by(key, frozenset(keys))):
            raise InputError(f"{place}: unknown key `{key}`. Did you mean `{meant}`?")
    try:
        return _Row.model_validate({field: given[key] for field, key in keys.items()})
    except ValidationError as error:
        mistake = error.errors()[0]
        field = str(mistake["loc"][0])
        if mistake["type"] == "missing":
            raise InputError(f"{place}: `{field}` is missing. Write each task as {_EXAMPLE}.") from None
        raise InputError(f"{place}: {wrong_value(keys[field], mistake)}") from None


@lru_cache(maxsize=1024)
def _meant_by(key: str, present: frozenset[str]) -> str | None:
    """Lists carry metadata, so an unknown key is a mistake only where it resembles one that is absent."""
    absent = {spelling.lower(): spelling for spelling, field in _FIELDS.items() if field not in present}
    near = difflib.get_close_matches(key.strip().lower(), absent, 1, _LIKENESS_OF_A_TYPO)
    return absent[near[0]] if near else None


def _task(row: _Row) -> Task:
    setup, solution, test = (
        Phase(script=script, timeout=row.timeout)
        for script in (row.setup_command, row.solution_command, row.test_command)
    )
    return Task(id=row.id, prompt=row.prompt, setup=setup, solution=solution, test=test)
