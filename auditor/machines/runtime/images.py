"""Find or build what Runtime starts a spec's sandboxes from, and pin it by id."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import withruntime

from auditor.errors import ImageError
from auditor.machines.docker.images import DEFAULT_IMAGE
from auditor.machines.runtime.service import asking_service, reason
from auditor.model.suite import MachineSpec
from auditor.suites.checksums import checksum
from auditor.suites.harbor.environment import last_workdir
from auditor.suites.harbor.settings import NotAudited
from auditor.suites.text import read_text
from probes.files import digest_of

_SNAPSHOT_PREFIX, _BUILD_NAME = "snapshot:", "eval-auditor"
_LEAST_BUILD_SECONDS, _MOST_BUILD_SECONDS = 60, 86_400


def find_origin(client: withruntime.Runtime, spec: MachineSpec) -> tuple[str, str]:
    """What sandboxes start from: the word `image` or `snapshot`, and its id."""
    name = spec.image or (None if spec.dockerfile else DEFAULT_IMAGE)
    with asking_service(f"provide {name or spec.dockerfile}"):
        if name and name.startswith(_SNAPSHOT_PREFIX):
            return "snapshot", client.snapshots.get(name.removeprefix(_SNAPSHOT_PREFIX))["id"]
        # Kept like a pulled image, so that the next audit gets the same id.
        tag = digest_of(ascii(name or _recipe(spec)).encode())[:24]
        images = client.images
        for reference in filter(None, (name, f"{_BUILD_NAME}:{tag}")):
            with suppress(withruntime.NotFoundError, withruntime.InvalidRequestError):
                if (found := images.resolve(reference)).get("state") == "ready":
                    return "image", found["id"]
        try:
            built = images.build(name=_BUILD_NAME, tags=[tag], no_start=True, **_source(name, spec))
        except withruntime.RuntimeAPIError as error:
            if error.code != "image_build_failed":
                raise
            raise ImageError(
                f"Runtime could not provide {name or spec.dockerfile}: {reason(error)}",
                f"The image could not be built: {reason(error).splitlines()[0]}",
            ) from error
        return "image", built["id"]


def workdir_of(spec: MachineSpec) -> str | None:
    """Runtime does not say what an image's WORKDIR is, so only a Dockerfile's own is known."""
    with suppress(NotAudited):
        return spec.workdir or (
            last_workdir(Path(spec.dockerfile)) if spec.dockerfile and not spec.image else None
        )
    return None


def _recipe(spec: MachineSpec) -> tuple[str, str]:
    return Path(spec.dockerfile or "").name, checksum(MachineSpec(dockerfile=spec.dockerfile))


def _source(name: str | None, spec: MachineSpec) -> dict[str, Any]:
    if name or not spec.dockerfile:
        return {"image": name}
    path = Path(spec.dockerfile)
    source: dict[str, Any] = {"dockerfile": read_text(path), "context_dir": str(path.parent)}
    if spec.build_timeout:
        seconds = min(max(int(spec.build_timeout), _LEAST_BUILD_SECONDS), _MOST_BUILD_SECONDS)
        source["build"] = {"timeout_seconds": seconds}
    return source
