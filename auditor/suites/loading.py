"""Tell what kind of suite a path is, read it, and check what no single format can."""

import difflib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from auditor.errors import InputError
from auditor.suites.environment import fill, tables
from auditor.suites.model import Suite
from auditor.suites.pytest_tests import Collector, read_pytest
from auditor.suites.toml import read_toml


def load_suite(
    path: str | Path,
    *,
    collector: Collector | None = None,
    image: str | None = None,
    tasks: Sequence[str] = (),
) -> Suite:
    """With a `collector`, `path` names pytest's tests."""
    suite = read_pytest(str(path), image, collector) if collector else _read(Path(path), image)
    suite = _select(suite, tasks) if tasks else suite
    if image:
        machines = tuple(it.model_copy(update={"image": image, "dockerfile": None}) for it in suite.machines)
        suite = suite.model_copy(update={"machines": machines})
    try:
        for env in tables(suite):
            fill(env)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return suite


def _read(path: Path, image: str | None) -> Suite:
    if not path.exists():
        raise InputError(
            f"{path} does not exist. Name a suite file or folder, or start one with `audit init`."
        )
    if path.is_dir():
        if not (path / "audit.toml").exists():
            raise InputError(
                f"{path} holds no audit.toml. Name a suite file, or start one with `audit init`."
            )
        path /= "audit.toml"
    return read_toml(path)


def _select(suite: Suite, patterns: Sequence[str]) -> Suite:
    ids = [task.id for task in suite.tasks]
    chosen: set[str] = set()
    for pattern in patterns:
        matching = [pattern] if pattern in ids else [it for it in ids if fnmatchcase(it, pattern)]
        if pattern in suite.not_audited:
            raise InputError(f"{suite.path}: {pattern} cannot be audited. {suite.not_audited[pattern]}")
        if pattern in suite.excluded:
            raise InputError(
                f"{suite.path}: {pattern} is excluded ({suite.excluded[pattern]}). "
                "Remove its `exclude` to run it."
            )
        if not matching:
            near = difflib.get_close_matches(pattern, ids, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else "--dry-run lists the tasks."
            raise InputError(f"{suite.path}: no task matches {pattern!r}. {hint}")
        chosen.update(matching)
    tasks = [task for task in suite.tasks if task.id in chosen]
    used = list(dict.fromkeys(task.machine for task in tasks))
    return suite.model_copy(
        update={
            "tasks": tuple(task.model_copy(update={"machine": used.index(task.machine)}) for task in tasks),
            "machines": tuple(suite.machines[number] for number in used),
        }
    )
