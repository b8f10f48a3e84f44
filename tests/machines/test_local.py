"""What only the local machine must do: show the user's tools, hide the rest, and protect the host."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest

from auditor.machines.local import host
from tests.machines.kinds import Driver, opened
from tests.needs import require

DOCKER_DEFAULT_CAPABILITIES = 0xA80425FB


@pytest.fixture(scope="module")
def machine():
    with opened("local") as snapshot, Driver(snapshot) as driver:
        yield driver


def test_scratch_folders_start_empty(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    with opened("local") as snapshot, Driver(snapshot) as driver:
        assert driver.sh('find /tmp /var/tmp /run /dev/shm "$HOME" . -mindepth 1') == ""


def test_root_inside_cannot_reach_the_kernel(machine):
    bounding = int(machine.sh("grep CapBnd /proc/self/status").split()[1], 16)
    assert bounding & ~DOCKER_DEFAULT_CAPABILITIES == 0
    assert set(machine.sh("ls /dev").split()) <= {
        *("null", "zero", "full", "random", "urandom", "tty", "fd", "stdin", "stdout", "stderr"),
        *("ptmx", "pts", "shm", "mqueue"),
    }
    mounts = dict(line.split()[1:4:2] for line in machine.sh("cat /proc/mounts").splitlines())
    assert all(mounts[path].startswith("ro,") for path in ("/proc/sys", "/dev", "/dev/null"))
    assert machine.run("echo other > /proc/sys/kernel/hostname").exit_status
    assert machine.run("mount -t tmpfs none /tmp").exit_status


@pytest.mark.parametrize("place", ["/tmp", "home"])
def test_tools_on_path_work_and_their_neighbours_are_hidden(place, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/var/tmp" if place == "home" else place) as name:
        folder = Path(name)
        if place == "home":
            monkeypatch.setenv("HOME", name)
        venv.create(folder / "env", symlinks=True)
        (site,) = folder.glob("env/lib/python*/site-packages")
        (site / "only_here.py").write_text("print('found')")
        (folder / "diary").write_text("private")
        monkeypatch.setenv("PATH", f"{folder}/env/bin:{os.defpath}")
        with opened("local") as snapshot, Driver(snapshot) as driver:
            assert driver.sh(f"python -m only_here; ls {folder}; rm {site}/only_here.py") == "found\nenv"
        assert (site / "only_here.py").exists()


def test_the_suite_and_run_folders_are_hidden_even_beside_tools(run_suite, tmp_path):
    (tmp_path / "pyvenv.cfg").touch()
    (tmp_path / "bin").mkdir()
    look = f"cd {tmp_path} && test -e pyvenv.cfg && test ! -e audit.toml && test -z $(find . -name 'record*')"
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.defpath}"}
    for out in ("first", "second"):
        _, report = run_suite(f'[[task]]\nid = "looks"\ntest = "{look}"', command="rerun", out=out, env=env)
        assert report["scores"]["fresh"]["pass_rate"] == 1


def test_a_tool_that_appears_on_the_host_is_drift(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    with opened("local") as snapshot:
        assert snapshot.drift() == []
        (tmp_path / "new-tool").touch()
        assert "new-tool" in snapshot.drift()[0]


def test_an_open_network_keeps_ports_private():
    require(shutil.which("slirp4netns") and os.access("/dev/net/tun", os.W_OK), "slirp4netns cannot run")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    serve = f"import os, socket; s = socket.create_server(('', {port})); os.fork() or s.accept()"
    with opened("local", network="open") as snapshot, Driver(snapshot) as one, Driver(snapshot) as two:
        for driver in (one, two):
            driver.sh(f'{sys.executable} -c "{serve}"; grep -q tap0 /proc/net/route')
            assert f"port:tcp:{port}" in driver.leftovers()
        socket.create_server(("127.0.0.1", port)).close()


def test_without_namespaces_no_task_runs(tmp_path):
    (tmp_path / "audit.toml").write_text(f'[[task]]\nid = "a"\ntest = "touch {tmp_path}/ran"')
    # The limit is set in a user namespace of the test's own, and so holds only there.
    forbid = "echo 0 > /proc/sys/user/max_mnt_namespaces; exec " + sys.executable + ' -m auditor "$@"'
    for words in (["order", "audit.toml", "--machine", "local"], ["doctor"]):
        done = subprocess.run(
            ["unshare", "--user", "--map-root-user", "sh", "-c", forbid, "sh", *words],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            env=os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none", "AUDIT_SCRATCH": str(tmp_path)},
        )
        said = done.stdout + done.stderr
        assert done.returncode == 2 and "limit on namespaces" in said and "--machine docker" in said
    assert not (tmp_path / "ran").exists()


def test_apparmor_is_named_as_the_cause(tmp_path):
    (tmp_path / "sys/kernel").mkdir(parents=True)
    (tmp_path / "sys/kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    assert "AppArmor" in host.explain_refusal("Permission denied", str(tmp_path))
