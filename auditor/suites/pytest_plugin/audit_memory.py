"""What a test changed in its process: variables, the working folder, modules and their globals.

None of the project's code runs here, and none of its objects is kept alive: only identities are compared.
"""

from __future__ import annotations

import os
import sys
from collections import deque
from contextlib import suppress
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

_PROJECT = os.getcwd() + os.sep
_MOST_CHANGES, _MOST_ITEMS, _DEPTH = 50, 200, 3
_SCALARS = (type(None), bool, int, float, str, bytes)
_CONTAINERS = (dict, list, set, deque)
_OURS = ("_pytest", "pytest", "pluggy", "audit_", "__main__", "coverage")
_CHANGED_BY_PYTEST = ("sys.last_", "sys.stdout", "sys.stderr", "sys.stdin", "warnings.")
_ABSENT = object()


def _mark(value: Any) -> object:
    return value if type(value) in _SCALARS else id(value)


def _add(found: dict[str, object], name: str, value: Any, depth: int, seen: set[int]) -> None:
    found[name] = _mark(value)
    kind = type(value)
    if kind in _SCALARS or id(value) in seen or issubclass(kind, (ModuleType, FunctionType)):
        return
    seen.add(id(value))
    for container in (known for known in _CONTAINERS if issubclass(kind, known)):
        items = dict.values(value) if container is dict else container.__iter__(value)
        found[name] = (
            id(value),
            container.__len__(value),
            [_mark(item) for item in islice(items, _MOST_ITEMS)],
        )
    if depth:
        with suppress(AttributeError, TypeError):
            is_class = issubclass(kind, type)
            for key, held in list((type if is_class else object).__getattribute__(value, "__dict__").items()):
                if not str(key).startswith("__") and key != "pytestmark":
                    _add(found, f"{name}.{key}", held, depth - 1, seen)


def snapshot() -> list[dict[str, object]]:
    """By name: the project's state, the process's, and other modules' globals."""
    project: dict[str, object] = {}
    process: dict[str, object] = {f"${name}": value for name, value in os.environ.items()}
    process.pop("$PYTEST_CURRENT_TEST", None)
    process["sys.path"], process["the working folder"] = list(sys.path), None
    with suppress(OSError):
        process["the working folder"] = os.getcwd()
    others: dict[str, object] = {}
    seen: set[int] = set()
    for name, module in sorted(sys.modules.items(), key=lambda entry: entry[0]):
        if name.startswith(_OURS) or type(module) is not ModuleType:
            continue
        others[f"sys.modules[{name!r}]"] = id(module)
        is_own = str(vars(module).get("__file__")).startswith(_PROJECT)
        for key, value in list(vars(module).items()):
            if key.startswith(("__", "@")) or type(value) is ModuleType:
                continue
            if is_own:
                _add(project, f"{name}.{key}", value, _DEPTH, seen)
            elif not key.startswith("_"):
                others[f"{name}.{key}"] = _mark(value)
    return [project, process, others]


def changes(before: list[dict[str, object]], after: list[dict[str, object]]) -> list[str]:
    """The likeliest carriers first. What another package only gained, as by an import, is left out."""
    found: list[str] = []
    for old, new, counts_gains in zip(before, after, (True, True, False)):  # noqa: B905 - Python 3.7
        names = {**old, **new} if counts_gains else old
        found += [name for name in names if _differs(old.get(name, _ABSENT), new.get(name, _ABSENT))]
    changed = set(found)

    def is_part_of_another(name: str) -> bool:
        owner = name.rpartition(".")[0]
        return owner in changed or f"sys.modules[{owner!r}]" in changed

    kept = (name for name in found if not (name.startswith(_CHANGED_BY_PYTEST) or is_part_of_another(name)))
    return list(islice(kept, _MOST_CHANGES))


def _differs(old: object, new: object) -> bool:
    return old is not new and old != new
