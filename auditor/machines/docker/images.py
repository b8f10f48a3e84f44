"""Find, pull or build the image of a machine spec, once."""

from contextlib import suppress
from typing import Any

import docker
from docker.errors import NotFound

from auditor.errors import ImageError
from auditor.machines.docker.building import build
from auditor.machines.docker.engine import FAILURES, asking_engine, error_in, reason
from auditor.suites.model import MachineSpec

DEFAULT_IMAGE = "python:3.12-slim"


def find_image(client: docker.APIClient, spec: MachineSpec) -> tuple[dict[str, Any], list[str]]:
    """What `docker inspect` says of it, and notes on how it was built."""
    if spec.pinned_to and (recorded := _present(client, spec.pinned_to)):
        return recorded, []
    if spec.dockerfile and not spec.image:
        name, notes = build(client, spec.dockerfile, spec.build_timeout)
    else:
        name, notes = spec.image or DEFAULT_IMAGE, []
    if image := _present(client, name):
        return image, notes
    _pull(client, name)
    with asking_engine(f"inspect the image {name}"):
        return _inspect(client, name), notes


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
        errors = list(filter(None, map(error_in, client.pull(name, stream=True, decode=True))))
    except FAILURES as error:
        errors = [reason(error)]
    if errors:
        with asking_engine(f"pull the image {name}"):
            client.ping()  # an engine that has gone is no fault of the image
        evidence = f"The image {name} is not on the engine and could not be pulled: {errors[0]}."
        raise ImageError(
            f"{evidence} Check its name, load it with `docker load`, or name another with --image.", evidence
        )
