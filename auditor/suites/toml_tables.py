"""The tables and keys of audit.toml, and the messages that say where a file breaks them."""

from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from auditor.model import suite as model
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
    run: FilledScript
    """Runs the tasks that the file $AUDIT_TASKS lists, and writes their results into $AUDIT_RESULTS."""
    tasks: Annotated[list[TaskId] | FilledScript, WrapValidator(_ids_or_command)]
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
