"""Read a task's docker-compose.yaml, where all that it does is adjust the one service `main`."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from auditor.errors import InputError
from auditor.suites.harbor.settings import NeedsHarbor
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
        *({"context": folder} for folder in _OWN_FOLDER),
        *({"context": folder, "dockerfile": "Dockerfile"} for folder in _OWN_FOLDER),
    ],
    # `harbor task migrate` writes these two, and Harbor fills them from task.toml.
    "image": ["${MAIN_IMAGE_NAME}"],
    "deploy": [{"resources": {"limits": {"cpus": "${CPUS}", "memory": "${MEMORY}"}}}],
}
_LOG_VOLUME = re.compile(r"\$\{HOST_(\w+)_PATH\}:\$\{ENV_\1_PATH\}")
_WHOLE_VARIABLE = re.compile(r"\$\{(\w+)\}")
_FILLED_BY_HARBOR = re.compile(r"CPUS|MEMORY|CONTEXT_DIR|\w+_IMAGE_NAME|(HOST|ENV)_\w+_PATH")


def _as_table(value: object) -> object:
    return dict(str(pair).split("=", 1) for pair in value) if isinstance(value, list) else value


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
        raise NeedsHarbor(f"It has several compose services: main, {', '.join(others)}.")
    keys = {
        key: value
        for key, value in (services.get("main") or {}).items()
        if key not in _WITHOUT_EFFECT and value not in _AS_HARBOR_DOES.get(key, ())
    }
    if isinstance(volumes := keys.get("volumes"), list) and all(
        _LOG_VOLUME.fullmatch(str(volume)) for volume in volumes
    ):
        del keys["volumes"]
    from_host = _take_from_host(keys)
    # Compose fills templates by rules of its own, and from variables that only Harbor sets.
    unsupported = [key for key, value in keys.items() if "$" in str(value)]
    unsupported += [key for key in ("networks", "include") if document.get(key)]
    try:
        service = Service.model_validate(keys)
    except ValidationError as error:
        unsupported += [mistake["loc"][0] for mistake in error.errors()]
    if unsupported:
        names = ", ".join(sorted(set(map(str, unsupported))))
        raise NeedsHarbor(f"Its compose file sets {names} in a way that we cannot reproduce.")
    return service.model_copy(update={"environment": service.environment | from_host})


def _take_from_host(keys: dict[str, Any]) -> dict[str, str]:
    """Remove from `keys`, and return, the variables whose whole value is one of the host's variables.

    Each gets an empty default, because Compose leaves an unset variable empty.
    """
    taken = {}
    with suppress(ValueError):  # a name without a value, which the model refuses
        if isinstance(table := _as_table(keys.get("environment")), dict):
            for name, value in table.items():
                match = _WHOLE_VARIABLE.fullmatch(str(value))
                if match and not _FILLED_BY_HARBOR.fullmatch(match[1]):
                    taken[name] = f"${{{match[1]}:-}}"
            keys["environment"] = {name: value for name, value in table.items() if name not in taken}
    return taken


def own_network(path: Path) -> Literal["none", "open"] | None:
    """The network that `main` declares for itself, if any. Such a network bypasses Harbor's policy."""
    document = _document(path) if path.exists() else {"services": {}}
    services, service = document["services"], document["services"].get("main") or {}
    if (mode := str(service.get("network_mode", ""))).startswith("service:"):
        service = services.get(mode.removeprefix("service:")) or {}
    if service.get("network_mode"):
        return "none" if service["network_mode"] == "none" else "open"
    declared = [(document.get("networks") or {}).get(name) or {} for name in service.get("networks") or ()]
    if not declared:
        return None
    return "none" if all(network.get("internal") for network in declared) else "open"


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
