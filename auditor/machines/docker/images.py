"""Find, pull or build the image of a machine spec, and copy an image between engines."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import docker
from docker.errors import NotFound

from auditor.errors import ImageError, MachineError
from auditor.machines.docker.building import build, keep
from auditor.machines.docker.engine import FAILURES, asking_engine, connect, error_in, reason
from auditor.model.suite import MachineSpec

DEFAULT_IMAGE = "python:3.12-slim"


def find_image(client: docker.APIClient, spec: MachineSpec) -> tuple[dict[str, Any], list[str]]:
    """Return what `docker inspect` says of the image, and notes on how it was built."""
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


def is_present(image: str) -> bool:
    with closing(connect()) as client:
        return _present(client, image) is not None


def save(image: str, chunk_size: int) -> Iterator[bytes]:
    with closing(connect()) as client, asking_engine(f"save the image {image}"):
        yield from client.get_image(image, chunk_size)


def load(image: str, chunks: Iterator[bytes]) -> None:
    """Load the chunks that `save` gave on another engine."""
    with closing(connect()) as client, asking_engine("load an image from another node"):
        events = client.load_image(chunks, quiet=True)  # type: ignore[no-untyped-call]
        if errors := list(filter(None, map(error_in, events))):
            raise MachineError(f"Docker could not load an image from another node: {errors[0]}.")
        keep(client, image)  # saved by its id, it came without its tag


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
