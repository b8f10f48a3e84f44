"""A real host with systemd and cgroup v2. One boot serves every test; inside/main.py lists the callers."""

import re
import shutil

import pytest

from tests.guest import booting
from tests.needs import require

MIB = 1 << 20
CGROUP_OF = {
    "root-service": r"/system\.slice/.*\.service",
    "root-login": r"/user\.slice/user-0\.slice/session-\w+\.scope",
    "user-login": r"/user\.slice/user-1000\.slice/session-\w+\.scope",
    "user-scope": r"/user\.slice/user-1000\.slice/user@1000\.service/.*\.scope",
}
# Under emulation a demo takes minutes, so the gate has one as root and one as a user.
DEMOS = [
    "root-service",
    "user-scope",
    pytest.param("root-login", marks=pytest.mark.hosts),
    pytest.param("user-login", marks=pytest.mark.hosts),
]
WITH_LIMITS = [*CGROUP_OF, "api-in-delegated-scope", "container-command", "container-with-room"]
WITHOUT_LIMITS = ["user-without-systemd", "container-api", "container-shell"]


def each_of(callers):
    """The rarer callers are left to `make test-hosts`."""
    marked = [name if name in CGROUP_OF else pytest.param(name, marks=pytest.mark.hosts) for name in callers]
    return pytest.mark.parametrize("caller", marked)


@pytest.fixture(scope="module")
def guest(request, tmp_path_factory):
    """Only the callers that the selected tests ask about are tried, since each takes up to two minutes."""
    require((booting.IMAGE / "recipe").exists() and shutil.which(booting.QEMU), "run tests/guest/setup.sh")
    tests = [test for test in request.session.items if {"guest", "caller"} <= set(test.fixturenames)]
    callers = {test.callspec.params["caller"] for test in tests}
    with_demo = {test.callspec.params["caller"] for test in tests if test.name.startswith("test_the_demo")}
    folder = tmp_path_factory.mktemp("guest")
    yield booting.boot(booting.install_project(folder), folder, {name: name in with_demo for name in callers})
    shutil.rmtree(folder)


def report_of(guest, caller, name="limits"):
    assert name in guest[caller], guest[caller]["output"]
    return guest[caller][name]


def on_one_machine(report):
    return {attempt["task"]: attempt for attempt in report["attempts"] if attempt["arm"] == "reused-forward"}


def check_limits(report):
    assert {name for name, limit in report["limits"].items() if limit["enforced"]} == {
        *("cpus", "memory", "memory_guaranteed", "processes")
    }
    attempts = on_one_machine(report)
    endings = {task: attempt["cause"] or attempt["outcome"] for task, attempt in attempts.items()}
    assert endings == {"hungry": "oom", "small": "pass", "spins": "pass", "forks": "pid_limit"}
    # On a busy guest, one attempt may not even get the half of a CPU that it is allowed.
    assert sum(attempt["usage"]["throttled_seconds"] for attempt in report["attempts"]) > 0
    assert 60 * MIB < attempts["hungry"]["usage"]["peak_memory_bytes"] < 70 * MIB
    return attempts


@pytest.mark.parametrize("caller", CGROUP_OF)
def test_the_caller_is_what_its_name_says(guest, caller):
    assert re.fullmatch(CGROUP_OF[caller], guest[caller]["before"]["path"])
    assert guest[caller]["uid"] == (0 if caller.startswith("root") else 1000)


@pytest.mark.parametrize("caller", DEMOS)
def test_the_demo_names_both_leaks(guest, caller):
    findings = report_of(guest, caller, "demo")["findings"]
    assert {
        (finding["target"], finding["status"], finding["resources"][0]["name"]) for finding in findings
    } == {
        ("needs-package", "confirmed", "pip:greeter"),
        ("binds-8000", "confirmed", "tcp:8000"),
    }


@pytest.mark.parametrize("caller", DEMOS)
def test_the_demo_is_traced_on_the_guests_older_kernel(guest, caller):
    contacts = report_of(guest, caller, "demo")["contacts"]
    assert {(contact["task"], contact["how"], contact["resource"]["name"]) for contact in contacts} >= {
        ("needs-package", "read", "pip:greeter"),
        ("binds-8000", "bind", "tcp:8000"),
    }


@each_of(WITH_LIMITS)
def test_every_limit_is_enforced_and_no_peak_is_inherited(guest, caller):
    attempts = check_limits(report_of(guest, caller))
    assert attempts["small"]["usage"]["peak_memory_bytes"] < 10 * MIB


@pytest.mark.parametrize("caller", ["docker-machine"])
def test_the_docker_machine_has_its_limits(guest, caller):
    attempts = check_limits(report_of(guest, caller, "docker"))
    assert attempts["small"]["usage"]["peak_memory_bytes"] is None


@each_of(WITHOUT_LIMITS)
def test_without_a_cgroup_tasks_run_and_the_report_says_what_is_not_enforced(guest, caller):
    report = report_of(guest, caller)
    assert {attempt["outcome"] for attempt in report["attempts"]} == {"pass"}
    assert [
        (limit["enforced"], "local-machine.md" in limit["detail"]) for limit in report["limits"].values()
    ] == [(False, True)] * 4


@each_of(["limited-service"])
def test_the_callers_own_limit_still_binds_its_tasks(guest, caller):
    assert [attempt["cause"] for attempt in report_of(guest, caller, "unlimited")["attempts"]] == ["oom"]


@each_of(sorted({*WITH_LIMITS, *WITHOUT_LIMITS} - {"container-command"}))
def test_the_callers_cgroup_is_unchanged(guest, caller):
    assert guest[caller]["after"] == guest[caller]["before"]
    assert guest[caller]["after"]["cgroup.type"] == "domain"


@pytest.mark.parametrize("callers", ["common", pytest.param("rarer", marks=pytest.mark.hosts)])
def test_no_cgroup_or_scratch_folder_is_left(guest, callers):
    """Each of the two targets boots the guest for its own callers, and each boot must end clean."""
    assert guest["left"] == []
