"""The Docker machine: images, users and entrypoints. Conformance covers what all machines share."""

import gzip
import json
import os
import re
import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import docker
import pytest

from auditor.errors import MachineError
from probes.files import digest_of
from tests.engine import root_of
from tests.machines.audits import LEAK, LEAKY_TASKS, findings_of, machine_table, on_engine
from tests.machines.kinds import Driver, opened

BOTH_PROBES = pytest.mark.parametrize("kind", ["docker", "portable"])


@pytest.fixture
def client(busybox_image):
    with closing(docker.from_env()) as connected:
        yield connected.api


def dockerfile(folder, text):
    (folder / "Dockerfile").write_text(text)
    return str(folder / "Dockerfile")


@contextmanager
def registry_of(root):
    """Serves one image, `served`, on loopback. Yields its host and port, and the image's id."""
    layer = gzip.compress(root.read_bytes(), 1)
    layers = {"type": "layers", "diff_ids": [f"sha256:{digest_of(root.read_bytes())}"]}
    config = json.dumps({"os": "linux", "config": {"Env": ["PATH=/bin"]}, "rootfs": layers}).encode()

    def described(kind, data):
        return {
            "mediaType": f"application/vnd.docker.{kind}",
            "size": len(data),
            "digest": f"sha256:{digest_of(data)}",
        }

    media_type = "application/vnd.docker.distribution.manifest.v2+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": media_type,
        "config": described("container.image.v1+json", config),
    }
    manifest = json.dumps(manifest | {"layers": [described("image.rootfs.diff.tar.gzip", layer)]}).encode()
    pages = {"/v2/": b"{}"} | {f"/v2/served/blobs/sha256:{digest_of(blob)}": blob for blob in (layer, config)}
    pages |= {f"/v2/served/manifests/{tag}": manifest for tag in ("latest", f"sha256:{digest_of(manifest)}")}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Type", media_type)
            self.send_header("Content-Length", str(len(pages.get(self.path, b""))))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(pages.get(self.path, b""))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", f"sha256:{digest_of(config)}"
        finally:
            server.shutdown()


def test_an_image_is_pulled_once_and_pinned_by_id(client, busybox_image, debian_image):
    with registry_of(root_of(busybox_image)) as (registry, image_id):
        with (
            pytest.raises(MachineError, match="could not be pulled"),
            opened("docker", image=f"{registry}/absent"),
        ):
            pass
        try:
            with opened("docker", image=f"{registry}/served") as snapshot:
                client.tag(debian_image, f"{registry}/served", force=True)
                with Driver(snapshot) as driver:
                    driver.sh("test -x /bin/busybox && ! test -e /usr/bin/python3")
                assert (snapshot.facts().pinned_to, snapshot.facts().image) == (
                    image_id,
                    f"{registry}/served",
                )
        finally:
            for name in (f"{registry}/served", image_id):
                with suppress(docker.errors.APIError):
                    client.remove_image(name)


def test_a_dockerfile_is_built_once_and_again_when_its_folder_changes(busybox_image, tmp_path):
    path, ids = dockerfile(tmp_path, f"FROM {busybox_image}\nCOPY note /note\nWORKDIR /app\n"), []
    for note in ("first", "first", "second"):
        (tmp_path / "note").write_text(note)
        with opened("docker", dockerfile=path, workdir=None) as snapshot, Driver(snapshot) as driver:
            assert driver.sh("pwd; cat /note").split() == ["/app", note]
            ids.append(snapshot.pinned_to)
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("RUN echo the cause; false", "(?s)Dockerfile could not be built.*the cause"),
        ("USER stranger", "a USER that exists"),
        ("RUN rm /bin/sh", "/bin/sh"),
        ("RUN rm /bin/find", "coreutils with find, or busybox"),
    ],
)
def test_an_unusable_image_is_named_and_leaves_nothing(debian_image, tmp_path, line, complaint):
    path, run = dockerfile(tmp_path, f"FROM {debian_image}\n{line}\n"), os.urandom(6).hex()
    with pytest.raises(MachineError, match=complaint), opened("portable", run, dockerfile=path):
        pass
    assert on_engine(f"eval-auditor.run={run}") == {}


