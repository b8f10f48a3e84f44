"""A helper process that dies passes on its reason."""

import os

import psutil
import pytest

from auditor.errors import MachineError
from auditor.machines.local import helper_client
from tests.machines.kinds import Driver, opened


def start_helper_after(monkeypatch, fault):
    paths, _, rest = helper_client._START_HELPER.partition("from auditor")
    imports = "import os; from auditor.machines.local import helper, syscalls"
    monkeypatch.setattr(helper_client, "_START_HELPER", f"{paths}{imports}; {fault}; from auditor{rest}")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("import absent", "No module named 'absent'"),
        ("del syscalls.unshare", "AttributeError.*unshare"),
        ("del syscalls.pidfd_open", "AttributeError.*pidfd_open"),
        ("del syscalls.enter_root", "AttributeError.*enter_root"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
    ],
)
def test_a_fault_at_any_level_is_named(monkeypatch, tmp_path, fault, reason):
    monkeypatch.setenv("AUDIT_SCRATCH", str(tmp_path))
    start_helper_after(monkeypatch, fault)
    with pytest.raises(MachineError, match=f"helper process died: .*{reason}"), opened("local"):
        pass
    assert not list(tmp_path.glob("*/*"))


def test_a_killed_helper_is_said_to_be_killed():
    with opened("local") as snapshot:
        (nursery,) = psutil.Process(snapshot._helper._process.pid).children()
        os.kill(nursery.pid, 9)
        with pytest.raises(MachineError, match="signal 9"):
            Driver(snapshot)


def test_it_needs_no_pidfd_open_from_python(monkeypatch):
    start_helper_after(monkeypatch, "vars(os).pop('pidfd_open', None)")
    with opened("local") as snapshot, Driver(snapshot) as driver:
        assert driver.sh("echo works") == "works"
