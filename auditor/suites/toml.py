"""Read audit.toml."""

import difflib
import re
import tomllib
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import ErrorDetails

from auditor.errors import InputError
from auditor.suites import model
from auditor.suites.sizes import parse_size
from auditor.suites.text import read_text


def _machine_path(path: str) -> str:
    if not path.startswith("/") or ".." in path.split("/"):
        raise ValueError('must be an absolute path in the machine, such as "/cache"')
    if PurePosixPath(path).parts[1:2] in (("proc",), ("sys",), ("dev",)):
        raise ValueError("must not lie in /proc, /sys or /dev")
    return "/" + "/".join(PurePosixPath(path).parts[1:])


def _network(value: object) -> object:
    if isinstance(value, dict):
        return value
    if value not in ("none", "open"):
        raise ValueError('must be "none", "open" or { allow = ["api.example.com"] }')
    return {"allow": None if value == "open" else []}


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _scalar_as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int) else value


Text = Annotated[str, AfterValidator(_no_nul)]
Filled = Annotated[Text, AfterValidator(_not_blank)]
Script = Annotated[Text, Field(max_length=100_000)]
MachinePath = Annotated[Text, AfterValidator(_machine_path)]
Size = Annotated[int, BeforeValidator(parse_size), WithJsonSchema({"type": "string", "examples": ["4G"]})]
Env = dict[
    Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], Annotated[Text, BeforeValidator(_scalar_as_text)]
]
Host = Annotated[str, Field(pattern=r"^((\*\.)?[A-Za-z0-9_.-]+|[0-9A-Fa-f:.]+(/\d+)?)$")]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True, allow_inf_nan=False)


class MountTable(_Table):
    target: MachinePath
    source: Filled | None = None


class NetworkTable(_Table):
    allow: list[Host] | None


class MachineTable(_Table):
    image: Filled | None = None
    dockerfile: Filled | None = None
    create: Filled | None = None
    exec: Filled | None = None
    destroy: Filled | None = None
    workdir: MachinePath = model.DEFAULT_WORKDIR
    copy_from: Filled | None = Field(None, alias="copy")
    setup: Script | None = None
    reset: Script | None = None
    env: Env = {}
    cpus: float | None = Field(None, ge=0.01, le=4096)
    memory: Size | None = None
    memory_guaranteed: Size | None = None
    processes: int | None = Field(None, ge=1, le=4_000_000)
    disk: Size | None = None
    network: Annotated[
        NetworkTable, BeforeValidator(_network, json_schema_input_type=Literal["none", "open"] | NetworkTable)
    ] = NetworkTable(allow=[])
    mounts: list[MountTable] = []


class TaskTable(_Table):
    id: Annotated[Filled, BeforeValidator(_scalar_as_text)]
    prompt: str = ""
    setup: Script = ""
    solution: Script = ""
    test: Annotated[Script, AfterValidator(_not_blank)]
    timeout: float = Field(model.DEFAULT_TIMEOUT, gt=0, le=1e6)


class SuiteFile(_Table):
    name: Filled | None = None
    protocol: Literal["fresh", "reused"] | None = None
    machine: MachineTable = MachineTable()
    task: list[TaskTable] = []


_TABLES: dict[str | None, type[_Table]] = {
    None: SuiteFile,
    "machine": MachineTable,
    "mounts": MountTable,
    "network": NetworkTable,
    "task": TaskTable,
}


def read_toml(path: Path) -> model.Suite:
    text = read_text(path)
    try:
        data = tomllib.loads(text)
        parsed = SuiteFile.model_validate(data)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend it there and run again.") from None
    except ValidationError as error:
        first = min(error.errors(), key=lambda it: it["type"] != "extra_forbidden")
        raise InputError(f"{path}{_place(first, text, data)}: {_cause(first)}") from None
    if not parsed.task:
        raise InputError(
            f"{path} has no tasks. Add a [[task]] table with an id and a test, or try `audit init`."
        )
    spec = _machine(parsed.machine, path)
    return model.Suite(
        name=parsed.name or (path.resolve().parent.name if path.name == "audit.toml" else path.stem),
        path=str(path.resolve()),
        protocol=parsed.protocol or ("reused" if spec.reset else "fresh"),
        machines=(spec,),
        tasks=tuple(map(_task, parsed.task)),
        private_paths=(str(path.resolve()),),
    )


def _task(table: TaskTable) -> model.Task:
    setup, solution, test = (
        model.Phase(script=script, timeout=table.timeout)
        for script in (table.setup, table.solution, table.test)
    )
    return model.Task(id=table.id, prompt=table.prompt, setup=setup, solution=solution, test=test)