@BOTH_PROBES
def test_all_four_probes_work_with_a_user_that_is_not_root(busybox_image, tmp_path, kind):
    lines = (
        "RUN mkdir -m 700 /data && echo one > /data/db && chown -R nobody /data\nVOLUME /data\nUSER nobody"
    )
    info = "/tmp/site-packages/leaky-1.0.dist-info"
    with (
        opened(kind, dockerfile=dockerfile(tmp_path, f"FROM {busybox_image}\n{lines}\n")) as snapshot,
        Driver(snapshot) as driver,
    ):
        assert (driver.sh("id -un"), driver.sh("id -un", user="root")) == ("nobody", "root")
        assert driver.leftovers() == {}
        driver.sh(
            "set -e; umask 077; echo two > /data/db; echo x > own; echo x > /dev/shm/own; httpd -p 8123; "
            f"mkdir -p {info}; printf 'Name: leaky\\nVersion: 1.0\\n' > {info}/METADATA; /bin/sleep 1000 &"
        )
        seen = driver.leftovers()
        assert set(seen) == {
            *("file:/data/db", "file:/workspace/own", "file:/dev/shm/own", "package:pip:leaky"),
            *("port:tcp:8123", "process:/bin/sleep 1000"),
        }
        assert "httpd" in seen["port:tcp:8123"].detail
        driver.sh("echo 2wo > /data/db")
        assert driver.machine.capture().files["/data/db"].now.content == digest_of(b"2wo\n")
        driver.machine.kill(seen["port:tcp:8123"].pids)
        assert driver.commands() == ["/bin/sleep 1000"]


def test_an_entrypoint_runs_only_where_tasks_expect_it_and_leaves_no_leftover(busybox_image, tmp_path):
    start = 'httpd -p 8123; (sleep 0.3; echo $$ > /tmp/ready; touch /tmp/pid) & exec "$@"'
    path = dockerfile(
        tmp_path, f"FROM {busybox_image}\nENTRYPOINT {json.dumps(['sh', '-c', start, 'start'])}\n"
    )
    with opened("docker", dockerfile=path) as snapshot, Driver(snapshot) as driver:
        assert driver.machine.activity()[:2] == ([], [])
        assert any("ENTRYPOINT was not run" in spot for spot in snapshot.blind_spots)
    with opened("docker", dockerfile=path, runs_entrypoint=True) as snapshot, Driver(snapshot) as driver:
        assert not any("ENTRYPOINT" in spot for spot in snapshot.blind_spots)
        driver.sh("test -s /tmp/ready && pidof httpd")
        assert driver.leftovers() == {}
        driver.sh("rm /tmp/ready; echo 1 > /tmp/pid; killall httpd; while pidof httpd; do sleep 0.1; done")
        assert {key: leftover.change for key, leftover in driver.leftovers().items()} == {
            "file:/tmp/ready": "removed",
            "file:/tmp/pid": "content",
            "port:tcp:8123": "stopped",
        }


@pytest.mark.parametrize("kind", ["docker", "command"])
def test_an_audit_through_the_portable_probes_names_the_carrier(run_suite, busybox_image, kind):
    env = os.environ | {"AUDIT_PORTABLE_PROBES": "1"}
    done, report = run_suite(machine_table(kind, busybox_image) + LEAKY_TASKS, env=env)
    assert (done.status, findings_of(report)) == (1, LEAK)
    assert {leftover["name"] for leftover in report["leftovers"]} == {"/dev/shm/flag", "/tmp/harmless"}
    assert [machine["kind"] for machine in report["manifest"]["machines"]] == [kind]
    run = report["manifest"]["run"]
    assert on_engine(f"eval-auditor.run={run}") == on_engine(f"sandbox={run}") == {}


def test_a_start_costs_four_engine_calls_a_command_two_and_a_probe_none(busybox_image, monkeypatch):
    calls, send = Counter(), docker.APIClient.send

    def counting(self, request, **options):
        calls[re.sub(r"\?.*|^/v[\d.]+|/audit-\w+|/[0-9a-f]{64}", "", request.path_url)] += 1
        return send(self, request, **options)

    with opened("docker", image=busybox_image) as snapshot:
        monkeypatch.setattr(docker.APIClient, "send", counting)
        with Driver(snapshot) as driver:
            driver.sh("touch file")
            assert list(driver.leftovers()) == ["file:/workspace/file"]
            driver.machine.read(["/workspace/file"])
            used = calls.copy()
    del used["/containers"]  # removals, which happen in the background
    assert used == Counter(
        [f"/containers/{call}" for call in ("create", "attach", "start", "json", "exec")] + ["/exec/start"]
    )


def test_a_question_that_dies_with_our_shell_is_asked_again(busybox_image):
    with opened("docker", image=busybox_image) as snapshot, Driver(snapshot) as driver:
        once = "echo part; [ -e /tmp/died ] || { : >/tmp/died; kill -9 $$; }; echo whole"
        assert driver.machine.shell.ask(once) == b"part\nwhole\n"
        assert driver.machine.shell.ask("echo next") == b"next\n"
