"""For a file that no reader knows: the command that is likeliest to read it. It is tried, and then shown."""

import csv
import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from auditor.errors import InputError
from auditor.scoring.readers import cells
from auditor.scoring.readers.columns import (
    columns_named,
    flattened,
    is_a_label,
    may_be_a_result,
    may_name_a_row,
    may_name_a_task,
    may_number_trials,
    names_a_task,
    role_named,
)
from auditor.scoring.readers.delimited import SEPARATORS
from auditor.scoring.readers.files import ENCODING
from auditor.scoring.readers.json_stream import JsonStream
from auditor.scoring.readers.layouts import PARENT, rows_at
from auditor.scoring.results import ArmNeeded, Results, Selection
from reports.wording import listed, plural

_SAMPLED_ROWS, _SAMPLED_KEYS, _DEEPEST, _SAMPLED_TEXT = 2000, 30, 4, 1 << 20
_LIKE_A_TASK = re.compile(r"task|problem|question|case|test|example|item|name|id$")
_NO_PASS = re.compile(r"fail|err|wrong|incorrect|not|time|trunc|skip|answer|expected|gold|target|cost|token")
_TRIALS = re.compile(r"(trial|attempt|run|rollout|epoch|repeat|repetition|seed)s\W*$|tries\W*$")
_PARTS = re.compile(r"(step|check|assertion|metric|turn|message|criteri|rubric|call|event|score|stat)\w*\W*$")
_NO_TASKS = re.compile(r"^(config|settings|meta|args)|summary|metrics|stats|(by|per)_(categ|subj|diff|model)")
_KINDS = ("type", "kind", "event")

_Rows = list[dict[str, Any]]


class _Guess(NamedTuple):
    rank: tuple[bool, bool, int]
    where: str
    columns: dict[str, str]
    notes: list[str]


def likeliest_reading(path: Path, selection: Selection, read: Callable[[Path, Selection], Results]) -> str:
    """Advice that ends in a command, or nothing."""
    guesses: list[_Guess] = []
    with suppress(InputError, OSError, ValueError, csv.Error, RecursionError):
        guesses += filter(None, (_guess(where, rows) for where, rows in _tables(path)))
    if not guesses:
        return ""
    best = max(guesses, key=lambda guess: (guess.where == selection.rows, guess.rank))
    # The user's task and result may be what failed, while the other roles are only theirs to know.
    columns = best.columns | {
        role: name for role, name in selection.columns if role not in ("task", "result")
    }
    selection = selection._replace(rows=best.where or None, scorer=None, columns=tuple(columns.items()))
    notes = list(best.notes)
    if alike := [guess.where for guess in guesses if _is_beside(guess, best)]:
        notes.append(f"There are other rows in {listed(alike, 5)}.")
    try:
        try:
            results = read(path, selection)
        except ArmNeeded as choice:
            notes.append(f"Its arms are {listed(choice.arms, 12)}.")
            selection = selection._replace(arm=choice.arms[0])
            results = read(path, selection)
    except (InputError, OSError, ValueError, RecursionError) as error:
        options = _options(selection)
        return f"With {shlex.join(options)}, one problem is left: {error}" if options else ""
    size = (
        f"{plural(len(results.trials), 'trial')} of {plural(len({t.task for t in results.trials}), 'task')}"
    )
    command = shlex.join(["audit", "score", str(path), *_options(selection)])
    return " ".join([*notes, f"This is likeliest to read it, as {size}:\n  {command}"])


def _options(selection: Selection) -> list[str]:
    options = ["--rows", selection.rows] if selection.rows else []
    for role, name in selection.columns:
        options += ["--column", f"{role}={name}"]
    return [*options, "--arm", selection.arm] if selection.arm else options


def _is_beside(guess: _Guess, best: _Guess) -> bool:
    """Whether it is another list of the same kind, such as another model's."""
    is_inside = guess.where in best.where or "(" in best.where or "*" in best.where
    return not is_inside and (guess.columns, guess.rank[:2]) == (best.columns, best.rank[:2])


