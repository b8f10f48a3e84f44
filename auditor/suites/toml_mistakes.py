"""Say where audit.toml is wrong, why, and how to mend it."""

import re
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from auditor.model.suite import WAIVER_NAMES
from auditor.suites.mistakes import suggest, wrong_value
from auditor.suites.toml_tables import (
    DatasetMachineTable,
    DatasetTaskTable,
    HarnessTable,
    MachineTable,
    MountTable,
    NetworkTable,
    SettingsFile,
    SharedTable,
    SuiteFile,
    _StrictTable,
    TaskTable,
)

_Tables = dict[str | None, type[_StrictTable]]
_TABLES: _Tables = {
    None: SuiteFile,
    "machine": MachineTable,
    "mounts": MountTable,
    "network": NetworkTable,
    "task": TaskTable,
    "harness": HarnessTable,
    "shared": SharedTable,
}
_SETTINGS_TABLES: _Tables = {
    None: SettingsFile,
    "machine": DatasetMachineTable,
    "mounts": MountTable,
    "task": DatasetTaskTable,
    "shared": SharedTable,
}
_PLACES = {
    None: "at the top, before any table",
    "machine": "under [machine]",
    "task": "under [[task]]",
    "harness": "under [harness]",
    "shared": "under [[shared]]",
}


def describe(error: ValidationError, text: str, data: dict[str, Any]) -> str:
    """The place and the cause of the first mistake, to follow the file's name."""
    # A misspelt key also makes the right one missing. The misspelling is the more useful to report.
    first = min(error.errors(), key=lambda mistake: mistake["type"] != "extra_forbidden")
    tables = _SETTINGS_TABLES if error.title == SettingsFile.__name__ else _TABLES
    return f"{_place(first, text, data)}: {_cause(first, tables)}"


def _place(error: ErrorDetails, text: str, data: dict[str, Any]) -> str:
    """TOML keeps no positions, so the line is found by searching for the table and then the key."""
    table, *rest = error["loc"]
    lines, start, label = text.splitlines(), 0, ""
    headers = [n for n, line in enumerate(lines) if re.match(rf"\s*\[+\s*{re.escape(str(table))}\s*\]", line)]
    if table in ("task", "shared") and rest and isinstance(index := rest[0], int):
        del rest[0]
        start = headers[index] if index < len(headers) else 0
        item, name = data[str(table)][index], "id" if table == "task" else "name"
        is_named = isinstance(item, dict) and name in item
        label = f", {table} {item[name]!r}" if is_named else f", {table} number {index + 1}"
    elif rest:
        start, label = next(iter(headers), 0), f", [{table}]"
    key = re.escape(str(rest[0] if rest else table))
    found = (n for n in range(start, len(lines)) if re.match(rf"[\s\[\"']*{key}[\s\"']*[=\].]", lines[n]))
    return f", line {(start if error['type'] == 'missing' else next(found, start)) + 1}{label}"


def _cause(error: ErrorDetails, tables: _Tables) -> str:
    *above, key = [part for part in error["loc"] if isinstance(part, str) and part != "[key]"]
    if error["type"] == "missing":
        return f"`{key}` is missing. Add it."
    if error["type"] == "extra_forbidden":
        return _unknown(key, above[-1] if above else None, tables)
    if key == "task" and error["type"] == "list_type":
        return "write [[task]], with two brackets, above each task."
    if key == "shared" and error["type"] == "list_type":
        return "write [[shared]], with two brackets, above each thing that is shared."
    if key in ("machine", "harness") and error["type"] == "model_type":
        return f"write [{key}], with one bracket, above the {key}'s keys."
    if key == "mounts" and error["type"] in ("list_type", "model_type"):
        return '`mounts` must be a list of tables. Write mounts = [{ target = "/cache" }].'
    if above[-1:] == ["waive"] and error["type"] == "literal_error":
        return f"`waive` names no check `{key}`. {suggest(key, WAIVER_NAMES, 'names')}"
    if "waive" in above or key == "waive":
        return '`waive` needs a reason for each check. Write waive = { order = "why" }.'
    if key == "exclude":
        return '`exclude` needs a reason. Write exclude = "why", or remove it.'
    if "env" in above and error["type"] == "string_pattern_mismatch":
        return f"`{key}` is not a name for an environment variable. Use letters, digits and _."
    if key in ("allow", "allowed_hosts") and error["type"] == "string_pattern_mismatch":
        return f"{error['input']!r} is not a host. Write a name such as api.example.com or *.example.com."
    return wrong_value(key, error)


def _unknown(key: str, table: str | None, tables: _Tables) -> str:
    if (table, key) == ("task", "name"):
        return "unknown key `name` here. A task is named by its `id`."
    for home, place in _PLACES.items():
        if home in tables and key in _keys_of(tables[home]) and key not in ("task", "tasks"):
            return f"unknown key `{key}` here. It belongs {place}."
    return f"unknown key `{key}`. {suggest(key, _keys_of(tables[table]), 'keys here')}"


def _keys_of(table: type[_StrictTable]) -> list[str]:
    return [field.alias or key for key, field in table.model_fields.items()]
