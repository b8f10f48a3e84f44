"""Where a JSON document's rows lie and what their columns are, whether a format or --rows says so."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from auditor.errors import InputError
from auditor.scoring.readers import paths, rows
from auditor.scoring.readers.columns import UnknownLayout, flattened, is_a_label, names_a_task
from auditor.scoring.results import Plan, Results, Selection, mean
from auditor.scoring.setups import flatten
from reports.scores import HarnessFigure

PARENT = "parent."
_INNER_LIST = re.compile(r'(?:(.*\[\])\.)?((?:\w+|"[^"]*")(?:\.(?:\w+|"[^"]*"))*)(?:\[\])?')


@dataclass
class Layout:
    """A known format, declared as a table."""

    name: str
    rows: Iterable[rows.PlacedRow]
    columns: Mapping[str, str]
    """A JMESPath for each column, under its usual name. The user's --column and --scorer replace these."""
    plan: Plan = field(default_factory=Plan)
    setup: Mapping[str, Any] = field(default_factory=dict)
    rule: str = ""
    """How the harness comes to its figure, if we can show that."""
    stated_rate: Any = None
    warnings: list[str] = field(default_factory=list)


def read(path: Path, layout: Layout, selection: Selection) -> Results:
    results = rows.read(path, layout.name, layout.rows, selection, layout.columns)
    results.setup = flatten(dict(layout.setup))
    results.warnings += layout.warnings
    if "task" not in selection.chosen_columns():
        results.plan = layout.plan
    if layout.rule and "result" not in selection.chosen_columns():
        for trial in results.trials:
            trial.harness_reward = trial.last_reward or 0.0
        results.harness = HarnessFigure(
            rate=layout.stated_rate if isinstance(layout.stated_rate, int | float) else None,
            rule=layout.rule,
            trials=len(results.trials),
            recomputed=mean(trial.harness_reward for trial in results.trials),
        )
    return results


def rows_at(path: Path, document: Any, expression: str, selection: Selection) -> Iterator[rows.PlacedRow]:
    """The rows of a list, or of an object that maps each task to its row, its rows or its result."""
    try:
        found = paths.search(expression, document)
    except ValueError as error:
        raise InputError(f"{path}: --rows {error}.") from error
    if found == [] and "[?" in expression:  # a filter may leave out a whole line of JSON Lines
        return
    if "[]." in expression or any(PARENT in name for _, name in selection.columns):
        are_tasks = PARENT in selection.chosen_columns().get("task", "")
        found = _with_parents(document, expression, are_tasks) or found
    found = transposed(found) or found
    if not (found and isinstance(found, list | dict)):
        what = "one value, and no rows" if found else "nothing"
        raise UnknownLayout(f"{path}: --rows {expression} finds {what}. Give the path of a list of trials.")
    if isinstance(found, list):
        yield from ((f"row {number} of {expression}", row) for number, row in enumerate(found, 1))
    elif names_a_task(found):
        yield expression, found
    else:
        for key, value in found.items():
            for number, row in enumerate(value if isinstance(value, list) else [value], 1):
                yield f"row {number} of {key!r}", _keyed(key, row, isinstance(value, list), selection)


def _with_parents(document: Any, expression: str, are_tasks: bool) -> list[dict[str, Any]]:
    """JMESPath cannot look upwards, so each row is given the names of the object that holds its list."""
    if not (match := _INNER_LIST.fullmatch(expression)):
        return []
    found = []
    for holder in paths.search(match[1] or "[@]", document) or []:
        if not isinstance(holder, dict):
            continue
        names = {key: value for key, value in flattened(holder).items() if is_a_label(key, value)}
        inner = paths.search(match[2], holder) or ([{"error": "it has no trials"}] if are_tasks else [])
        if not isinstance(inner, list):
            return []
        found += [{"parent": names} | (row if isinstance(row, dict) else {"result": row}) for row in inner]
    return found


def transposed(table: Any) -> list[dict[str, Any]]:
    """The rows of a table that pandas stored by column or under one header. Empty for any other."""
    if isinstance(table, dict) and paths.search("type(columns) == 'array' && type(data) == 'array'", table):
        names, data = list(map(str, table["columns"])), table["data"]
        is_whole = all(isinstance(row, list) and len(row) == len(names) for row in data)
        return [dict(zip(names, row, strict=True)) for row in data] if is_whole else []
    if not (isinstance(table, dict) and names_a_task(table) and len(table) > 1):
        return []
    columns = [dict(enumerate(own)) if isinstance(own, list) else own for own in table.values()]
    if not all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        return []
    return [{name: column[key] for name, column in zip(table, columns, strict=True)} for key in columns[0]]


def _keyed(key: str, row: Any, is_in_a_list: bool, selection: Selection) -> dict[str, Any]:
    if not isinstance(row, dict):
        return {"task": key, "result": row}
    if not (names_a_task(row) or selection.chosen_columns().get("task", "task") != "task"):
        return {"task": key, **row}
    # Lists of rows that name their own tasks may be several models', which must not be pooled.
    return {"arm": key, **row} if is_in_a_list and key not in map(str, row.values()) else row
