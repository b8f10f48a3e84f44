"""Run a harness that is a class or an object: `audit_python.py FILE:NAME`, with `tasks` to list its ids."""

from __future__ import annotations

import gc
import hashlib
import importlib
import json
import os
import sys
import traceback
from typing import Any

from audit_steps import Steps, write_file

_LARGEST_KEPT_STATE = 32 << 20


def _load(place: str) -> Any:
    where, _, name = place.rpartition(":")
    sys.path.insert(0, os.getcwd())
    if where.endswith(".py"):
        if not os.path.isfile(where):
            sys.exit(f"There is no {where} in {os.getcwd()}. Mend `python`, or `copy` under [machine].")
        folder, file = os.path.split(os.path.abspath(where))
        sys.path.insert(0, folder)
        where = file[: -len(".py")]
    try:
        module = importlib.import_module(where)
    except ModuleNotFoundError as error:
        sys.exit(
            f"{place}: {error} in {sys.executable}. Mend `python`, install the module, "
            "or `copy` it under [machine]."
        )
    if not hasattr(module, name):
        sys.exit(f"{place}: {where} defines no {name}. Name your class, or an object of it.")
    harness = getattr(module, name)
    harness = harness() if isinstance(harness, type) else harness
    for method in ("tasks", "reset", "run"):
        if not callable(getattr(harness, method, None)):
            sys.exit(f"{place} has no method `{method}`. It needs tasks(), reset(task) and run(task, idle).")
    return harness


def _plain(value: Any) -> Any:
    """For what JSON has no form of."""
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    raise TypeError(f"state() must give JSON values, and gave a {type(value).__name__}.")


class _Episodes:
    def __init__(self, place: str) -> None:
        self.steps = Steps(self._perform)
        self._harness = _load(place)
        self.steps.harness = {type(self._harness).__name__: self._harness}
        self._tasks = {str(task).strip(): task for task in self._harness.tasks()}

    def _perform(self, step: Any, following: Any) -> dict[str, Any]:
        harness, result = self._harness, {}
        try:
            task = self._tasks[step["task"]]
            harness.reset(task)
            if callable(getattr(harness, "state", None)):  # many an environment has an attribute of that name
                result["state"] = self._digest(harness.state())
            return {**result, "reward": _reward(harness.run(task, step["is_idle"]))}
        except (Exception, SystemExit) as error:
            last_line = traceback.format_exception_only(type(error), error)[-1].strip()
            return {**result, "error": last_line[:500], "output": traceback.format_exc()[-4000:]}

    def _digest(self, state: Any) -> str:
        text = json.dumps(state, default=_plain)
        # The order of a dictionary's keys is no part of the state. They can be sorted once they are all text.
        text = json.dumps(json.loads(text), sort_keys=True)
        digest = hashlib.sha256(text.encode()).hexdigest()
        if self.steps.plan["keeps_states"] and len(text) <= _LARGEST_KEPT_STATE:
            write_file(f"state-{digest}", text)
        return digest


def _reward(value: Any) -> float:
    if not hasattr(value, "__float__") or not 0 <= float(value) <= 1:
        raise ValueError(f"run() must give a reward between 0 and 1, and gave {value!r:.80}.")
    return float(value)


def main(place: str, *words: str) -> None:
    if words == ("tasks",):
        # Whatever the harness prints as it loads must not be taken for an id.
        ids = os.dup(1)
        os.dup2(2, 1)
        with open(ids, "w", encoding="utf-8") as file:
            file.writelines(f"{task}\n" for task in _load(place).tasks())
        return
    episodes = _Episodes(place)
    gc.freeze()  # or each fork's first collection would copy the whole process
    episodes.steps.take(episodes.steps.all)


if __name__ == "__main__":
    main(*sys.argv[1:])
