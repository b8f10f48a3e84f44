"""The tables and keys of audit.toml, and the messages that say where a file breaks them."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic_core import ErrorDetails

from auditor.model import suite as model
from auditor.model.suite import WAIVER_NAMES
from auditor.suites.mistakes import suggest, wrong_value
from auditor.suites.values import Env, Filled, FilledScript, Host, MachinePath, Script, Seconds, Size, TaskId
from reports.document import WaiverName


def _network(value: object) -> object:
    if isinstance(value, dict):
        return value
    if value not in ("none", "open"):
        raise ValueError('must be "none", "open" or { allow = ["api.example.com"] }')
    return {"allow": None if value == "open" else []}


def _ids_or_command(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError('must be a list of ids, such as ["a", "b"], or a command that prints them') from None


class _StrictTable(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True, allow_inf_nan=False)


class MountTable(_StrictTable):
    target: MachinePath
    """A folder of the machine that outlives it."""
    source: Filled | None = None
    """A folder, relative to the suite file, that the mount starts as. It is never written."""


class NetworkTable(_StrictTable):
    allow: list[Host] | None
    """The only hosts that tasks may reach."""


class MachineTable(_StrictTable):
    image: Filled | None = None
    """A Docker image. With neither this nor `dockerfile`, a throwaway view of this host."""
    dockerfile: Filled | None = None
    """Relative to the suite file. Its folder is the build context."""
    create: Filled | None = None
    """For your own sandbox: the command that makes one."""
    exec: Filled | None = None
    """For your own sandbox: the command that runs a shell in one."""
    destroy: Filled | None = None
    """For your own sandbox: the command that removes one."""
    workdir: MachinePath = model.DEFAULT_WORKDIR
    """Where commands run."""
    copy_from: Filled | None = Field(None, alias="copy")
    """A folder, relative to the suite file, whose contents are copied into the workdir."""
    setup: Script | None = None
    """Runs once. Every machine starts from its result."""
    reset: Script | None = None
    """Your harness's clean-up, run between tasks on a reused machine."""
    reset_timeout: Seconds = model.DEFAULT_TIMEOUT
    """Seconds. A reset that takes longer has hung."""
    env: Env = {}
    """Variables for every command. ${NAME} and ${NAME:-default} are filled from the host."""
    cpus: float | None = Field(None, ge=0.01, le=4096)
    """The CPU limit."""
    memory: Size | None = None
    """The kill threshold, such as 4G."""
    memory_guaranteed: Size | None = None
    """The guaranteed share of memory."""
    processes: int | None = Field(None, ge=1, le=4_000_000)
    """The most processes and threads at once."""
    disk: Size | None = None
    """The most that a machine may write."""
    network: Annotated[
        NetworkTable, BeforeValidator(_network, json_schema_input_type=Literal["none", "open"] | NetworkTable)
    ] = NetworkTable(allow=[])
    """Loopback always works."""
    mounts: list[MountTable] = []
    """Folders that outlive a machine in your harness."""


class TaskTable(_StrictTable):
    id: TaskId
    """Unique in the suite."""
    prompt: str = ""
    """For an agent command, in the file $AUDIT_PROMPT."""
    setup: Script = ""
    """Runs before the agent, in every attempt."""
    solution: Script = ""
    """The reference, which the oracle runs."""
    test: FilledScript
    """Exit status 0 is a pass."""
    timeout: Seconds = model.DEFAULT_TIMEOUT
    """In seconds, for each phase."""
    exclude: Filled | None = None
    """Why no command runs this task."""
    waive: dict[WaiverName, Filled] = {}
    """What `audit certify` excuses this task from, each with the reason."""


