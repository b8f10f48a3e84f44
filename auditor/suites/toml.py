"""Read audit.toml."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from auditor.errors import InputError
from auditor.model import suite as model
from auditor.suites.harness import ListTasks, harness_suite
from auditor.suites.mistakes import refuse_duplicates, refuse_too_many
from auditor.suites.text import parse_toml, read_text
from auditor.suites.toml_tables import (
    MachineTable,
    MountTable,
    SettingsFile,
    SharedTable,
    SuiteFile,
    TaskTable,
    describe,
)

SETTINGS_SUFFIX = ".audit.toml"


def read_tables(path: Path) -> SuiteFile | SettingsFile:
    text = read_text(path)
    data = parse_toml(path, text)
    refuse_too_many(path, data.get("task"))
    is_settings = "dataset" in data or (path.name.endswith(SETTINGS_SUFFIX) and not _describes_tasks(data))
    try:
        return (SettingsFile if is_settings else SuiteFile).model_validate(data)
    except ValidationError as error:
        raise InputError(f"{path}{describe(error, text, data)}") from None


def _describes_tasks(data: dict[str, Any]) -> bool:
    tasks = data["task"] if isinstance(data.get("task"), list) else []
    return "harness" in data or any(isinstance(task, dict) and "test" in task for task in tasks)


def suite_of(path: Path, parsed: SuiteFile, list_tasks: ListTasks) -> model.Suite:
    spec = _machine(parsed.machine, path).model_copy(
        update={"shared": shared_of(parsed.shared, path), "concurrency": parsed.concurrency}
    )
    name = parsed.name or (path.resolve().parent.name if path.name == "audit.toml" else path.stem)
    if parsed.harness:
        return harness_suite(path, name, parsed, spec, list_tasks)
    if not parsed.task:
        raise InputError(
            f"{path} has no tasks. Add a [[task]] table with an id and a test, or try `audit init`."
        )
    refuse_duplicates(
        path, [(table.id, f"task number {number}") for number, table in enumerate(parsed.task, 1)]
    )
    if all(task.exclude for task in parsed.task):
        raise InputError(f"{path}: every task is excluded. Remove `exclude` from one.")
    return model.Suite(
        name=name,
        path=str(path.resolve()),
        protocol=parsed.protocol or ("reused" if spec.reset else "fresh"),
        machines=(spec,),
        tasks=tuple(_task(table) for table in parsed.task if not table.exclude),
        excluded={table.id: table.exclude for table in parsed.task if table.exclude},
        private_paths=(str(path.resolve()),),
    )


def _task(table: TaskTable) -> model.Task:
    setup, solution, test = (
        model.Phase(script=script, timeout=table.timeout)
        for script in (table.setup, table.solution, table.test)
    )
    return model.Task(
        id=table.id,
        prompt=table.prompt,
        setup=setup,
        solution=solution,
        test=test,
        waivers={str(check): reason for check, reason in table.waive.items()},
    )


def shared_of(tables: list[SharedTable], path: Path) -> tuple[model.Shared, ...]:
    for number, table in enumerate(tables):
        place = f"{path}, shared {table.name!r}"
        if any(earlier.name == table.name for earlier in tables[:number]):
            raise InputError(f"{place}: an earlier [[shared]] has that name. Rename one.")
        if not table.reset and (table.dump or not table.covers):
            raise InputError(
                f"{place}: `reset` is missing. Add it or, for a service that no task can change, "
                "give only `name` and `covers`."
            )
    return tuple(model.Shared(**table.model_dump(), folder=str(path.resolve().parent)) for table in tables)


def _existing(path: Path, key: str, relative: str, is_folder: bool = True) -> Path:
    found = Path(os.path.realpath(path.parent / relative))  # `resolve` raises on a loop of links
    if not (found.is_dir() if is_folder else found.is_file()):
        kind = "folder" if is_folder else "file"
        raise InputError(
            f'{path}, [machine]: {key} = "{relative}", but there is no {kind} {found}. '
            "Paths are relative to this file."
        )
    return found


def mounts_of(tables: list[MountTable], path: Path) -> tuple[model.Mount, ...]:
    targets = [mount.target for mount in tables]
    if "/" in targets or len(set(targets)) < len(targets):
        raise InputError(
            f"{path}, [machine]: each mount needs a target of its own, other than /. Mend `mounts`."
        )
    return tuple(
        model.Mount(target=table.target, source=table.source and str(_existing(path, "source", table.source)))
        for table in tables
    )


def _machine(table: MachineTable, path: Path) -> model.MachineSpec:
    def refuse(cause: str) -> InputError:
        return InputError(f"{path}, [machine]: {cause}")

    commands = {"create": table.create, "exec": table.exec, "destroy": table.destroy}
    if any(commands.values()) and (lacking := [key for key, value in commands.items() if not value]):
        raise refuse(f"a command machine needs create, exec and destroy. Add {' and '.join(lacking)}.")
    if table.image and table.dockerfile:
        raise refuse("image and dockerfile are both set. Keep one.")
    if table.memory and table.memory_guaranteed and table.memory_guaranteed > table.memory:
        raise refuse("memory_guaranteed is above memory, the kill threshold. Lower it.")
    files = None
    if table.copy_from:
        folder, own = _existing(path, "copy", table.copy_from), path.resolve()
        ignore = (str(own.relative_to(folder)),) if own.is_relative_to(folder) else ()
        files = model.Upload(folder=str(folder), ignore=ignore)
    allow = table.network.allow
    network: model.Network = "open"
    if allow is not None:
        network = "allow" if allow else "none"
    return model.MachineSpec(
        image=table.image,
        dockerfile=table.dockerfile and str(_existing(path, "dockerfile", table.dockerfile, is_folder=False)),
        sandbox=model.SandboxCommands.model_validate({**commands, "folder": str(path.resolve().parent)})
        if table.create
        else None,
        workdir=table.workdir,
        files=files,
        setup=table.setup or None,
        reset=table.reset or None,
        reset_timeout=table.reset_timeout,
        env=table.env,
        limits=model.Limits.model_validate(table, from_attributes=True),
        network=network,
        allowed_hosts=tuple(allow or ()),
        mounts=mounts_of(table.mounts, path),
    )
