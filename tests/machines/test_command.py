"""The command machine: what the user's three commands get, and how each may go wrong."""

import os

import pytest

from auditor.errors import MachineError
from auditor.model.suite import Limits
from tests.machines.audits import on_engine
from tests.machines.kinds import Driver, container_commands, opened


@pytest.fixture(autouse=True)
def journal(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDIT_SCRATCH", str(tmp_path))
    return tmp_path / f"eval-auditor-{os.geteuid()}" / "command"


@pytest.mark.parametrize(
    ("broken", "complaint"),
    [
        ({"create": "echo out of quota >&2; exit 3"}, "`create` command exited with 3.*out of quota"),
        ({"create": "true"}, "`create` command printed no id"),
        ({"create": "sleep 100"}, "`create` command was stopped after 0.5 s"),
        ({"exec": "echo no route >&2; exit 255"}, "`exec` command exited with 255. no route"),
        ({"exec": 'docker exec "$AUDIT_MACHINE" sh'}, "must start `sh` and pass its input on"),
    ],
)
def test_a_broken_command_is_named_and_leaves_nothing(busybox_image, tmp_path, journal, broken, complaint):
    commands, run = container_commands(busybox_image, tmp_path).model_copy(update=broken), os.urandom(6).hex()
    patience = 0.5 if "sleep" in broken.get("create", "") else None
    with (
        pytest.raises(MachineError, match=complaint),
        opened("command", run, sandbox=commands, build_timeout=patience),
    ):
        pass
    assert on_engine(f"sandbox={run}") == {}
    assert list(journal.iterdir()) == []


def test_a_sandbox_of_an_ordinary_user_with_a_small_disk(busybox_image, tmp_path):
    options = '-u nobody --tmpfs /workspace:size=4m,mode=777 -e "GIVEN=$AUDIT_RUN $AUDIT_TASK $AUDIT_TRIAL"'
    commands = container_commands(busybox_image, tmp_path, options)
    with (
        opened("command", "run1", sandbox=commands, limits=Limits(memory=1 << 30)) as snapshot,
        Driver(snapshot, labels={"task": "$(a b)", "trial": "2"}) as driver,
    ):
        assert driver.sh('echo "$GIVEN"') == "run1 $(a b) 2"
        assert not snapshot.facts().limits["memory"].enforced
        assert any("ran as nobody" in spot for spot in snapshot.blind_spots)
        with pytest.raises(MachineError, match="must run as root"):
            driver.run("true", user="root")
        driver.sh("httpd -p 8123; echo x > own")
        assert set(driver.leftovers()) == {"port:tcp:8123", "file:/workspace/own"}
        scripts = ("cat /dev/zero > filler", "false", "cp /bin/busybox copy", "rm filler")
        assert [driver.run(script).counters.disk_is_full for script in scripts] == [True, False, True, False]


def test_one_sandbox_given_out_twice_is_refused(busybox_image, tmp_path):
    commands = container_commands(busybox_image, tmp_path)
    update = {"create": f"cat id || {commands.create} | tee id", "destroy": f"rm id; {commands.destroy}"}
    with (
        opened("command", sandbox=commands.model_copy(update=update)) as snapshot,
        Driver(snapshot) as driver,
    ):
        with pytest.raises(MachineError, match="still in use"):
            snapshot.start({})
        driver.sh("true")
