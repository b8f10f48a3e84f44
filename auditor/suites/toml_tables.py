"""The tables and keys of audit.toml."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from auditor.suites import model
from auditor.suites.values import Env, Filled, FilledScript, Host, MachinePath, Script, Seconds, Size, TaskId
from reports.document import CheckName


def _network(value: object) -> object:
    if isinstance(value, dict):
        return value
    if value not in ("none", "open"):
        raise ValueError('must be "none", "open" or { allow = ["api.example.com"] }')
    return {"allow": None if value == "open" else []}


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True, allow_inf_nan=False)


class MountTable(Table):
    target: MachinePath
    """A folder of the machine that outlives it."""
    source: Filled | None = None
    """A folder, relative to the suite file, that the mount starts as. It is never written."""


class NetworkTable(Table):
    allow: list[Host] | None
    """The only hosts that tasks may reach."""


class MachineTable(Table):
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


class TaskTable(Table):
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
    waive: dict[CheckName, Filled] = {}
    """The checks of `audit certify` that this task is excused from, each with the reason."""


class SuiteFile(Table):
    name: Filled | None = None
    """Default: the name of the file, or of the folder for audit.toml."""
    protocol: Literal["fresh", "reused"] | None = None
    """What your harness does between tasks. Default: reused if there is a `reset`, else fresh."""
    machine: MachineTable = MachineTable()
    task: list[TaskTable] = []
