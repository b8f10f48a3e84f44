"""The machine that one Harbor task asks for."""

import posixpath
import re
from pathlib import Path
from typing import Literal, NamedTuple

from auditor.model.suite import Limits, MachineSpec, Upload
from auditor.suites.harbor.compose import Service, read_service
from auditor.suites.harbor.settings import NeedsHarbor, NotAudited, Settings
from auditor.suites.text import read_text

_INSTRUCTION = re.compile(r"^[ \t]*(FROM|WORKDIR)[ \t]+(.*\S)", re.MULTILINE | re.IGNORECASE)
_ENTRYPOINT = re.compile(r"^[ \t]*ENTRYPOINT[ \t]+(.*\S)", re.MULTILINE | re.IGNORECASE)
_INIT = re.compile(
    r"(?:^|[\s\"'\[])(?:/init|(?:/usr)?/s?bin/init|\S*/systemd|\S*s6-svscan|\S*runit-init)(?:$|[\s\"'])"
)
_LARGEST_SCRIPT = 1 << 16


class Environment(NamedTuple):
    machine: MachineSpec
    workdir: str | None
    """None for the image's WORKDIR."""
    dockerfile_workdir: str | None
    """Stands in for the image's WORKDIR when the task is put on another image."""


def read_environment(folder: Path, settings: Settings, is_image_replaced: bool) -> Environment:
    """`folder` is the task's environment/."""
    asked, dockerfile, compose = settings.environment, folder / "Dockerfile", folder / "docker-compose.yaml"
    service = read_service(compose) if compose.exists() else Service()
    # Beside a compose file, Harbor hands `env` to Compose, which fills templates inside a value too.
    if compose.exists() and (
        names := [name for name, value in asked.env.items() if "$" in value.removeprefix("${")]
    ):
        raise NeedsHarbor(
            f"Compose would fill the $ in its {', '.join(names)} in a way that we cannot reproduce."
        )
    is_built = dockerfile.exists() and not asked.docker_image
    image = None if is_built else service.image or asked.docker_image
    if not (is_built or image or is_image_replaced):
        raise NotAudited("It has neither environment/Dockerfile nor a docker_image. Name one with --image.")
    if not is_image_replaced and _starts_an_init(dockerfile):
        raise NeedsHarbor("Its entrypoint must be PID 1.")
    workdir = asked.workdir or service.working_dir
    # Harbor copies a folder that defines no image into the workdir.
    has_files = folder.is_dir() and any(folder.iterdir()) and not (dockerfile.exists() or compose.exists())
    network = _network(settings, service)
    machine = MachineSpec(
        image=image,
        dockerfile=str(dockerfile) if is_built else None,
        build_timeout=asked.build_timeout_sec if is_built else None,
        workdir=None,
        files=Upload(folder=str(folder), target=workdir or "") if has_files else None,
        env=service.environment | asked.env,
        limits=Limits(
            cpus=service.cpus or asked.cpus or None, memory=service.mem_limit or asked.memory_bytes
        ),
        network=network,
        allowed_hosts=tuple(sorted(asked.allowed_hosts or ())) if network == "allow" else (),
        runs_entrypoint=True,
    )
    return Environment(
        machine, workdir, last_workdir(dockerfile) if is_image_replaced and not workdir else None
    )


def _starts_an_init(dockerfile: Path) -> bool:
    """Whether the ENTRYPOINT is an init system, or a script beside the Dockerfile that execs one."""
    entrypoint = "".join(_ENTRYPOINT.findall(read_text(dockerfile) if dockerfile.exists() else "")[-1:])
    scripts = (dockerfile.with_name(word) for word in re.findall(r"\w[\w.-]*", entrypoint))
    texts = [
        script.read_text(errors="replace")
        for script in scripts
        if script.is_file() and script.stat().st_size < _LARGEST_SCRIPT
    ]
    ends = [line for text in texts for line in text.splitlines() if line.lstrip().startswith("exec ")]
    return any(map(_INIT.search, [entrypoint, *ends]))


def _network(settings: Settings, service: Service) -> Literal["none", "open", "allow"]:
    asked = settings.environment
    if service.network_mode:  # a service with networking of its own bypasses Harbor's policy
        return "none" if service.network_mode == "none" else "open"
    for name, phase in (("agent", settings.agent), ("verifier", settings.verifier)):
        policy = (phase.network_mode, set(phase.allowed_hosts or ()))
        if phase.network_mode and policy != (asked.mode, set(asked.allowed_hosts or ())):
            raise NeedsHarbor(f"Its {name} has another network policy than its environment.")
    if asked.mode == "public":
        return "open"
    return "allow" if asked.allowed_hosts else "none"


def last_workdir(dockerfile: Path) -> str | None:
    workdir = None
    for instruction, value in _INSTRUCTION.findall(read_text(dockerfile) if dockerfile.exists() else ""):
        workdir = (
            posixpath.join(workdir or "/", value.strip("\"'")) if instruction.upper() == "WORKDIR" else None
        )
    if workdir and "$" in workdir:
        raise NotAudited("Its WORKDIR holds a variable. Set `workdir` in task.toml to run it with --image.")
    return workdir and posixpath.normpath(workdir)
