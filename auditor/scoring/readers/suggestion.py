"""For a file that no reader knows: the command that is likeliest to read it. It is shown, and never run."""

import csv
import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from auditor.errors import InputError
from auditor.scoring.readers import cells
from auditor.scoring.readers.columns import columns_named, flattened, may_name_a_task, names_a_task
from auditor.scoring.readers.delimited import SEPARATORS
from auditor.scoring.readers.files import ENCODING
from auditor.scoring.readers.json_stream import JsonStream
from auditor.scoring.readers.layouts import rows_at
from auditor.scoring.results import Selection

_SAMPLED_ROWS, _SAMPLED_KEYS, _DEEPEST, _SAMPLED_TEXT = 200, 30, 4, 1 << 20
_LIKE_A_RESULT = re.compile(r"pass|correct|success|solved|reward|score|grade|verdict|match|acc|ok$|won$")
_LIKE_A_TASK = re.compile(r"task|problem|question|case|test|example|item|name|id$")

_Rows = list[dict[str, Any]]


def likeliest_command(path: Path, selection: Selection) -> str | None:
    guesses = []
    with suppress(InputError, OSError, ValueError, csv.Error, RecursionError):
        for where, rows in _tables(path):
            sample = [flattened(row) for row in rows[:_SAMPLED_ROWS]]
            if (result := _result(sample)) and (task := _task(sample, result)):
                guesses.append((bool(_LIKE_A_RESULT.search(result.lower())), len(rows), where, task, result))
    if not guesses:
        return None
    *_, where, task, result = max(guesses, key=lambda guess: guess[:2])
    options = ["--rows", where] if where else []
    options += [] if names_a_task([task]) else ["--column", f"task={task}"]
    options += [] if columns_named("result", [result]) else ["--column", f"result={result}"]
    options += ["--arm", selection.arm] if selection.arm else []
    return shlex.join(["audit", "score", str(path), *options])


def _tables(path: Path) -> Iterator[tuple[str, _Rows]]:
    """Each list of rows in the file, with the --rows that it needs."""
    if not path.is_file():  # a pipe cannot be read again
        return
    with path.open(encoding=ENCODING, newline="") as file:
        stream = JsonStream(file, str(path))
        if stream.peek() not in ("{", "["):
            file.seek(0)
            lines = file.read(_SAMPLED_TEXT).splitlines()[:_SAMPLED_ROWS] or [""]
            table = csv.DictReader(lines, delimiter=max(SEPARATORS, key=lines[0].count))
            yield "", [{name: cell for name, cell in row.items() if name} for row in table]
            return
        values = [stream.value()]
        while stream.peek() and len(values) < _SAMPLED_ROWS:
            values.append(stream.value())
    if len(values) > 1:
        yield "", [value for value in values if isinstance(value, dict)]
    for where in _places(values[0], "", _DEEPEST):
        with suppress(InputError):
            found = [row for _, row in rows_at(path, values[0], where or "@", Selection())]
            is_usual = (
                len(values) == 1 and where in ("", "results") and isinstance(_at(values[0], where), list)
            )
            yield "" if is_usual else where or "@", [row for row in found if isinstance(row, dict)]


def _at(document: Any, key: str) -> Any:
    return document[key] if key else document


def _places(value: Any, where: str, depth: int) -> Iterator[str]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield where + "[]" * ("[]" in where)
        # The lists of several models must not be pooled.
        step = "[0]" if columns_named("arm", list(value[0])) else "[]"
        yield from _places_below(value[0], where + step, depth)
    elif isinstance(value, dict):
        if len(value) > 1 and len(set(map(_shape, value.values()))) == 1 and "[]" not in where:
            yield where
        yield from _places_below(value, where, depth)


def _shape(value: Any) -> type:
    return float if type(value) is int else type(value)


def _places_below(value: dict[str, Any], where: str, depth: int) -> Iterator[str]:
    nested = ((key, inner) for key, inner in value.items() if isinstance(inner, list | dict))
    for key, inner in islice(nested, _SAMPLED_KEYS if depth else 0):
        step = key if key.isascii() and key.isidentifier() else json.dumps(key)
        yield from _places(inner, f"{where}.{step}" if where else step, depth - 1)


def _result(rows: _Rows) -> str | None:
    def holds_rewards(name: str) -> bool:
        with suppress(ValueError):
            return {cells.reward(row.get(name), name) for row in rows} != {None}
        return False

    names = dict.fromkeys(name for row in rows for name in row)
    fitting = [name for name in names if not may_name_a_task(name) and holds_rewards(name)]
    fitting = [name for name in fitting if not columns_named("trial", [name])]
    likely = [name for name in fitting if _LIKE_A_RESULT.search(name.lower())]
    # Settings are true or false as well, but are the same in every row.
    varying = [name for name in fitting if len({str(row.get(name)) for row in rows}) > 1]
    return next(iter([*columns_named("result", fitting), *likely, *varying]), None)


def _task(rows: _Rows, result: str) -> str | None:
    labels = [
        name
        for name in rows[0]
        if name != result and all(type(row.get(name)) in (str, int) and row[name] != "" for row in rows)
    ]
    varying = [name for name in labels if len({row[name] for row in rows}) > 1 or len(rows) == 1]
    return min(
        varying,
        key=lambda name: (
            not names_a_task([name]),
            not may_name_a_task(name),
            not _LIKE_A_TASK.search(name.lower()),
        ),
        default=None,
    )