def _guess(where: str, rows: _Rows) -> _Guess | None:
    sample = [flattened(row) | dict(_measurements(row)) for row in rows[:_SAMPLED_ROWS]]
    results = _results(sample)
    if not (results and (task := _task(where, sample, results[0]))):
        return None
    result, *others = results
    names = _names(sample)
    # A column that is found unasked is left unnamed, so that the reader still checks it.
    columns = {} if names_a_task([task]) else {"task": task}
    if columns_named("result", names)[:1] != [result]:
        columns["result"] = result
    for name in names:
        if "." in name and role_named(name.rpartition(".")[2]) == "arm" and _count(sample, name) > 1:
            columns.setdefault("arm", name)
    rivals = [
        name
        for name in names
        if _LIKE_A_TASK.search(name.lower())
        and may_name_a_row(task)
        and 1 < _count(sample, name) < _count(sample, task)
    ]
    doubts = (("task", rivals), ("result", others))
    notes = [f"Other columns could be the {role}: {listed(own, 5)}." for role, own in doubts if own]
    is_named = may_be_a_result(result) or role_named(result) == "result"
    is_sure = is_named and bool(_rewards_in(sample, result))
    are_parts = ("[]" in where or any(name.startswith(PARENT) for name in names)) and _PARTS.search(
        where.lower()
    )
    return _Guess((is_sure, not are_parts, len(rows)), where, columns, notes)


