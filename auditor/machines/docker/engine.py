"""The connection to a Docker engine, the labels on all that we make there, and their orphans."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from urllib3.exceptions import HTTPError

from auditor.errors import MachineError
from auditor.machines import owners
from auditor.machines.owners import Orphan

OWNER_LABEL, BUILD_LABEL = "eval-auditor.owner", "eval-auditor.build"
BUILD_REPOSITORY = "eval-auditor-build"
FAILURES = (DockerException, OSError, HTTPError, HTTPException)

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


@contextmanager
def asking_engine(purpose: str) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        advice = "" if isinstance(error, APIError) else " Is the engine still running? Try `docker info`."
        raise MachineError(f"Docker could not {purpose}: {reason(error).rstrip('.')}.{advice}") from error


def connect() -> docker.APIClient:
    try:
        client = docker.from_env(timeout=20, max_pool_size=64).api
    except (*FAILURES, ValueError, ImportError) as error:
        place = os.environ.get("DOCKER_HOST") or "its default address"
        raise MachineError(
            f"No Docker engine answers at {place}: {reason(error)}. Start Docker, point DOCKER_HOST at an "
            "engine that you may use, or on Linux use --machine local."
        ) from error
    client.timeout = _SLOWEST_CALL
    # Otherwise every call searches the environment for proxies and ~/.netrc.
    client.trust_env = not client.base_url.startswith("http+docker://")
    return client


def answers() -> bool:
    with suppress(MachineError), closing(connect()):
        return True
    return False


Removal = tuple[str, Callable[[], object]]


def labelled(client: docker.APIClient, label: str, chosen: Callable[[str], bool]) -> Iterator[Removal]:
    """All whose `label` has a chosen value, in an order in which they can be removed."""
    filters = {"label": label}

    def is_chosen(labels: Mapping[str, str] | None) -> bool:
        return labels is not None and label in labels and chosen(labels[label])

    for it in client.containers(all=True, filters=filters):
        # Someone's own container inherits the labels of an image of ours, but not our name.
        if is_chosen(it["Labels"]) and any(name.startswith("/audit-") for name in it["Names"]):
            yield (
                f"container {it['Names'][0][1:]}",
                partial(client.remove_container, it["Id"], v=True, force=True),
            )
    for it in client.volumes(filters)["Volumes"] or ():
        if is_chosen(it["Labels"]):
            yield f"volume {it['Name']}", partial(client.remove_volume, it["Name"])
    for it in client.images(filters=filters):
        if is_chosen(it["Labels"]) and not tags(it):  # whoever tagged one wants to keep it
            yield f"image {it['Id'][:19]}", partial(client.remove_image, it["Id"], noprune=True)


def remove_orphans(builds: bool) -> Iterator[Orphan]:
    """`builds` adds the images that were built from Dockerfiles and that nothing uses."""
    with closing(connect()) as client, asking_engine("list what audits left"):
        deadline = time.monotonic() + _CONFLICT_PATIENCE
        for name, remove in labelled(client, OWNER_LABEL, owners.has_ended):
            yield Orphan(name, _insist(remove, deadline))
        for it in client.images(filters={"label": BUILD_LABEL}) if builds else ():
            is_ours = OWNER_LABEL not in it["Labels"] and all(
                tag.startswith(f"{BUILD_REPOSITORY}:") for tag in tags(it)
            )
            # The engine refuses one that a live audit's container or snapshot stands on.
            if is_ours and not _insist(partial(client.remove_image, it["Id"]), 0):
                yield Orphan(f"image {it['Id'][:19]}")


def _insist(remove: Callable[[], object], deadline: float) -> str | None:
    """Returns why it failed. A conflict may only be a call that its caller did not live to see end."""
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
