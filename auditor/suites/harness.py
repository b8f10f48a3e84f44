"""A suite whose tasks only the user's own harness can run."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from auditor.errors import InputError
from auditor.model.suite import Harness, MachineSpec, Phase, Suite, Task
from auditor.suites.in_process_files import IN_PROCESS
from auditor.suites.mistakes import refuse_duplicates, refuse_too_many
from auditor.suites.project import is_shared_folder, project_files
from auditor.suites.toml_tables import HarnessTable, SuiteFile

ListTasks = Callable[[Suite, str], str]
"""Runs a command where the suite's harness runs, and returns what it printed."""


def refuse_to_list(suite: Suite, command: str) -> str:
    raise InputError(f"{suite.path}: its tasks cannot be listed here. Use auditor.load_suite.")


def harness_suite(
    path: Path, name: str, parsed: SuiteFile, spec: MachineSpec, list_tasks: ListTasks
) -> Suite:
    table = parsed.harness
    assert table is not None
    _refuse_what_has_no_effect(path, parsed)
    settings, tasks = table.model_dump(exclude={"python", "tasks", "waive"}), table.tasks
    if table.python:
        table = table.model_copy(update={"python": table.python.strip()})
        settings |= _python_settings(path, table)
        tasks, spec = f"{settings['run']} tasks", _with_its_code(path, table, spec)
    if tasks is None or settings["run"] is None:
        raise InputError(
            f"{path}, [harness]: `{'run' if settings['run'] is None else 'tasks'}` is missing. "
            "Give `run` and `tasks`, or a class as `python`."
        )
    harness = Harness(**settings, folder=str(path.resolve().parent))
    suite = Suite(
        name=name,
        path=str(path.resolve()),
        protocol="reused",
        machines=(spec.model_copy(update={"harness": harness}),),
        tasks=(),
        private_paths=(str(path.resolve()),),
    )
    ids = list_tasks(suite, tasks).splitlines() if isinstance(tasks, str) else tasks
    return with_tasks(suite, ids, {str(check): reason for check, reason in table.waive.items()})


def _python_settings(path: Path, table: HarnessTable) -> dict[str, object]:
    assert table.python is not None
    if key := min(table.model_fields_set & {"run", "tasks", "idle", "scorer"}, default=None):
        raise InputError(f"{path}, [harness]: the class of `python` takes the place of `{key}`. Remove one.")
    where, _, name = table.python.rpartition(":")
    if not (where and name.isidentifier()):
        raise InputError(
            f'{path}, [harness]: python = "{table.python}" names no class. Write it as "shop.py:Shop".'
        )
    folder, upload = (IN_PROCESS.folder, None) if table.on == "host" else (IN_PROCESS.target, IN_PROCESS)
    run = shlex.join(["python3", "-B", f"{folder}/audit_python.py", table.python])
    return {"kind": "python", "run": run, "upload": upload}


def _with_its_code(path: Path, table: HarnessTable, spec: MachineSpec) -> MachineSpec:
    """Unless the suite says what to copy, a file beside it comes with the whole of their folder."""
    folder, file = path.resolve().parent, (table.python or "").rpartition(":")[0]
    if spec.files or table.on == "host" or os.path.isabs(file) or not os.path.isfile(folder / file):
        return spec
    if is_shared_folder(folder):
        raise InputError(
            f"{path} lies directly in {folder}, all of which would be copied into every machine. "
            f"Move it and {file} into a folder of their own."
        )
    files = project_files(folder)
    return spec.model_copy(update={"files": files.model_copy(update={"ignore": (*files.ignore, path.name)})})


def with_tasks(suite: Suite, listed: Sequence[str], waivers: dict[str, str]) -> Suite:
    path, harness = Path(suite.path), suite.machines[0].harness
    assert harness is not None
    stripped = (line.strip("\ufeff").strip() for line in listed)
    ids = [task for task in stripped if task]
    if not ids:
        raise InputError(f"{path}, [harness]: `tasks` gives no id. List them, or mend its command.")
    refuse_too_many(path, ids)
    refuse_duplicates(path, [(task, f"task number {number}") for number, task in enumerate(ids, 1)])
    if odd := next((task for task in ids if len(task.splitlines()) > 1), None):
        raise InputError(f"{path}: the id {odd!r} holds a line break, so no list can name it. Rename it.")
    run, test = Phase(script=harness.run, timeout=harness.timeout), Phase(timeout=harness.timeout)
    tasks = (Task(id=task, solution=run, test=test, graded_by="harness", waivers=waivers) for task in ids)
    return suite.model_copy(update={"tasks": tuple(tasks)})


def _refuse_what_has_no_effect(path: Path, parsed: SuiteFile) -> None:
    assert parsed.harness is not None
    if parsed.task:
        raise InputError(f"{path} has both [harness] and [[task]]. Keep one.")
    if parsed.machine.reset or parsed.protocol == "fresh":
        key = "`reset` under [machine]" if parsed.machine.reset else "`protocol`"
        raise InputError(f"{path}: a [harness] does its own work between tasks. Remove {key}.")
    if parsed.harness.python and parsed.concurrency > 1:
        raise InputError(
            f"{path}: a `python` harness runs one task at a time. Remove `concurrency`, or give a `run` "
            "command that overlaps tasks."
        )
    given = parsed.machine.model_dump(exclude_unset=True, by_alias=True).keys() - {"env"}
    if given and parsed.harness.on == "host":
        raise InputError(
            f"{path}, [machine]: `{min(given)}` has no effect on a harness that runs on the host. "
            'Remove it, or set on = "machine".'
        )