def _measurements(row: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A list such as `[{"name": "accuracy", "value": 1}]` holds columns. Yields each one's path and value."""
    for key, items in flattened(row).items():
        for item in items[:_SAMPLED_KEYS] if isinstance(items, list) and _PARTS.search(key.lower()) else ():
            fields = flattened(item) if isinstance(item, dict) else {}
            label = next(
                (name for name in fields if name.rpartition(".")[2] in ("name", "key", "metric")), ""
            )
            value = next((name for name in ("value", "score", "mean") if name in fields), "")
            if label and value:
                wanted = f"{cells.path_of(label)} == `{json.dumps(fields[label])}`"
                yield f"{cells.path_of(key)}[?{wanted}].{value} | [0]", fields[value]


def _tables(path: Path) -> Iterator[tuple[str, _Rows]]:
    """Each list of rows in the file, with the --rows that it needs."""
    if not path.is_file():  # a pipe cannot be read again
        return
    with path.open(encoding=ENCODING, newline="") as file:
        stream = JsonStream(file, str(path))
        if stream.peek() not in ("{", "["):
            file.seek(0)
            yield "", _sampled_table(file.read(_SAMPLED_TEXT).splitlines()[:_SAMPLED_ROWS] or [""])
            return
        values = [stream.value()]
        while stream.peek() and len(values) < _SAMPLED_ROWS:
            values.append(stream.value())
    if len(values) > 1:
        yield _filtered([value for value in values if isinstance(value, dict)])
    with_parents = Selection(columns=(("task", f"{PARENT}id"),))
    for where in _places(values[0], "", _DEEPEST):
        if len(values) > 1 and not where:
            continue
        selection = with_parents if len(values) > 1 or "[]" in where else Selection()
        with suppress(InputError):
            found = [row for value in values for _, row in rows_at(path, value, where or "@", selection)]
            is_usual = (
                len(values) == 1 and where in ("", "results") and isinstance(_at(values[0], where), list)
            )
            yield "" if is_usual else where or "@", [row for row in found if isinstance(row, dict)]


def _sampled_table(lines: list[str]) -> _Rows:
    """A title may stand above the header, which is the first line with several filled cells."""
    separator = max(SEPARATORS, key=lambda separator: sum(separator in line for line in lines))
    table = [row for row in csv.reader(lines, delimiter=separator) if sum(map(bool, row)) > 1]
    return [
        {name.strip(): cell for name, cell in zip(table[0], row, strict=False) if name} for row in table[1:]
    ]


def _filtered(lines: _Rows) -> tuple[str, _Rows]:
    """JSON Lines may hold settings, events and a summary among the trials."""
    flat = list(map(flattened, lines))
    for result in _results(flat)[:1]:
        for name in _KINDS:
            kinds = {str(row.get(name)) for row in flat if result in row}
            own = [row for row in flat if row.get(name) in list(kinds)]
            if len(kinds) == 1 and 0 < len(own) < len(flat) and (kind := kinds.pop()).isidentifier():
                return f'[@][?{name} == `"{kind}"`]', own
        task = _task("", flat, result)
        if task and len(own := [row for row in flat if task in row]) < len(flat):
            # A line with a result and no task is a broken trial, which must not be filtered away.
            return (
                ""
                if any(result in row and task not in row for row in flat)
                else f"[@][?{cells.path_of(task)}]"
            ), own
    return "", flat


def _at(document: Any, key: str) -> Any:
    return document[key] if key else document


def _places(value: Any, where: str, depth: int) -> Iterator[str]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield where + "[]" * ("[]" in where)
        yield from _places_below(value[0], where + "[]", depth)
    elif isinstance(value, list) and may_be_a_result(where.rpartition(".")[2]):
        yield where + "[]" * ("[]" in where)
    elif isinstance(value, dict):
        if len(value) > 1 and len(set(map(_shape, value.values()))) == 1 and "[]" not in where:
            yield from _keyed_places(value, where)
        yield from _places_below(value, where, depth)


def _keyed_places(value: dict[str, Any], where: str) -> Iterator[str]:
    first = next(iter(value.values()))
    if isinstance(first, dict):
        keys = [key for group in value.values() for key in group]
        are_fields = any(role_named(key) or _NO_TASKS.search(key) for key in (*value, *keys))
        # Groups that share no key, such as a benchmark's domains, each hold some of the tasks.
        if len(set(keys)) == len(keys) and not are_fields:
            yield f"merge({', '.join(_step(where, key) for key in value)})"
        elif len(set(keys)) < len(keys) or not any(map(_NO_TASKS.search, value)):
            yield where
    elif isinstance(first, list):
        # A few long lists of rows that name their tasks are those of several models.
        if not (len(first) >= len(value) and isinstance(first[0], dict) and _has_an_id(first[0])):
            yield where
    elif not (_NO_TASKS.search(where) or any(_is_a_metric(*item) for item in value.items())):
        yield where


def _has_an_id(row: dict[str, Any]) -> bool:
    return any(map(may_name_a_task, row)) and not names_a_task(row)


def _is_a_metric(key: str, value: Any) -> bool:
    return may_be_a_result(key) and not isinstance(value, bool) and value not in (0, 1)


def _shape(value: Any) -> type:
    return float if type(value) is int else type(value)


def _step(where: str, key: str) -> str:
    step = key if key.isascii() and key.isidentifier() else json.dumps(key)
    return f"{where}.{step}" if where else step


def _places_below(value: dict[str, Any], where: str, depth: int) -> Iterator[str]:
    nested = ((key, inner) for key, inner in value.items() if isinstance(inner, list | dict))
    for key, inner in islice(nested, _SAMPLED_KEYS if depth else 0):
        yield from _places(inner, _step(where, key), depth - 1)


def _names(rows: _Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _count(rows: _Rows, name: str) -> int:
    return len({str(row[name]) for row in rows if name in row})


def _is_flat(rows: _Rows, name: str) -> bool:
    return any(cells.is_short(row.get(name)) for row in rows)


def _rewards_in(rows: _Rows, name: str) -> set[float | None]:
    with suppress(ValueError):
        # The last row may be a total.
        return {cells.reward(row.get(name), name) for row in rows[:-1] or rows} - {None}
    return set()


def _results(rows: _Rows) -> list[str]:
    """The columns that could be the result, best first."""
    names = [
        name for name in _names(rows) if not may_name_a_task(name) and role_named(name) in (None, "result")
    ]
    rewards = {
        name: found for name in names if not name.startswith(PARENT) and (found := _rewards_in(rows, name))
    }
    usual = columns_named("result", list(rewards))
    likely = sorted(filter(may_be_a_result, rewards), key=lambda name: -sum(name in row for row in rows))
    # Settings are true or false as well, but are the same in every row.
    verdicts = [name for name in rewards if rewards[name] <= {0, 1} and not _NO_PASS.search(name.lower())]
    unnamed = verdicts if any(_count(rows, name) > 1 for name in verdicts) else []
    # A result on another scale is still likelier than some flag, and the reader says how to read it.
    unread = [
        name for name in names if may_be_a_result(name) and name not in rewards and _is_flat(rows, name)
    ]
    named = [name for name in usual if name in likely] + likely + usual or unread
    return list(dict.fromkeys(named)) or sorted(unnamed, key=lambda name: _count(rows, name) == 1)


def _task(where: str, rows: _Rows, result: str) -> str | None:
    labels = [
        name
        for name in _names(rows)
        if name != result
        and 2 * sum(is_a_label(name, row.get(name)) and row[name] != "" for row in rows) >= len(rows)
        and role_named(name.rpartition(".")[2]) != "arm"
        and (_count(rows, name) > 1 or len(rows) == 1)
    ]
    # Where trials are numbered, a task has several rows, so an id for each row is not the task.
    trials = max((_count(rows, name) for name in _names(rows) if _numbers_trials(rows, name)), default=1)

    def rank(name: str) -> tuple[bool, ...]:
        last = name.rpartition(".")[2]
        return (
            not names_a_task([last]),
            not (may_name_a_task(name) and not may_name_a_row(last)),
            name.startswith(PARENT) != bool(_TRIALS.search(where.lower())),
            trials > 1 and _count(rows, name) * trials != len(rows),
            not may_name_a_task(name),
            not _LIKE_A_TASK.search(last.lower()),
        )

    return min(
        (name for name in labels if may_name_a_task(name) or not may_number_trials(name)),
        key=rank,
        default=None,
    )


def _numbers_trials(rows: _Rows, name: str) -> bool:
    return may_number_trials(name) and not may_name_a_task(name) and _count(rows, name) < len(rows)
