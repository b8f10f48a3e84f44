"""A Dockerfile gives the image that Compose would get, and no build leaves an untagged image."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import docker
import pytest

from auditor.errors import ImageError, MachineError
from auditor.machines.docker import engine as our_engine
from auditor.machines.docker.building import build
from auditor.machines.docker.images import find_image
from auditor.model.suite import MachineSpec
from tests.engine import BUSYBOX_IMAGE, engine, load_images, why_unavailable
from tests.machines.audits import is_sleeping, on_engine, wait_until
from tests.machines.kinds import Driver, opened
from tests.needs import require

FROM = f"FROM {BUSYBOX_IMAGE}\n"


@pytest.fixture(scope="module")
def address():
    """An engine of these tests' own, since they look at all of its images."""
    require(not why_unavailable(), why_unavailable())
    with engine() as started:
        load_images(started, (BUSYBOX_IMAGE,))
        yield started


@pytest.fixture
def client(address, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", address)
    monkeypatch.delenv("DOCKER_BUILDKIT", raising=False)
    with closing(our_engine.connect()) as connected:
        yield connected


def has_buildkit(program):
    env = os.environ | {"DOCKER_BUILDKIT": "1"}
    return b"--ssh" in subprocess.run([program, "build", "--help"], env=env, capture_output=True).stdout


@pytest.fixture
def builder(request, client, monkeypatch, tmp_path_factory):
    """`buildkit` is any `docker` here that has it, `buildx` is the plugin, and `legacy` is no `docker`."""
    folder = tmp_path_factory.mktemp("builder")
    programs = [path for place in os.get_exec_path() if (path := shutil.which("docker", path=place))]
    if request.param == "buildx":
        plugin = Path(__file__).resolve().parents[2] / ".cache/buildx/bin/docker-buildx"
        require(
            plugin.exists() and programs,
            "docker-buildx is not installed; run tests/engines/setup.sh",
        )
        (folder / "cli-plugins").mkdir()
        (folder / "cli-plugins/docker-buildx").symlink_to(plugin)
        # With the alias, a `docker` that is older than version 23 uses the plugin too.
        (folder / "config.json").write_text('{"aliases": {"builder": "buildx"}}')
        monkeypatch.setenv("DOCKER_CONFIG", str(folder))
        monkeypatch.setenv("BUILDX_BUILDER", "not-the-engines")
        (folder / "docker").symlink_to(programs[0])
    elif request.param == "buildkit":
        program = next(filter(has_buildkit, programs), None)
        require(program, "no `docker` command here has BuildKit")
        (folder / "docker").symlink_to(program)
    monkeypatch.setenv("PATH", str(folder))
    return request.param


def builders(*names):
    return pytest.mark.parametrize("builder", names, indirect=True)


def dockerfile(folder, text):
    (folder / "Dockerfile").write_text(text)
    return str(folder / "Dockerfile")


def untagged(client):
    return client.images(filters={"dangling": True}, quiet=True)


@builders("buildkit", "buildx")
def test_buildkit_gives_the_image_that_compose_would_get(builder, client, tmp_path):
    (tmp_path / "note").write_text("given")
    lines = (
        "ARG TARGETARCH\nCOPY --chmod=751 note /copied\n"
        "RUN --mount=target=/context cp /context/note /mounted && echo $TARGETARCH > /architecture\n"
        "USER nobody\nWORKDIR /new\n"
    )
    path = dockerfile(tmp_path, FROM + lines)
    with opened("docker", dockerfile=path, workdir=None) as snapshot, Driver(snapshot) as driver:
        seen = driver.sh("stat -c %U .; stat -c %a /copied; cat /architecture /mounted").split()
    assert seen == ["nobody", "751", client.version()["Arch"], "given"]
    assert snapshot.notes == []


@builders("legacy")
def test_the_legacy_builder_is_named_in_a_note_and_in_its_errors(builder, client, tmp_path):
    with opened("docker", dockerfile=dockerfile(tmp_path, f"{FROM}ENV A=1\n")) as snapshot:
        assert ["legacy builder" in note for note in snapshot.notes] == [True]
    with pytest.raises(ImageError, match="newer syntax needs the `docker` command"):
        build(client, dockerfile(tmp_path, f"{FROM}RUN --mount=target=/context true\n"), None)


@builders("buildkit")
def test_buildkit_can_be_switched_off_as_for_compose(builder, client, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    assert "legacy builder" in build(client, dockerfile(tmp_path, f"{FROM}ENV A=1\n"), None).notes[0]


@builders("buildkit", "buildx", "legacy")
def test_builds_keep_their_ids_and_tags_until_they_are_cleaned(builder, client, tmp_path):
    list(our_engine.remove_orphans(builds=True))
    stages = (
        f"{FROM}COPY note /\nRUN cat note /proc/sys/kernel/random/uuid > made\n{FROM}COPY --from=0 made /\n"
    )
    path, ids, before = dockerfile(tmp_path, stages), [], client.images(all=True, quiet=True)
    for note in ("first", "first", "second"):
        (tmp_path / "note").write_text(note)
        ids.append(build(client, path, None).id)
    assert ids[0] == ids[1] != ids[2]
    assert set(ids) <= set(client.images(quiet=True)) and untagged(client) == []
    list(our_engine.remove_orphans(builds=True))
    assert client.images(all=True, quiet=True) == before


@builders("buildkit", "buildx", "legacy")
def test_a_failed_build_leaves_nothing_and_removes_nothing_of_others(builder, client, tmp_path):
    container = client.create_container(BUSYBOX_IMAGE)
    theirs = client.commit(container)["Id"]
    client.remove_container(container)
    before = on_engine()
    lines = f"RUN echo {tmp_path} > /made\nRUN echo ' ---> {theirs[7:19]}'\nRUN echo the cause; exit 7\n"
    try:
        with pytest.raises(ImageError, match=r"(?s)output ends:.*the cause") as raised:
            build(client, dockerfile(tmp_path, FROM + lines), None)
        assert "code: 7" in raised.value.evidence and "\n" not in raised.value.evidence
        assert on_engine() == before
    finally:
        client.remove_image(theirs)


@builders("buildkit", "buildx", "legacy")
def test_a_build_that_takes_too_long_is_stopped(builder, client, tmp_path):
    pause = str(10_000 + int.from_bytes(os.urandom(3)))
    with pytest.raises(ImageError, match="it took over 2 s"):
        build(client, dockerfile(tmp_path, f"{FROM}RUN sleep {pause}\n"), 2)
    wait_until(lambda: not is_sleeping(pause) and not client.containers(all=True))
    assert untagged(client) == []


@builders("buildkit", "legacy")
def test_a_missing_folder_is_named(builder, client, tmp_path):
    with pytest.raises(ImageError, match="absent/Dockerfile could not be built"):
        build(client, str(tmp_path / "absent/Dockerfile"), None)


@builders("legacy")
@pytest.mark.parametrize("source", ["image", "dockerfile"])
def test_an_error_is_read_from_its_detail_alone(builder, tmp_path, source):
    """The engine here still sends the deprecated field too, so a server of ours stands for a newer one."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            data = json.dumps(body).encode()
            self.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data))

        def do_GET(self):
            if "/images/absent" in self.path:
                self.answer(404, {"message": "No such image"})
            else:
                self.answer(200, [] if "/images" in self.path else {})

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.answer(200, {"errorDetail": {"message": "the cause"}})

    spec = MachineSpec(**{source: "absent" if source == "image" else dockerfile(tmp_path, FROM)})
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            with closing(docker.APIClient(f"tcp://127.0.0.1:{server.server_port}", "1.52")) as newer:
                newer.trust_env = False
                with pytest.raises(ImageError, match=r"could not be (built|pulled): the cause\."):
                    find_image(newer, spec)
        finally:
            server.shutdown()


@builders("buildkit", "legacy")
def test_an_engine_that_has_gone_is_no_fault_of_the_dockerfile(builder, tmp_path):
    gone = docker.APIClient(f"unix://{tmp_path}/gone", "1.41")
    with pytest.raises(MachineError, match="Is the engine still running") as raised:
        build(gone, dockerfile(tmp_path, FROM), None)
    assert not isinstance(raised.value, ImageError)
