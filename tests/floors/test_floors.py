"""With the lowest declared version of every dependency, each kind of machine finds a leak.

`make test-hosts` installs those versions in a virtual environment of their own, and runs this in it.
"""

import os
from contextlib import nullcontext
from importlib.metadata import version

import docker
import pytest
from packaging.version import Version

from auditor.errors import MachineError
from auditor.machines.docker import engine
from tests.cluster.conftest import _cluster, cluster, island  # noqa: F401
from tests.cluster.driving import nodes_of
from tests.floors.declared import floors
from tests.machines.audits import LEAK, LEAKY_TASKS, findings_of, machine_table
from tests.machines.kinds import Driver, opened
from tests.machines.runtime_stand_in import stand_in


@pytest.fixture(scope="module", autouse=True)
def _lowest_versions_are_installed():
    declared = {name: Version(lowest) for name, lowest in floors().items()}
    assert {name: Version(version(name)) for name in declared} == declared, "run `make test-hosts`"


@pytest.mark.parametrize("kind", ["local", "docker", "command", "runtime"])
def test_an_audit_names_the_leak(audit, run_suite, busybox_image, tmp_path, kind):
    with stand_in() if kind == "runtime" else nullcontext():
        done, report = run_suite(machine_table(kind, busybox_image) + LEAKY_TASKS, "--machine", kind)
    assert (done.status, findings_of(report)) == (1, LEAK)
    assert [machine["kind"] for machine in report["manifest"]["machines"]] == [kind]
    assert "/dev/shm/flag" in done.stdout and "/dev/shm/flag" in (tmp_path / "run/report.html").read_text()
    assert "/dev/shm/flag" in audit("explain", "run", "reads").stdout


def test_a_cluster_names_the_leak_and_keeps_off_a_node_that_differs(cluster):  # noqa: F811
    """Keeping off a node takes Ray's label selectors, which an older Ray refuses or ignores."""
    tools = cluster.island.folder / "tools"
    tools.mkdir()
    (tools / "extra-tool").touch()
    odd = cluster.island.add_node(PATH=f"{os.environ['PATH']}:{tools}").wait_until_up()
    done, report = cluster.run("order", LEAKY_TASKS)
    assert (done.status, findings_of(report)) == (1, LEAK)
    assert f"Node {odd.short} was left out" in done.stdout
    assert nodes_of(report["attempts"]) == {node.short for node in cluster.nodes}


def test_the_engine_of_the_current_docker_context_is_used(busybox_image, tmp_path, monkeypatch):
    """Colima, Docker Desktop and rootless engines are found in this way, with no DOCKER_HOST."""
    (tmp_path / "config.json").write_text('{"currentContext": "private"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    docker.ContextAPI.create_context("private", host=os.environ["DOCKER_HOST"])
    docker.ContextAPI.create_context("stopped", host=f"unix://{tmp_path}/absent")
    monkeypatch.delenv("DOCKER_HOST")
    # If the context were ignored, this test must still not reach the user's own engine.
    monkeypatch.setattr("docker.utils.utils.DEFAULT_UNIX_SOCKET", f"http+unix://{tmp_path}/default")

    with opened("docker", image=busybox_image) as snapshot, Driver(snapshot) as driver:
        assert driver.sh("echo found") == "found"
    for name, complaint in (
        ("stopped", r"absent \(the context stopped\)"),
        ("typo", "no context named typo"),
    ):
        monkeypatch.setenv("DOCKER_CONTEXT", name)
        with pytest.raises(MachineError, match=complaint):
            engine.connect()
