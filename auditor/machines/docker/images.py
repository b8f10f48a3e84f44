"""Find, pull or build the image of a machine spec, once."""

import os
import time
from collections import deque
from contextlib import suppress
from typing import Any

import docker
from docker.errors import NotFound

from auditor.errors import MachineError
from auditor.machines.docker.engine import BUILD_LABEL, BUILD_REPOSITORY, FAILURES, asking_engine, reason
from auditor.suites.model import MachineSpec
from probes.files import digest_of

DEFAULT_IMAGE = "python:3.12-slim"


def find_image(client: docker.APIClient, spec: MachineSpec) -> dict[str, Any]:
    """What `docker inspect` says of it."""
    if spec.pinned_to and (recorded := _present(client, spec.pinned_to)):
        return recorded
    name = spec.image or (
        _build(client, spec.dockerfile, spec.build_timeout) if spec.dockerfile else DEFAULT_IMAGE
    )
    if image := _present(client, name):
        return image
    _pull(client, name)
    with asking_engine(f"inspect the image {name}"):
        return _inspect(client, name)


def has_moved(client: docker.APIClient, name: str, identity: str) -> bool:
    """Whether the name now means another image."""
    image = _present(client, name)
    return image is not None and image["Id"] != identity


def _present(client: docker.APIClient, name: str) -> dict[str, Any] | None:
    with asking_engine(f"inspect the image {name}"), suppress(NotFound):
        return _inspect(client, name)
    return None


def _inspect(client: docker.APIClient, name: str) -> dict[str, Any]:
    return dict(client.inspect_image(name))  # type: ignore[no-untyped-call]


def _pull(client: docker.APIClient, name: str) -> None:
    try:
        errors = [it["error"] for it in client.pull(name, stream=True, decode=True) if "error" in it]
    except FAILURES as error:
        errors = [reason(error)]
    if errors:
        raise MachineError(
            f"The image {name} is not on the engine and could not be pulled: {errors[0]}. "
            "Check its name, load it with `docker load`, or name another with --image."
        )


def _build(client: docker.APIClient, dockerfile: str, timeout: float | None) -> str:
    """Kept like a pulled image, so that the next audit gets the same id from the engine's cache."""
    folder, name = os.path.split(os.path.abspath(dockerfile))
    tag = f"{BUILD_REPOSITORY}:{digest_of(os.fsencode(os.path.join(folder, name)))[:16]}"
    log: deque[str] = deque(maxlen=30)
    began, built, failure = time.monotonic(), None, None
    try:
        events = client.build(
            folder,
            tag,
            dockerfile=name,
            labels={BUILD_LABEL: "1"},
            rm=True,
            forcerm=True,
            decode=True,
            timeout=timeout,  # type: ignore[arg-type]
        )
        for event in events:
            log.append(event.get("stream", ""))
            built, failure = event.get("aux", {}).get("ID", built), event.get("error")
            if failure or (timeout and time.monotonic() - began > timeout):
                built = None
                break
    except (*FAILURES, TypeError) as error:  # docker-py raises TypeError for a missing folder
        built, failure = None, reason(error)
    if built is None:
        if timeout and time.monotonic() - began > timeout:
            failure = f"it took over {timeout:g} s"
        raise MachineError(
            f"{dockerfile} could not be built: {failure}. Mend it, or build it yourself and use --image. "
            f"The build's output ends:\n{''.join(log)[-2000:]}"
        )
    return str(built)