class HarnessTable(_StrictTable):
    model_config = ConfigDict(
        json_schema_extra={"oneOf": [{"required": ["python"]}, {"required": ["run", "tasks"]}]}
    )

    python: Filled | None = None
    """In the place of `run` and `tasks`: FILE:NAME or MODULE:NAME of a class, or of an object, with the
    methods tasks(), reset(task), run(task, idle) and optionally state()."""
    run: FilledScript | None = None
    """Runs the tasks that the file $AUDIT_TASKS lists, and writes their results into $AUDIT_RESULTS."""
    tasks: Annotated[list[TaskId] | FilledScript, WrapValidator(_ids_or_command)] | None = None
    """Their ids, or a command that prints them, one a line."""
    on: Literal["machine", "host"] = "machine"
    """Where its commands run: in a machine's workdir, or on this host beside the suite file."""
    idle: FilledScript | None = None
    """For `audit certify`: as `run`, with an agent that does nothing."""
    scorer: Filled | None = None
    """The column or scorer that counts, where the results hold several."""
    timeout: Seconds = model.DEFAULT_TIMEOUT
    """In seconds, for each task of a list."""
    waive: dict[WaiverName, Filled] = {}
    """What `audit certify` excuses the harness from, each with the reason."""


class SharedTable(_StrictTable):
    name: TaskId
    """Findings name it as their carrier."""
    reset: FilledScript | None = None
    """Returns it to its known start. Runs on this host, beside the suite file."""
    dump: FilledScript | None = None
    """Prints its state, one item a line."""
    covers: list[Filled] = []
    """The outside listeners and files that it accounts for, as an audit names them. Globs are allowed."""
    timeout: Seconds = model.DEFAULT_TIMEOUT
    """In seconds, for each command."""


class SuiteFile(_StrictTable):
    name: Filled | None = None
    """Default: the name of the file, or of the folder for audit.toml."""
    protocol: Literal["fresh", "reused"] | None = None
    """What your harness does between tasks. Default: reused if there is a `reset`, else fresh."""
    concurrency: int = Field(1, ge=1, le=1024)
    """How many tasks your harness runs at once."""
    machine: MachineTable = MachineTable()
    harness: HarnessTable | None = None
    """In the place of [[task]]: your own runner, audited as a black box."""
    shared: list[SharedTable] = []
    """State outside every machine, such as a database."""
    task: list[TaskTable] = []


class DatasetMachineTable(_StrictTable):
    env: Env = {}
    """More variables for every command. ${NAME} and ${NAME:-default} are filled from the host."""
    mounts: list[MountTable] = []
    """Folders that your harness gives to every trial."""
    allowed_hosts: list[Host] = []
    """More hosts that a task without an open network may reach."""
    cpus: float | None = Field(None, ge=0.01, le=4096)
    """For SWE-bench instances, which set no limit themselves."""
    memory: Size | None = None
    """Likewise."""
    network: Literal["none", "open"] | None = None
    """Likewise. Default: open, as under SWE-bench's harness."""


class DatasetTaskTable(_StrictTable):
    id: TaskId
    """A task's name or its folder's, or a glob of them."""
    exclude: Filled | None = None
    """Why no command runs this task."""
    waive: dict[WaiverName, Filled] = {}
    """What `audit certify` excuses this task from, each with the reason."""
    reward: Filled | None = None
    """In the place of the dataset's."""


class SettingsFile(_StrictTable):
    dataset: Filled
    """The folder of Harbor tasks or the file of SWE-bench instances, relative to this file."""
    reward: Filled | None = None
    """The reward that counts, where a verifier gives several."""
    waive: dict[WaiverName, Filled] = {}
    """What `audit certify` excuses every task from, each with the reason."""
    machine: DatasetMachineTable = DatasetMachineTable()
    shared: list[SharedTable] = []
    """State outside every machine, such as a database."""
    task: list[DatasetTaskTable] = []


_Tables = dict[str | None, type[_StrictTable]]
_TABLES: _Tables = {
    None: SuiteFile,
    "machine": MachineTable,
    "mounts": MountTable,
    "network": NetworkTable,
    "task": TaskTable,
    "harness": HarnessTable,
    "shared": SharedTable,
}
_SETTINGS_TABLES: _Tables = {
    None: SettingsFile,
    "machine": DatasetMachineTable,
    "mounts": MountTable,
    "task": DatasetTaskTable,
    "shared": SharedTable,
}
_PLACES = {
    None: "at the top, before any table",
    "machine": "under [machine]",
    "task": "under [[task]]",
    "harness": "under [harness]",
    "shared": "under [[shared]]",
}


