"""The keys of task.toml that bear on a trial, in old and new spellings. Like Harbor, accept the rest."""

import difflib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from auditor.errors import InputError
from auditor.model.suite import DEFAULT_TIMEOUT
from auditor.suites.environment import literal
from auditor.suites.text import parse_toml, read_text
from auditor.suites.toml_tables import describe
from auditor.suites.values import Filled, Host, Script, Size, Text

_TEMPLATE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-(.*))?\}")
_WITHOUT_EFFECT = ("version", "schema_version", "source", "storage", "storage_mb", "gpu_types")

NetworkMode = Literal["public", "no-network", "allowlist"]


class NotAudited(Exception):
    """A task that cannot be run. The message is a sentence that says why."""


class NeedsHarbor(NotAudited):
    """A task that real Harbor can run, but that our own runner cannot run as Harbor would."""


def _in_our_templates(value: str) -> str:
    """Harbor fills only a value that is a template as a whole, and its default may hold a brace."""
    match = _TEMPLATE.fullmatch(value)
    if match is None:
        return literal(value)
    name, default = match.groups()
    if "}" not in (default or ""):
        return value
    return f"${{{name}}}" if name in os.environ else literal(default)


_Env = dict[Filled, Annotated[Script, AfterValidator(_in_our_templates)]]
_Hosts = list[Annotated[Host, BeforeValidator(lambda host: str(host).strip().lower().rstrip("."))]]
# Harbor drops a `memory` that is not text.
_OldSize = Annotated[Size | None, BeforeValidator(lambda size: size if isinstance(size, str) else None)]
_Seconds = Annotated[float, Field(ge=0, le=1e9)]


class _Table(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, extra="allow")

    def misspellings(self) -> Iterator[tuple[str, str]]:
        """Yield each unknown key that resembles a known one, together with the known one."""
        known = type(self).model_fields
        for key in self.model_extra or ():
            if key not in _WITHOUT_EFFECT:
                yield from ((key, near) for near in difflib.get_close_matches(key.lower(), known, 1, 0.7))
        for name in known:
            if isinstance(table := getattr(self, name), _Table):
                yield from ((f"{name}.{key}", near) for key, near in table.misspellings())


class Healthcheck(_Table):
    command: Filled
    interval_sec: _Seconds = 5
    timeout_sec: _Seconds = 30
    start_period_sec: _Seconds = 0
    start_interval_sec: _Seconds = 5
    retries: int = 3


class EnvironmentTable(_Table):
    docker_image: Text | None = None
    build_timeout_sec: _Seconds = 600
    os: str = "linux"
    cpus: float | None = Field(None, ge=0, le=4096)
    memory_mb: int | None = Field(None, ge=0)
    memory: _OldSize = None
    gpus: int | None = None
    tpu: object = None
    network_mode: NetworkMode | None = None
    allow_internet: bool | None = None
    allowed_hosts: _Hosts | None = None
    workdir: Text | None = None
    env: _Env = {}
    mcp_servers: list[Any] = []
    healthcheck: Healthcheck | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.memory and self.memory_mb is not None and self.memory >> 20 != self.memory_mb:
            raise ValueError("has a memory and a memory_mb that disagree")
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('has allowed_hosts, which needs network_mode = "allowlist"')
        return self

    @property
    def memory_bytes(self) -> int | None:
        return self.memory or (self.memory_mb or 0) << 20 or None

    @property
    def mode(self) -> NetworkMode:
        return self.network_mode or ("no-network" if self.allow_internet is False else "public")


class AgentTable(_Table):
    timeout_sec: _Seconds | None = None
    user: Text | None = None
    network_mode: NetworkMode | None = None
    allowed_hosts: _Hosts | None = None


class VerifierTable(AgentTable):
    timeout_sec: _Seconds | None = DEFAULT_TIMEOUT
    env: _Env = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: EnvironmentTable | None = None
    collect: list[Any] = []

    @property
    def is_separate(self) -> bool:
        return self.environment_mode == "separate" or self.environment is not None


class SolutionTable(_Table):
    env: _Env = {}


class StepTable(_Table):
    model_config = ConfigDict(extra="ignore")

    name: Filled
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()


class PackageTable(_Table):
    name: Filled


class Settings(_Table):
    task: PackageTable | None = None
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()
    solution: SolutionTable = SolutionTable()
    environment: EnvironmentTable = EnvironmentTable()
    steps: list[StepTable] = []

    def refuse_unsupported(self) -> None:
        environment, verifier = self.environment, self.verifier
        if environment.os.lower() != "linux":
            raise NotAudited(f"It runs on {environment.os}.")
        reasons: dict[str, object] = {
            "It is a multi-step task.": self.steps,
            "Its verifier runs in a separate environment.": verifier.is_separate,
            "It has [[verifier.collect]] commands.": verifier.collect,
            "It needs a GPU or a TPU.": environment.gpus or environment.tpu,
            "It needs MCP servers.": environment.mcp_servers,
        }
        if found := [reason for reason, applies in reasons.items() if applies]:
            raise NeedsHarbor(" ".join(found))


def read_settings(path: Path) -> Settings:
    text = read_text(path)
    data = parse_toml(path, text)
    try:
        return Settings.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{path}{describe(error, text, data)}") from None
