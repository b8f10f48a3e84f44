"""The connection to a Docker engine, the labels on all that we make there, and their orphans."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from typing import Any

import docker
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException, NotFound
from urllib3.exceptions import HTTPError

from auditor.errors import MachineError
from auditor.machines import owners
from auditor.machines.owners import Orphan

OWNER_LABEL, BUILD_LABEL = "eval-auditor.owner", "eval-auditor.build"
BUILD_REPOSITORY = "eval-auditor-build"
FAILURES = (DockerException, OSError, HTTPError, HTTPException)

_BUILD_TAG = re.compile(rf"(localhost/|docker\.io/library/)?{BUILD_REPOSITORY}:")
"""Podman adds one of these prefixes."""
_CONFLICT_PATIENCE = 20
_SLOWEST_CALL = 1800
"""Seconds. Committing a large `setup` is the slow one."""


def labels_for(run: str, labels: Mapping[str, str]) -> dict[str, str]:
    named = {"run": run, "task": "", "trial": "", **labels}
    return {f"eval-auditor.{name}": value for name, value in named.items()} | {
        OWNER_LABEL: owners.this_audit()
    }


def reason(error: BaseException) -> str:
    if isinstance(error, APIError) and error.explanation:
        return str(error.explanation)
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)


def error_in(event: Mapping[str, Any]) -> str | None:
    """The error in an event of a pull, a build or a load. Newer engines leave the field `error` out."""
    if detail := event.get("errorDetail"):
        return str(detail.get("message") or event.get("error") or detail)
    return event.get("error")


@contextmanager
def asking_engine(purpose: str) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        advice = "" if isinstance(error, APIError) else " Is the engine still running? Try `docker info`."
        raise MachineError(f"Docker could not {purpose}: {reason(error).rstrip('.')}.{advice}") from error


def connect() -> docker.APIClient:
    """Connect to the engine that the `docker` command would use: DOCKER_HOST, or the current context's."""
    place = os.environ.get("DOCKER_HOST")
    try:
        place = place or _address_of_context()
        client = docker.from_env(timeout=20, max_pool_size=64).api
    except (*FAILURES, ValueError, ImportError) as error:
        raise MachineError(
            f"No Docker engine answers at {place or 'the current context'}: {reason(error)}. Start Docker, "
            "choose an engine with `docker context use` or DOCKER_HOST, or on Linux use --machine local."
        ) from error
    client.timeout = _SLOWEST_CALL
    # Otherwise every call searches the environment for proxies and ~/.netrc.
    client.trust_env = not client.base_url.startswith("http+docker://")
    return client


def _address_of_context() -> str:
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    if context := docker.ContextAPI.get_context(name):
        return f"{context.Host} (the context {name})"
    # docker-py would go on to the default engine, which is not the one that was asked for.
    raise MachineError(f"Docker has no context named {name}. Choose one that `docker context ls` lists.")


def is_podman(version: Mapping[str, Any]) -> bool:
    return any("Podman" in component["Name"] for component in version.get("Components") or ())


def answers() -> bool:
    with suppress(MachineError), closing(connect()):
        return True
    return False


Removal = tuple[str, Callable[[], object]]


def labelled(
    client: docker.APIClient, label: str, chosen: Callable[[str], bool], run: str | None = None
) -> Iterator[Removal]:
    """The containers, volumes and images whose `label` has a chosen value, in an order fit for removal."""
    filters = {"label": label}

    def is_chosen(labels: Mapping[str, str] | None) -> bool:
        if labels is None or label not in labels:
            return False
        return chosen(labels[label]) and run in (None, labels.get("eval-auditor.run"))

    for container in client.containers(all=True, filters=filters):
        # Someone's own container inherits the labels of an image of ours, but not our name.
        if is_chosen(container["Labels"]) and any(name.startswith("/audit-") for name in container["Names"]):
            yield (
                f"container {container['Names'][0][1:]}",
                partial(client.remove_container, container["Id"], v=True, force=True),
            )
    for volume in client.volumes(filters)["Volumes"] or ():
        if is_chosen(volume["Labels"]):
            yield f"volume {volume['Name']}", partial(client.remove_volume, volume["Name"])
    for image in client.images(filters=filters):
        if is_chosen(image["Labels"]) and not tags(image):  # whoever tagged one wants to keep it
            yield f"image {image['Id'][:19]}", partial(client.remove_image, image["Id"], noprune=True)


def remove_orphans(run: str | None = None, builds: bool = False) -> Iterator[Orphan]:
    """`builds` adds the images that were built from Dockerfiles and that nothing uses."""
    with closing(connect()) as client, asking_engine("list what audits left"):
        deadline = time.monotonic() + _CONFLICT_PATIENCE
        for name, remove in labelled(client, OWNER_LABEL, owners.has_ended, run):
            yield Orphan(name, _insist(remove, deadline))
        if not builds:
            return
        for image in filter(_is_build, client.images()):
            for tag in tags(image)[1:]:  # the engine refuses to remove an image that has several
                _insist(partial(client.remove_image, tag), 0)
            # The engine refuses one that a live audit's container or snapshot stands on.
            if not _insist(partial(client.remove_image, image["Id"]), 0):
                yield Orphan(f"image {image['Id'][:19]}")


def _is_build(image: Mapping[str, Any]) -> bool:
    """An earlier stage of a build has our tag but not our label. Whoever added a tag wants to keep it."""
    labels, names = image["Labels"] or {}, tags(image)
    is_marked = bool(names) or BUILD_LABEL in labels
    return is_marked and OWNER_LABEL not in labels and all(map(_BUILD_TAG.match, names))


def _insist(remove: Callable[[], object], deadline: float) -> str | None:
    """Remove something, and return why that failed, if it did.

    A conflict is tried again until the deadline, since the engine may still be serving a killed audit's call.
    """
    while True:
        try:
            with suppress(NotFound):
                remove()
        except APIError as error:
            if error.status_code != HTTPStatus.CONFLICT or time.monotonic() > deadline:
                return reason(error)
            time.sleep(0.1)
        else:
            return None


def tags(image: Mapping[str, Any]) -> list[str]:
    return [tag for tag in image.get("RepoTags") or () if tag != "<none>:<none>"]


def was_pulled(image: Mapping[str, Any]) -> bool:
    return any(not digest.startswith("<none>") for digest in image.get("RepoDigests") or ())