def describe(error: ValidationError, text: str, data: dict[str, Any]) -> str:
    """The place and the cause of the first mistake, to follow the file's name."""
    # A misspelt key also makes the right one missing. The misspelling is the more useful to report.
    first = min(error.errors(), key=lambda mistake: mistake["type"] != "extra_forbidden")
    tables = _SETTINGS_TABLES if error.title == SettingsFile.__name__ else _TABLES
    return f"{_place(first, text, data)}: {_cause(first, tables)}"


def _place(error: ErrorDetails, text: str, data: dict[str, Any]) -> str:
    """TOML keeps no positions, so the line is found by searching for the table and then the key."""
    table, *rest = error["loc"]
    lines, start, label = text.splitlines(), 0, ""
    headers = [n for n, line in enumerate(lines) if re.match(rf"\s*\[+\s*{re.escape(str(table))}\s*\]", line)]
    if table in ("task", "shared") and rest and isinstance(index := rest[0], int):
        del rest[0]
        start = headers[index] if index < len(headers) else 0
        item, name = data[str(table)][index], "id" if table == "task" else "name"
        is_named = isinstance(item, dict) and name in item
        label = f", {table} {item[name]!r}" if is_named else f", {table} number {index + 1}"
    elif rest:
        start, label = next(iter(headers), 0), f", [{table}]"
    key = re.escape(str(rest[0] if rest else table))
    found = (n for n in range(start, len(lines)) if re.match(rf"[\s\[\"']*{key}[\s\"']*[=\].]", lines[n]))
    return f", line {(start if error['type'] == 'missing' else next(found, start)) + 1}{label}"


def _cause(error: ErrorDetails, tables: _Tables) -> str:
    *above, key = [part for part in error["loc"] if isinstance(part, str) and part != "[key]"]
    if error["type"] == "missing":
        return f"`{key}` is missing. Add it."
    if error["type"] == "extra_forbidden":
        return _unknown(key, above[-1] if above else None, tables)
    if key == "task" and error["type"] == "list_type":
        return "write [[task]], with two brackets, above each task."
    if key == "shared" and error["type"] == "list_type":
        return "write [[shared]], with two brackets, above each thing that is shared."
    if key in ("machine", "harness") and error["type"] == "model_type":
        return f"write [{key}], with one bracket, above the {key}'s keys."
    if key == "mounts" and error["type"] in ("list_type", "model_type"):
        return '`mounts` must be a list of tables. Write mounts = [{ target = "/cache" }].'
    if above[-1:] == ["waive"] and error["type"] == "literal_error":
        return f"`waive` names no check `{key}`. {suggest(key, WAIVER_NAMES, 'names')}"
    if "waive" in above or key == "waive":
        return '`waive` needs a reason for each check. Write waive = { order = "why" }.'
    if key == "exclude":
        return '`exclude` needs a reason. Write exclude = "why", or remove it.'
    if "env" in above and error["type"] == "string_pattern_mismatch":
        return f"`{key}` is not a name for an environment variable. Use letters, digits and _."
    if key in ("allow", "allowed_hosts") and error["type"] == "string_pattern_mismatch":
        return f"{error['input']!r} is not a host. Write a name such as api.example.com or *.example.com."
    return wrong_value(key, error)


def _unknown(key: str, table: str | None, tables: _Tables) -> str:
    if (table, key) == ("task", "name"):
        return "unknown key `name` here. A task is named by its `id`."
    for home, place in _PLACES.items():
        if home in tables and key in _keys_of(tables[home]) and key not in ("task", "tasks"):
            return f"unknown key `{key}` here. It belongs {place}."
    return f"unknown key `{key}`. {suggest(key, _keys_of(tables[table]), 'keys here')}"


def _keys_of(table: type[_StrictTable]) -> list[str]:
    return [field.alias or key for key, field in table.model_fields.items()]
