"""The tables and keys of audit.toml."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from auditor.suites import model
from auditor.suites.values import Env, Filled, FilledScript, Host, MachinePath, Script, Seconds, Size, TaskId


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
    source: Filled | None = None


class NetworkTable(Table):
    allow: list[Host] | None


class MachineTable(Table):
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


class TaskTable(Table):
    id: TaskId
    prompt: str = ""
    setup: Script = ""
    solution: Script = ""
    test: FilledScript
    timeout: Seconds = model.DEFAULT_TIMEOUT
    exclude: Filled | None = None
    waive: dict[model.CheckName, Filled] = {}


class SuiteFile(Table):
    name: Filled | None = None
    protocol: Literal["fresh", "reused"] | None = None
    machine: MachineTable = MachineTable()
    task: list[TaskTable] = []
