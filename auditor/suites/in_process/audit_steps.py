"""Take the steps that $AUDIT_STEPS holds, and write a line of results for each.

auditor/runners/in_process.py writes the one and reads the other. pytest and a harness that is a class differ
only in how one task is performed.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from audit_forks import Checkpoint, in_fork
from audit_memory import Memory, Undo

_MOST_CHANGES, _MOST_LOST_FORKS, _MOST_IN_ONE_FORK = 50, 3, 50
_RESULTS = os.environ.get("AUDIT_RESULTS", "")
# A task may leave others in their places.
_open, _write, _close, _dumps, _clock = os.open, os.write, os.close, json.JSONEncoder().encode, time.monotonic


def write_file(name: str, text: str, flags: int = os.O_TRUNC) -> None:
    file = _open(f"{_RESULTS}/{name}", os.O_WRONLY | os.O_CREAT | flags, 0o666)
    _write(file, text.encode())
    _close(file)


class Steps:
    """A step has its `number`, `task`, `is_idle` and `is_forked`. A result has a `reward` or an `error`."""

    def __init__(self, perform: Callable[[Any, Any], dict[str, Any]]) -> None:
        """`perform` gets a step and the one that follows it, or None."""
        with open(os.environ["AUDIT_STEPS"], encoding="utf-8") as file:
            self.plan = json.load(file)
        self.all: list[Any] = self.plan["steps"]
        self.harness: Mapping[str, object] = {}
        self.further_changes: Callable[[], dict[str, list[Undo]]] = dict
        self._perform, self._lost_forks = perform, 0
        self._start = Checkpoint(()) if any(step["is_forked"] for step in self.all) else None

    def look_for_helpers(self) -> None:
        """All forks would share a process that was started as the code loaded, such as a database. So none is
        made then, and real starts take their place."""
        if self._start and self._start.changes():
            self._lost_forks = _MOST_LOST_FORKS

    def take(self, steps: Sequence[Any]) -> None:
        self.look_for_helpers()
        if self.plan["names_variables"]:
            self._name_variables(steps)
        elif all(step["is_forked"] for step in steps):
            self._each_alone(steps)
        elif self.plan["is_sweep"]:
            self._sweep(steps)
        else:
            self._in_turn(steps)

    def _timed(self, step: Any, following: Any = None) -> dict[str, Any]:
        began = _clock()
        return {**self._perform(step, following), "seconds": _clock() - began}

    def report(self, step: Any, result: Mapping[str, Any] | None) -> None:
        if result:
            write_file("steps", _dumps({**result, "number": step["number"]}) + "\n", os.O_APPEND)

    def _in_fork(
        self, work: Callable[[], dict[str, Any]], checkpoint: Checkpoint | None, steps: int = 1
    ) -> Any:
        """Forks that keep hanging, as on a lock that a thread held, would cost more than real starts."""
        if self._lost_forks >= _MOST_LOST_FORKS:
            return None
        result = in_fork(work, self.plan["fork_seconds"] * steps)
        self._lost_forks = 0 if result else self._lost_forks + 1
        if checkpoint:
            checkpoint.put_back()
        return result

    def _in_turn(self, steps: Sequence[Any]) -> None:
        checkpoint = None
        for place, step in enumerate(steps):
            if step["is_forked"]:
                checkpoint = checkpoint or Checkpoint(self.plan["paths"])
                self.report(step, self._in_fork(partial(self._timed, step), checkpoint))
            else:
                checkpoint = None
                self.report(step, self._timed(step, steps[place + 1] if place + 1 < len(steps) else None))

    def _sweep(self, steps: Sequence[Any]) -> None:
        """Each forked step is to meet just what the others have changed. Steps share a fork for as long as
        they pass and undo nothing. A result that may be due to that company is taken anew."""
        memory, checkpoint = Memory(self.harness, is_thorough=False), Checkpoint(self.plan["paths"])
        changers = [step for step in steps if not step["is_forked"]]
        for step, following in zip(changers, changers[1:]):  # noqa: B905, RUF007 - Python 3.7
            self.report(step, self._timed(step, following))
        # The last one tells which of all the changes have lasted.
        self.report(
            changers[-1],
            {**self._timed(changers[-1]), "changes": [*checkpoint.changes(), *memory.settings()]},
        )
        memory, checkpoint = Memory(self.harness, is_thorough=False), Checkpoint(self.plan["paths"])
        by_any_fork = in_fork(memory.losses) or set()

        def in_company(rest: Sequence[Any]) -> dict[str, Any]:
            for count, step in enumerate(rest):
                result = self._timed(step)
                is_usual = result.get("reward") == 1 and "state" not in result
                if count and not is_usual:
                    return {"taken": count}
                self.report(step, result)
                if not is_usual or checkpoint.changes() or memory.losses() - by_any_fork:
                    break
            return {"taken": count + 1}

        start = len(changers)
        while start < len(steps):
            rest = steps[start : start + _MOST_IN_ONE_FORK]
            done = self._in_fork(partial(in_company, rest), checkpoint, len(rest))
            start += done["taken"] if done else len(rest)

    def _each_alone(self, steps: Sequence[Any]) -> None:
        """Also notes what each changes. The first to leave certain files then runs after itself."""
        memory = Memory(self.harness, is_thorough=False) if self.plan["watches"] else None
        checkpoint = Checkpoint(self.plan["paths"])

        by_any_fork = set(in_fork(memory.settings) or ()) if memory else set()
        left_before: list[list[str]] = [[]]

        def watched(step: Any) -> dict[str, Any]:
            result = self._timed(step)
            changes = [name for name in (memory.settings() if memory else ()) if name not in by_any_fork]
            return {**result, "changes": changes[:_MOST_CHANGES]}

        for step in steps:
            result = self._in_fork(partial(watched, step), None)
            left = checkpoint.changes()
            if result and memory:
                result["changes"] = [*left[:_MOST_CHANGES], *result["changes"]]
                if left not in left_before:
                    left_before.append(left)
                    again = self._in_fork(partial(self._timed, step), None)
                    result["differs_again"] = _outcome(again) != _outcome(result)
            if left:
                checkpoint.put_back()
            self.report(step, result)

    def _name_variables(self, steps: Sequence[Any]) -> None:
        """Each forked step's result is the one that it has with the fewest variables put back."""
        targets = [step for step in steps if step["is_forked"]]
        checkpoint = Checkpoint(self.plan["paths"])
        clean = [_outcome(self._in_fork(partial(self._timed, step), checkpoint)) for step in targets]
        memory = Memory(self.harness, is_thorough=True)
        for place, step in enumerate(steps[: -len(targets)]):
            self.report(step, self._timed(step, steps[place + 1]))
        changes, checkpoint = {**memory.changes(), **self.further_changes()}, Checkpoint(self.plan["paths"])

        def put_back(names: Sequence[str], step: Any) -> dict[str, Any]:
            for name in names:
                for undo in changes[name]:
                    with suppress(Exception):
                        undo()
            return self._timed(step)

        def mends(step: Any, wanted: object, names: Sequence[str]) -> bool:
            return _outcome(self._in_fork(partial(put_back, names, step), checkpoint)) == wanted

        needed: list[str] = []
        for place, step in enumerate(targets):
            does_mend = partial(mends, step, clean[place])
            # The targets of one source mostly suffer from the same variables.
            needed = _fewest(needed if needed and does_mend(needed) else list(changes), does_mend)
            result = self._in_fork(partial(put_back, needed, step), checkpoint)
            self.report(step, result and {**result, "changes": needed})


def _outcome(result: Mapping[str, Any] | None) -> object:
    return result and (result.get("reward"), result.get("state"))


def _fewest(names: list[str], mends: Callable[[Sequence[str]], bool]) -> list[str]:
    """Empty if no variables mend the target. Of several that would each do, the first is taken."""
    # The project's own come first. Putting all of a library's variables back may break it.
    starts = (names[: 4**power] for power in range(1, len(names).bit_length() // 2 + 2))
    singles = ([name] for name in names[:_MOST_CHANGES])
    names = next(filter(mends, chain(starts, singles)), [])
    size = max(len(names) // 2, 1)
    while size:
        for start in reversed(range(0, len(names), size)):
            rest = names[:start] + names[start + size :]
            if rest and mends(rest):
                names = rest
        size //= 2
    return names if names and not mends([]) else []
