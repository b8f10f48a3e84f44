"""Make pytest a harness, which takes the auditor's steps in the place of its own loop.

A task is a test, or a test file: that one is only imported.
"""

from __future__ import annotations

import gc
import re
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any

import pytest
from audit_forks import Checkpoint, in_fork
from audit_memory import Undo
from audit_plugin import failures, id_of, is_in_skipped_file, skipped_tests
from audit_steps import Steps

_OUTPUT_KEPT = 4000
_FRAME_OF_PYTEST = re.compile(r'  File "[^"]*/(_pytest|pluggy)/.*\n(    .*\n)*')


def _file_of(step: Any) -> str:
    return str(step["task"].partition("::")[0])


def _forget(fixture: Any) -> None:
    """Without its teardown, since this is a fork and the parent still uses it."""
    fixture.cached_result = None
    fixture._finalizers.clear()


class _Tests:
    session: Any

    def __init__(self) -> None:
        self.steps = Steps(self._perform)
        self.steps.further_changes = self._fixtures
        self._items: dict[str, Any] = {}
        self._collected: set[str] = set()
        self._latest: Any = None
        self._has_kept_fixtures = False

    def collected_first(self) -> list[Any]:
        """To see what an import changes, it has to come after the others."""
        return [
            step for step in self.steps.all if "::" in step["task"] or not self.steps.plan["names_variables"]
        ]

    def run(self) -> None:
        steps, plan = self.steps.all, self.steps.plan
        if plan["names_variables"] or not all(step["is_forked"] for step in steps):
            self._run(self.collected_first(), steps)
            return
        # A test that is alone must not meet what another file does as it is imported.
        self.steps.look_for_helpers()
        checkpoint = Checkpoint(plan["paths"])
        for _, group in groupby(steps, _file_of):
            own = list(group)
            in_fork(partial(self._run, own, own))
            checkpoint.put_back()

    def _run(self, collected: list[Any], steps: list[Any]) -> None:
        self._collect(collected)
        if any(step["is_forked"] for step in steps):
            gc.freeze()  # or each fork's first collection would copy the whole process
        self.steps.take(steps)

    def _collect(self, steps: list[Any]) -> None:
        files = [file for file in dict.fromkeys(map(_file_of, steps)) if file not in self._collected]
        if files:
            self._collected.update(files)
            items = self.session.perform_collect([f"./{file}" for file in files])
            self._items.update({id_of(item): item for item in reversed(items)})

    def _perform(self, step: Any, following: Any) -> dict[str, Any]:
        self._collect([step])
        item = self._items.get(step["task"])
        if item is None:
            is_skipped = is_in_skipped_file(step["task"], self.session)
            if is_skipped or "::" not in step["task"]:
                return {"reward": 1, "is_skipped": is_skipped}
            return {"reward": 0, "output": "pytest did not collect it."}
        next_item = following and self._items.get(following["task"])
        if self._has_kept_fixtures:
            with suppress(Exception):  # before version 6.3, pytest does this itself
                self.session._setupstate.teardown_exact(item)
        if step["is_forked"]:
            next_item = self._shared_with_latest(item)
        elif following and following["is_forked"]:
            # Each fork may need other fixtures of this test's, so they all stay for now.
            next_item = item.parent
        self._has_kept_fixtures, self._latest = next_item is item.parent, item
        item.ihook.pytest_runtest_protocol(item=item, nextitem=next_item)
        failure = failures.pop(item.nodeid, None)
        output, is_skipped = (
            _FRAME_OF_PYTEST.sub("", failure or "")[-_OUTPUT_KEPT:],
            item.nodeid in skipped_tests,
        )
        return {"reward": int(failure is None), "output": output, "is_skipped": is_skipped}

    def _shared_with_latest(self, item: Any) -> Any:
        """A fork must not tear down what its parent still uses, which is this node and those above it."""
        kept = self._latest.listchain() if self._has_kept_fixtures else []
        return next((node for node in reversed(item.listchain()) if node in kept), None)

    def _fixtures(self) -> dict[str, list[Undo]]:
        """The latest test's fixtures that outlive it. To put one back is to have it made again."""
        definitions = getattr(getattr(self._latest, "_fixtureinfo", None), "name2fixturedefs", {})
        return {
            f"the fixture {name}": [partial(_forget, definition) for definition in own]
            for name, own in definitions.items()
            if any(getattr(definition, "cached_result", None) for definition in own)
        }


_tests = _Tests()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> None:
    """pytest then loads the conftest.py of just these files, as if they had been named when it started."""
    files = list(dict.fromkeys(f"./{_file_of(step)}" for step in _tests.collected_first()))
    early_config.known_args_namespace.file_or_dir = files
    args += files


@pytest.hookimpl(tryfirst=True)
def pytest_collection() -> bool:
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: Any) -> bool:
    _tests.session = session
    _tests.run()
    return True
