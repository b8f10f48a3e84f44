"""What a harness did on the host before an interruption still counts after it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time

import psutil
import pytest

from auditor.machines.temporary import TemporaryFolder
from tests.command import run_audit
from tests.harnesses.suites import shell_harness

# It holds one invocation still, so that the signal lands at a known moment.
HOLD = 'hold() { if [ -n "$HELD" ]; then : > "$HELD"; sleep 600; fi; }'
MAKES_ONCE = "[ -e made ] || { : > made; echo weights > model; }"
BEFORE_THE_INTERRUPTION = {"makes": MAKES_ONCE, "needs": "hold; read -r line < model"}
WHILE_INTERRUPTED = {"makes": f"{MAKES_ONCE}; hold", "needs": "read -r line < model"}


def interrupt(folder, tasks, how):
    """Returns the environment in which to go on."""
    (folder / "audit.toml").write_text(shell_harness(tasks, HOLD, 'on = "host"'))
    for name in ("tmp", "scratch"):
        (folder / name).mkdir()
    env = os.environ | {"TMPDIR": str(folder / "tmp"), "AUDIT_SCRATCH": str(folder / "scratch")}
    command = [sys.executable, "-m", "auditor", "order", ".", "--quick", "--out=run"]
    held = folder / "held"
    with subprocess.Popen(command, cwd=folder, env=env | {"HELD": str(held)}) as audit:
        while not held.exists():
            assert audit.poll() is None, "it ended before it could be interrupted"
            time.sleep(0.02)
        started = psutil.Process(audit.pid).children(recursive=True)
        if how == "kill all":
            audit.send_signal(signal.SIGSTOP)
            for process in started:
                process.kill()
        audit.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
    while any(map(is_alive, started)):
        time.sleep(0.02)
    return env


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def resumed(folder, env):
    done = run_audit(["resume", "run", "--accept=HELD", "--accept=settings"], folder, env)
    assert done.status in (0, 3), done.stderr
    return json.loads((folder / "run/report.json").read_text())


@pytest.mark.parametrize(
    ("tasks", "how"),
    [
        (BEFORE_THE_INTERRUPTION, "ctrl-c"),
        (BEFORE_THE_INTERRUPTION, "kill"),
        (WHILE_INTERRUPTED, "ctrl-c"),
        (WHILE_INTERRUPTED, "kill all"),
    ],
)
def test_what_it_wrote_is_remembered(tmp_path, tasks, how):
    report = resumed(tmp_path, interrupt(tmp_path, tasks, how))
    assert report["reason_codes"] == ["outside_state"] and "./model" in report["reasons"][0]


def test_what_the_interrupted_invocation_used_up_is_remembered(tmp_path):
    tasks = {"makes": "echo 1 > token", "spends": "cat token; rm -f token; hold"}
    report = resumed(tmp_path, interrupt(tmp_path, tasks, "kill"))
    assert report["reason_codes"] == ["outside_state"] and "./token" in report["reasons"][0]


def test_a_file_that_the_user_changes_in_the_pause_is_not_held_against_the_harness(tmp_path):
    (tmp_path / "settings").write_text("old")
    env = interrupt(tmp_path, {"reads": "cat settings; hold"}, "kill")
    time.sleep(0.05)  # Files are stamped by a clock that moves only every few milliseconds.
    (tmp_path / "settings").write_text("new")
    assert resumed(tmp_path, env)["verdict"] == "clean"


def test_what_an_invocation_wrote_before_it_timed_out_is_remembered(order):
    tasks = {"hangs": "[ -e model ] || { echo weights > model; sleep 600; }"}
    report = order(shell_harness(tasks, keys='on = "host"\ntimeout = 2'), trials=2, hunt=False)
    assert "outside_state" in report.reason_codes and "./model" in report.reasons[0]


@pytest.mark.parametrize("command", [["resume", "run", "--accept=HELD", "--accept=DOCKER_HOST"], ["clean"]])
def test_the_temporary_folder_of_a_killed_run_is_removed_and_no_other(tmp_path, monkeypatch, command):
    env = interrupt(tmp_path, {"waits": "hold"}, "kill")
    (left,) = (tmp_path / "tmp").glob("audit-*")
    monkeypatch.setenv("AUDIT_SCRATCH", env["AUDIT_SCRATCH"])
    monkeypatch.setattr(tempfile, "tempdir", env["TMPDIR"])
    in_use, not_ours = TemporaryFolder(), tmp_path / "tmp/audit-of-the-user"
    not_ours.mkdir()
    run_audit(command, tmp_path, env | {"DOCKER_HOST": f"unix://{tmp_path}/no-engine"})
    assert set(left.parent.glob("audit-*")) == {in_use.path, not_ours}
