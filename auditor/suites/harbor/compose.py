"""Read a task's docker-compose.yaml, where all that it does is adjust the one service `main`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from auditor.errors import InputError
from auditor.suites.harbor.settings import NotAudited
from auditor.suites.text import read_text
from auditor.suites.values import Env, Size

_WITHOUT_EFFECT = (
    "container_name",
    "expose",
    "init",
    "labels",
    "pull_policy",
    "restart",
    "stop_grace_period",
    "stop_signal",
    "stdin_open",
    "tty",
)
_OWN_FOLDER = (".", "./", "${CONTEXT_DIR}")
_AS_HARBOR_DOES: dict[str, list[object]] = {
    "command": ["sleep infinity", ["sleep", "infinity"], ["sh", "-c", "sleep infinity"]],
    "build": [
        *_OWN_FOLDER,
        *({"context": it} for it in _OWN_FOLDER),
        *({"context": it, "dockerfile": "Dockerfile"} for it in _OWN_FOLDER),
    ],
}


def _as_table(value: object) -> object:
    return dict(str(it).split("=", 1) for it in value) if isinstance(value, list) else value


class Service(BaseModel):
    model_config = ConfigDict(extra="forbid")

    image: str | None = None
    network_mode: Literal["none", "bridge"] | None = None
    working_dir: str | None = None
    environment: Annotated[Env, BeforeValidator(_as_table)] = {}
    cpus: float | None = Field(None, gt=0, le=4096)
    mem_limit: Size | None = None


def read_service(path: Path) -> Service:
    document = _document(path)
    services = document["services"]
    if others := sorted(map(str, services.keys() - {"main"})):
        raise NotAudited(f"It has several compose services: main, {', '.join(others)}.")
    keys = {
        key: value
        for key, value in (services.get("main") or {}).items()
        if key not in _WITHOUT_EFFECT and value not in _AS_HARBOR_DOES.get(key, ())
    }
    # Compose fills templates by rules of its own, and from variables that only Harbor sets.
    unsupported = [key for key, value in keys.items() if "$" in str(value)]
    unsupported += [key for key in ("networks", "include") if document.get(key)]
    try:
        service = Service.model_validate(keys)
    except ValidationError as error:
        unsupported += [it["loc"][0] for it in error.errors()]
    if unsupported:
        names = ", ".join(sorted(set(map(str, unsupported))))
        raise NotAudited(f"Its compose file sets {names} in a way that we cannot reproduce.")
    return service


def _document(path: Path) -> dict[str, Any]:
    try:
        document = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", error)
        raise InputError(f"{path}{place}: this is not valid YAML: {cause}. Mend it and run again.") from None
    services = document.get("services") if isinstance(document, dict) else None
    if not isinstance(services, dict) or not isinstance(services.get("main") or {}, dict):
        raise InputError(f"{path} has no table of `services`. Add one, or remove the file.")
    return dict(document)
