"""Build a Dockerfile into the image that Compose, and so Harbor, would get from it.

That takes BuildKit, which only the `docker` command can drive. The engine's API offers the legacy builder,
which gives another image in places without saying so, and refuses newer syntax.
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import docker

from auditor.errors import ImageError
from auditor.machines.docker import engine
from auditor.machines.docker.engine import BUILD_LABEL, BUILD_REPOSITORY, FAILURES, asking_engine, reason

_LEGACY_NOTE = (
    "Dockerfiles were built by Docker's legacy builder, since no `docker` command here offers BuildKit. "
    "Compose and Harbor use BuildKit, whose image can differ, such as in ARG TARGETARCH and in who owns a "
    "WORKDIR after USER. Install the `docker` command and its buildx plugin, and unset DOCKER_BUILDKIT."
)
_PODMAN_NOTE = "Dockerfiles were built by Podman, whose image can differ from the one that BuildKit builds."
_LEGACY_ADVICE = " Docker's legacy builder was used: newer syntax needs the `docker` command with buildx."
_OUTPUT_KEPT = 2000
_STEP_RESULT = re.compile(r"^ ?-{2,3}> ([0-9a-f]{11,64})$", re.MULTILINE)
"""How the legacy builder and Podman name the image that a step made."""


class Built(NamedTuple):
    id: str
    notes: list[str]


class _Build(NamedTuple):
    folder: str
    dockerfile: str
    """The Dockerfile's name within the folder."""
    tag: str
    timeout: float | None


class _Ending(NamedTuple):
    failure: str | None
    output: str


def build(client: docker.APIClient, dockerfile: str, timeout: float | None) -> Built:
    """The image is kept like a pulled one, so that the next audit gets the same id from the cache."""
    folder, name = os.path.split(os.path.abspath(dockerfile))
    # The id is read through a tag of this build's own, which no other audit can move meanwhile.
    job = _Build(folder, name, f"{BUILD_REPOSITORY}:new-{os.urandom(6).hex()}", timeout)
    with asking_engine(f"build {dockerfile}"):
        is_podman = engine.is_podman(client.version())
        command = None if is_podman else _buildkit_command(client)
        notes = [] if command else [_PODMAN_NOTE if is_podman else _LEGACY_NOTE]
        failure, output = _with_buildkit(command, job) if command else _through_api(client, job)
        if failure:
            client.ping()  # an engine that has gone is no fault of the Dockerfile
            advice = _LEGACY_ADVICE if _LEGACY_NOTE in notes else ""
            raise ImageError(
                f"{dockerfile} could not be built: {failure}. Mend it, or build it yourself and use --image."
                f"{advice} The build's output ends:\n{output[-_OUTPUT_KEPT:]}",
                f"The image could not be built: {failure.replace(folder, '.')}.{advice}",
            )
        image = str(client.inspect_image(job.tag)["Id"])  # type: ignore[no-untyped-call]
        keep(client, image)
        client.remove_image(job.tag)
    return Built(image, notes)


def keep(client: docker.APIClient, image: str) -> None:
    """Tag it by its id. A later build then takes no tag from it, and `audit clean --builds` knows it."""
    client.tag(image, BUILD_REPOSITORY, image.removeprefix("sha256:")[:16])


def _environment() -> dict[str, str]:
    # Another builder than the engine's own would not see the engine's images.
    inherited = {name: value for name, value in os.environ.items() if name != "BUILDX_BUILDER"}
    return inherited | {
        "DOCKER_BUILDKIT": os.environ.get("DOCKER_BUILDKIT") or "1",  # Compose honours a 0 too
        "BUILDX_NO_DEFAULT_ATTESTATIONS": "1",  # they hold the time, so each build would get a new id
    }


