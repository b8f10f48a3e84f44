"""Tell what kind of suite a path is, read it, and check what no single format can."""

import difflib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from auditor.errors import InputError
from auditor.model.suite import Suite, Task
from auditor.suites import swebench
from auditor.suites.dataset_settings import DatasetSettings
from auditor.suites.environment import refuse_unset
from auditor.suites.harbor.finding import task_folders
from auditor.suites.harness import ListTasks, refuse_to_list
from auditor.suites.task_list import read_task_list
from auditor.suites.text import read_values
from auditor.suites.toml import read_tables, suite_of
from auditor.suites.toml_tables import SettingsFile
from auditor.suites.tracking import Track, untracked

_TASK_LISTS = (".json", ".jsonl", ".ndjson")


def load_suite(
    path: str | Path,
    *,
    list_tasks: ListTasks = refuse_to_list,
    image: str | None = None,
    tasks: Sequence[str] = (),
    track: Track = untracked,
    harbor_arguments: Sequence[str] | None = None,
) -> Suite:
    """With `harbor_arguments`, Harbor runs every task."""
    if image and harbor_arguments is not None:
        raise InputError("Harbor runs each task on its own image. Leave out --image.")
    try:
        suite = _Reader(image, track, list_tasks, harbor_arguments, tasks).read(Path(path))
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read: {error.strerror}. Check the path and its permissions."
        ) from None
    if harbor_arguments is not None and not suite.harbor:
        raise InputError(f"{path} is not a folder of Harbor tasks. Leave out --harness harbor.")
    return narrow(suite, image, tasks)


def narrow(suite: Suite, image: str | None, tasks: Sequence[str]) -> Suite:
    """`image` replaces the suite's own; `tasks` are ids or globs, and keep the suite's order."""
    suite = suite.with_tasks(select_tasks(suite, tasks)) if tasks else suite
    if image and (suite.machines[0].is_host or suite.harbor):
        raise InputError(
            f"{suite.path}: its harness runs on this host, in no image of ours. Leave out --image."
        )
    if image:
        replaced = {"image": image, "dockerfile": None, "pinned_to": None}
        machines = tuple(machine.model_copy(update=replaced) for machine in suite.machines)
        suite = suite.model_copy(update={"machines": machines})
    # In a dataset, a variable that one task lacks costs only that task.
    if not suite.is_dataset:
        refuse_unset(suite)
    return suite


class _Reader(NamedTuple):
    image: str | None
    track: Track
    list_tasks: ListTasks
    harbor_arguments: Sequence[str] | None
    patterns: Sequence[str]

    def read(self, path: Path, settings: DatasetSettings | None = None) -> Suite:
        """`settings` are given when the user named a settings file, and `path` is its dataset."""
        if not path.exists():
            raise InputError(
                f"{path} does not exist. Name a suite file or folder, or start one with `audit init`."
            )
        if (path / "audit.toml").exists() and not settings:
            return self._read_toml(path / "audit.toml")
        if path.is_dir() or path.name == "task.toml":
            return self._read_folder(path if path.is_dir() else path.parent, settings)
        if path.suffix == ".py":
            raise InputError(
                f"{path} is not a suite file. To audit the tests in it, put --pytest before it. "
                "For a task of Inspect's, add --harness inspect."
            )
        is_parquet, is_list = path.suffix.lower() == ".parquet", path.suffix.lower() in _TASK_LISTS
        values = []
        if is_parquet:
            values = swebench.read_parquet(path)
        elif is_list:
            values = read_values(path)
        if is_parquet or swebench.holds_instances(values):
            return swebench.read_instances(path, values, settings or DatasetSettings.beside(path))
        if settings:
            raise InputError(
                f"{settings.path}: {path} holds neither Harbor tasks nor SWE-bench instances. Mend `dataset`."
            )
        return read_task_list(path, values) if is_list else self._read_toml(path)

    def _read_toml(self, path: Path) -> Suite:
        parsed = read_tables(path)
        if not isinstance(parsed, SettingsFile):
            return suite_of(path, parsed, self.list_tasks)
        settings = DatasetSettings(path, parsed)
        return self.read(settings.dataset, settings)

    def _read_folder(self, path: Path, settings: DatasetSettings | None) -> Suite:
        if any(task_folders(path)):
            # Imported late: its libraries and models would slow the start of every other audit.
            from auditor.suites.harbor.reading import read_harbor

            settings = settings or DatasetSettings.beside(path)
            return read_harbor(path, self.image, self.track, settings, self.harbor_arguments, self.patterns)
        if (path / "task.yaml").exists() or any(path.glob("*/task.yaml")):
            raise InputError(
                f"{path} is in Terminal-Bench 1's format. Convert it with `harbor task migrate`."
            )
        if below := sorted(path.glob("*/audit.toml")):
            raise InputError(
                f"{path} holds neither audit.toml nor Harbor tasks. Did you mean {below[0].parent}?"
            )
        raise InputError(
            f"{path} holds neither audit.toml nor Harbor tasks (folders with a task.toml). "
            "Name a suite file, use --pytest for Python tests, or start with `audit init`."
        )


def select_tasks(suite: Suite, patterns: Sequence[str]) -> list[Task]:
    ids = [task.id for task in suite.tasks]
    known, chosen = set(ids), set[str]()
    for pattern in patterns:
        matching = [pattern] if pattern in known else [task for task in ids if fnmatchcase(task, pattern)]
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
    return [task for task in suite.tasks if task.id in chosen]