def _machine(table: MachineTable, path: Path) -> model.MachineSpec:
    def refuse(cause: str) -> InputError:
        return InputError(f"{path}, [machine]: {cause}")

    def existing(key: str, relative: str, is_folder: bool = True) -> Path:
        found = (path.parent / relative).resolve()
        if not (found.is_dir() if is_folder else found.is_file()):
            kind = "folder" if is_folder else "file"
            raise refuse(
                f'{key} = "{relative}", but there is no {kind} {found}. Paths are relative to this file.'
            )
        return found

    commands = {"create": table.create, "exec": table.exec, "destroy": table.destroy}
    if any(commands.values()) and (lacking := [key for key, value in commands.items() if not value]):
        raise refuse(f"a command machine needs create, exec and destroy. Add {' and '.join(lacking)}.")
    if table.image and table.dockerfile:
        raise refuse("image and dockerfile are both set. Keep one.")
    if table.memory and table.memory_guaranteed and table.memory_guaranteed > table.memory:
        raise refuse("memory_guaranteed is above memory, the kill threshold. Lower it.")
    targets = [mount.target for mount in table.mounts]
    if "/" in targets or len(set(targets)) < len(targets):
        raise refuse("each mount needs a target of its own, other than /. Mend `mounts`.")
    files = None
    if table.copy_from:
        folder, own = existing("copy", table.copy_from), path.resolve()
        ignore = (str(own.relative_to(folder)),) if own.is_relative_to(folder) else ()
        files = model.Upload(folder=str(folder), ignore=ignore)
    allow = table.network.allow
    return model.MachineSpec(
        image=table.image,
        dockerfile=table.dockerfile and str(existing("dockerfile", table.dockerfile, is_folder=False)),
        sandbox=model.SandboxCommands.model_validate({**commands, "folder": str(path.resolve().parent)})
        if table.create
        else None,
        workdir=table.workdir,
        files=files,
        setup=table.setup or None,
        reset=table.reset or None,
        env=table.env,
        limits=model.Limits.model_validate(table, from_attributes=True),
        network="open" if allow is None else "allow" if allow else "none",
        allowed_hosts=tuple(allow or ()),
        mounts=tuple(
            model.Mount(target=it.target, source=it.source and str(existing("source", it.source)))
            for it in table.mounts
        ),
    )


def _place(error: ErrorDetails, text: str, data: dict[str, Any]) -> str:
    """TOML keeps no positions, so the line is found by searching for the table and then the key."""
    table, *rest = error["loc"]
    lines, start, label = text.splitlines(), 0, ""
    headers = [n for n, line in enumerate(lines) if re.match(rf"\s*\[+\s*{re.escape(str(table))}\s*\]", line)]
    if table == "task" and rest and isinstance(index := rest.pop(0), int):
        start = headers[index] if index < len(headers) else 0
        task = data["task"][index]
        label = (
            f", task {task['id']!r}"
            if isinstance(task, dict) and "id" in task
            else f", task number {index + 1}"
        )
    elif rest:
        start, label = next(iter(headers), 0), f", [{table}]"
    key = re.escape(str(rest[0] if rest else table))
    found = (n for n in range(start, len(lines)) if re.match(rf"[\s\[\"']*{key}[\s\"']*[=\].]", lines[n]))
    return f", line {(start if error['type'] == 'missing' else next(found, start)) + 1}{label}"


def _cause(error: ErrorDetails) -> str:
    *above, key = [part for part in error["loc"] if isinstance(part, str) and part != "[key]"]
    if error["type"] == "missing":
        return f"`{key}` is missing. Add it."
    if error["type"] == "extra_forbidden":
        keys = {
            name: [field.alias or key for key, field in table.model_fields.items()]
            for name, table in _TABLES.items()
        }
        known = keys[above[-1] if above else None]
        if home := next((name for name in (None, "machine", "task") if key in keys[name]), False):
            return (
                f"unknown key `{key}` here. It belongs under {'[[task]]' if home == 'task' else '[machine]'}."
            )
        if key in keys[None]:
            return f"unknown key `{key}` here. It belongs at the top, before any table."
        if near := difflib.get_close_matches(key.lower(), known, n=1):
            return f"unknown key `{key}`. Did you mean `{near[0]}`?"
        return f"unknown key `{key}`. The keys here are {', '.join(known)}."
    if key == "task" and error["type"] == "list_type":
        return "write [[task]], with two brackets, above each task."
    if "env" in above and error["type"] == "string_pattern_mismatch":
        return f"`{key}` is not a name for an environment variable. Use letters, digits and _."
    if key == "allow" and error["type"] == "string_pattern_mismatch":
        return f"{error['input']!r} is not a host. Write a name such as api.example.com or *.example.com."
    message = re.sub(r"^(Value error, |Input |String )", "", error["msg"]).partition(" or instance of")[0]
    return f"`{key}` {message}. Mend it and run again."