def _buildkit_command(client: docker.APIClient) -> list[str] | None:
    """Before version 23 the command has BuildKit built in; since then it needs the buildx plugin."""
    if not (program := shutil.which("docker")):
        return None
    usage = subprocess.run([program, "build", "--help"], env=_environment(), capture_output=True, check=False)
    if b"--progress" not in usage.stdout:  # the legacy builder has no such option
        return None
    command = [program, "build", "--progress=plain"]
    if b"--load" in usage.stdout:
        command.append("--load")
    # On an engine with no bridge, containers simply have no network, but BuildKit refuses every RUN.
    has_bridge = any(network["Name"] == "bridge" for network in client.networks(["bridge"]))
    return command if has_bridge else [*command, "--network=none"]


def _with_buildkit(command: Sequence[str], job: _Build) -> _Ending:
    options = [f"--file=./{job.dockerfile}", f"--tag={job.tag}", f"--label={BUILD_LABEL}=1"]
    if not os.path.isdir(job.folder):
        return _Ending(f"{job.folder} is no folder", "")
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [*command, *options, "."],
            cwd=job.folder,
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(job.timeout)
        finally:
            if (status := process.poll()) is None:
                # Killing the group ends the buildx plugin too. The engine then cancels the build.
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        log.seek(max(log.seek(0, os.SEEK_END) - 8 * _OUTPUT_KEPT, 0))
        output = log.read().decode(errors="replace")
    if status is None:
        return _Ending(f"it took over {job.timeout:g} s", output)
    if status:
        return _Ending(_error_in(output) or f"`docker build` exited with {status}", output)
    return _Ending(None, output)


def _error_in(output: str) -> str:
    """The build's error. Buildx marks that line and may add hints after it; the older command ends on it."""
    lines = output.strip().splitlines() or [""]
    marked = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")]
    return (marked or lines)[-1].rstrip(".")[:_OUTPUT_KEPT]


def _through_api(client: docker.APIClient, job: _Build) -> _Ending:
    before = set(client.images(all=True, quiet=True))
    began, pieces, is_built = time.monotonic(), [], False

    def is_late() -> bool:
        return job.timeout is not None and time.monotonic() - began > job.timeout

    failure = "the engine ended the build without an image"
    try:
        events = client.build(
            job.folder,
            job.tag,
            dockerfile=job.dockerfile,
            labels={BUILD_LABEL: "1"},
            rm=True,
            forcerm=True,
            decode=True,
            timeout=job.timeout,  # type: ignore[arg-type]
        )
        for event in events:
            pieces.append(event.get("stream", ""))
            if (error := engine.error_in(event)) or is_late():
                failure = error or failure
                break
        else:
            is_built = bool(client.images(job.tag))
    except (*FAILURES, TypeError) as error:  # docker-py raises TypeError for a missing folder
        failure = reason(error)
    finally:
        output = "".join(pieces)
        with suppress(*FAILURES):
            _tidy_steps(client, _STEP_RESULT.findall(output), before, is_built)
    if is_built:
        return _Ending(None, output)
    return _Ending(f"it took over {job.timeout:g} s" if is_late() else failure.strip().rstrip("."), output)


def _tidy_steps(
    client: docker.APIClient, named: Sequence[str], before: Collection[str], is_built: bool
) -> None:
    """These builders make an untagged image of each step, which a failure or an earlier stage leaves over.

    A RUN can print any id, so only an image that is new and has no name is taken for this build's.
    """
    images = client.images(all=True)
    parents = {image["ParentId"].removeprefix("sha256:") for image in images}
    new = [
        image["Id"].removeprefix("sha256:")
        for image in images
        if image["Id"] not in before and not engine.tags(image) and not engine.was_pulled(image)
    ]
    steps = [image for start in reversed(named) for image in new if image.startswith(start)]
    for image in steps:
        with suppress(docker.errors.APIError):  # another build may have come to stand on it
            if not is_built:
                client.remove_image(image, noprune=True)
            elif image not in parents:
                keep(client, image)  # it is the cache that gives the next audit the same id
