"""Make pytest a harness: run the tests that $AUDIT_TASKS lists in one process, and write their results."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any

import audit_memory
import pytest
from audit_plugin import id_of, is_in_skipped_file

_LONGEST_WATCHED_LIST = 13
"""Proofs use short lists. In a long one, looking at every module after each test would take too long."""

_RESULTS = os.environ["AUDIT_RESULTS"]
with open(os.environ["AUDIT_TASKS"], encoding="utf-8") as _file:
    _WANTED = _file.read().splitlines()
_failed: set[str] = set()
_changes: dict[str, list[str]] = {}
_open = open  # a test may leave another in its place
_dumps = json.dumps


def _write_result(test: str, has_passed: bool) -> None:
    with _open(f"{_RESULTS}/results.jsonl", "a") as file:
        file.write(_dumps({"task": test, "pass": has_passed}) + "\n")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(args: list[str]) -> None:
    args += dict.fromkeys(f"./{test.partition('::')[0]}" for test in _WANTED)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: Any) -> None:
    """This comes after every plug-in that shuffles or sorts the tests."""
    by_id = {id_of(item): item for item in reversed(session.items)}
    session.items[:] = [by_id[test] for test in _WANTED if test in by_id]
    for test in (wanted for wanted in _WANTED if wanted not in by_id):
        _write_result(test, is_in_skipped_file(test, session))


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed:
        _failed.add(report.nodeid)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: Any) -> Iterator[None]:
    test = id_of(item)
    before = audit_memory.snapshot() if len(_WANTED) <= _LONGEST_WATCHED_LIST else None
    yield
    _write_result(test, item.nodeid not in _failed)
    if before is not None:
        _changes[test] = audit_memory.changes(before, audit_memory.snapshot())
        with _open(f"{_RESULTS}/memory-changes", "w") as file:
            file.write(_dumps(_changes))
