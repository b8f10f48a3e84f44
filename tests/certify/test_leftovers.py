"""A leftover fails `isolation` if it outlives the protocol, and `empty` if it passes a task."""

import re

import pytest

from tests.certify.suites import (
    COMMIT,
    GIT_RESET,
    REPOSITORY,
    SOUND,
    assert_certified,
    certify,
    check,
    failures,
    toml,
)

# It clears every canary of the busybox image, and misses /opt.
THOROUGH = (
    "kill -9 -1; find /workspace /root /tmp /var/tmp /dev/shm /usr/local/bin -mindepth 1 -maxdepth 1"
    " | xargs rm -rf /etc/audit-*"
)
# On the local machine a canary outlives this reset, which tests of `empty` need not mind.
WORKDIR_ONLY = "rm -rf ./*"
WAIVED = {"waive": {"isolation": "The tool is meant to stay."}}
QUICK = {"hunt": False, "trials": 1}


def task(name, work, **keys):
    return SOUND | {"id": name, "solution": f"{work}; {SOUND['solution']}"} | keys


def needs(name, path):
    """Its test takes the file at `path` for its own work."""
    return {"id": name, "solution": "echo hi > tool", "test": f"cat tool {path} | grep -qx hi"}


def leftover_lines(report):
    return [line for line in check(report, "isolation").evidence if line.startswith("What ")]


def test_a_leftover_where_no_canary_lies_is_refused(tmp_path, busybox_image):
    source = task("installs", "mkdir -p /opt/bin; echo hi > /opt/bin/tool")
    text = toml(source, needs("needs", "/opt/bin/tool"), image=busybox_image, reset=THOROUGH)
    report = certify(tmp_path, text, **QUICK)
    assert {row.status for row in report.channels} == {"cleared"}
    assert failures(report) == {"isolation": [], "empty": ["needs"]}
    assert leftover_lines(report) == [
        "What installs left is still there after the reset: the file /opt (added)."
    ]
    assert "What installs left outlives the reset" in check(report, "empty").evidence[0]


def test_a_harmless_leftover_can_be_waived(tmp_path):
    report = certify(tmp_path, toml(task("logs", "touch /tmp/log") | WAIVED, reset=WORKDIR_ONLY))
    assert_certified(report)
    assert any("Waived: What logs left" in warning for warning in check(report, "isolation").warnings)


@pytest.mark.parametrize(
    ("reset", "work", "outlives"),
    [
        ("cat /proc/sys/kernel/random/uuid > seed", "echo mine >> seed", False),
        ("cat /proc/sys/kernel/random/uuid >> /tmp/log", "echo mine >> /tmp/log", True),
        ("cat /proc/sys/kernel/random/uuid > /tmp/seed", "touch /tmp/seed; chmod 777 /tmp/seed", True),
        ("rm -rf /tmp/run-*; mkdir /tmp/run-$(date +%s)", "sleep 1", False),
        ("rm -rf /tmp/old; mkdir /tmp/old; mv ./* /tmp/old", "true", True),
    ],
)
def test_what_the_reset_itself_writes_is_no_leftover(tmp_path, reset, work, outlives):
    report = certify(tmp_path, toml(task("one", work), reset=f"{reset}; rm -f answer.txt"), **QUICK)
    assert bool(leftover_lines(report)) == outlives, leftover_lines(report)


@pytest.mark.parametrize(
    ("work", "outlives"), [("echo 2 >> app.txt; git status", False), (f"echo 2 >> app.txt; {COMMIT}", True)]
)
def test_a_file_that_the_reset_puts_back_is_no_leftover(tmp_path, work, outlives):
    report = certify(tmp_path, toml(task("edits", work), setup=REPOSITORY, reset=GIT_RESET), **QUICK)
    assert bool(leftover_lines(report)) == outlives, leftover_lines(report)


def test_beside_a_mount_only_what_the_protocol_keeps_is_a_leftover(tmp_path):
    tasks = task("fills", "echo hi > /cache/tool; touch /tmp/own"), needs("needs", "/cache/tool")
    mounts = [{"target": "/cache"}]
    report = certify(tmp_path / "fresh", toml(*tasks, mounts=mounts), **QUICK)
    assert failures(report) == {"isolation": [], "empty": ["needs"]}
    assert leftover_lines(report) == [
        "What fills left is still there after a new machine: the file /cache/tool (added)."
    ]
    report = certify(tmp_path, toml(*tasks, mounts=mounts, reset="rm -f ./* /cache/* /tmp/own"), **QUICK)
    assert (leftover_lines(report), check(report, "empty").status) == ([], "pass")


@pytest.mark.parametrize(
    "hides",
    [
        {"solution": "rm -f /tmp/tool; echo 42 > answer.txt"},
        {"solution": "echo other > /tmp/tool; echo 42 > answer.txt"},
        {"setup": "rm -f /tmp/tool"},
    ],
)
def test_tasks_that_undo_a_leftover_do_not_hide_an_idle_pass(tmp_path, hides):
    before, between, after = (SOUND | hides | {"id": name} for name in ("before", "between", "after"))
    tasks = before, needs("needs", "/tmp/tool"), between, task("installs", "echo hi > /tmp/tool"), after
    report = certify(tmp_path, toml(*tasks, reset=WORKDIR_ONLY), **QUICK)
    assert (check(report, "empty").status, check(report, "empty").tasks) == ("fail", ["needs"])
    assert "What installs left" in check(report, "empty").evidence[0]


def test_a_fresh_machine_stops_what_would_pass_an_idle_task(tmp_path):
    assert_certified(
        certify(tmp_path, toml(task("installs", "echo hi > /tmp/tool"), needs("needs", "/tmp/tool")))
    )


def test_the_idle_attempts_cost_two_executions_a_task_as_the_dry_run_says(audit, tmp_path):
    tasks = [task(f"t{number}", f"touch /tmp/own-{number} /tmp/same") for number in range(4)]
    report = certify(tmp_path, toml(*tasks, reset=WORKDIR_ONLY), **QUICK)
    assert check(report, "empty").status == "pass"
    planned = audit("certify", "audit.toml", "--dry-run").stdout
    for arm in ("empty-source", "empty-after-others"):
        assert sum(attempt.arm == arm for attempt in report.attempts) == 4
        assert re.search(rf"{arm} +4\n", planned)


def test_pairs_that_were_not_tried_leave_empty_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr("auditor.certify.after_others._LEAST_FURTHER", 0)
    monkeypatch.setattr("auditor.certify.after_others._FURTHER_PER_TASK", 0)
    tasks = [task(name, f"echo {name} > /tmp/out") for name in "ab"]
    report = certify(tmp_path, toml(*tasks, reset=WORKDIR_ONLY), **QUICK)
    assert (check(report, "empty").status, check(report, "empty").tasks) == ("unknown", ["b"])
