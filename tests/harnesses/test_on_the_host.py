"""A harness on the host has no new machine, so what it keeps there must be seen or declared."""

import json
import os
import socket
import subprocess
import sys
import tomllib

import psutil
import pytest

import auditor
from auditor.errors import AuditError
from tests import ordinary_user
from tests.harnesses.suites import found, shell_harness
from tests.needs import require

HOST = 'on = "host"'
BANK = {"reads": "! test -e spent", "spends": "touch spent"}
CACHED = """
remember() { if [ -e "verdicts/$task" ]; then return $(cat "verdicts/$task"); fi
  "$@"; status=$?; mkdir -p verdicts; echo $status > "verdicts/$task"; return $status; }
"""


def test_logs_and_scratch_files_are_no_outside_state(order):
    tasks = {"logs": "echo ran >> harness.log", "scratch": "echo 1 > out; grep -q 1 out"}
    report = order(shell_harness(tasks, keys=HOST), quick=True)
    assert (report.verdict, report.manifest.jobs) == ("clean", 1)


def test_a_file_that_outlives_the_lanes_is_named_with_a_block_that_works(order):
    report = order(shell_harness(BANK, keys=HOST), quick=True)
    assert (report.verdict, report.flaky, report.findings) == ("inconclusive", [], [])
    assert report.reason_codes[:2] == ["outside_state", "stays_changed"]
    block = report.reasons[0].split("`")[1]
    assert tomllib.loads(block)["shared"][0]["covers"] == ["./spent"]
    block = block.replace("./reset-it", "rm -f spent").replace("./dump-it", "ls spent || true")
    report = order(shell_harness(BANK, keys=HOST, top=block), quick=True)
    assert found(report) == [("confirmed", "reads", ["spends"], ["shared:outside"])]


def test_a_cache_of_verdicts_does_not_make_a_leak_clean(order):
    tasks = {"checks": 'remember test -z "$MODE"', "sets": "MODE=1; remember true"}
    report = order(shell_harness(tasks, CACHED, HOST), quick=True)
    assert (report.verdict, report.reason_codes) == ("inconclusive", ["outside_state"])
    assert "./verdicts/" in report.reasons[0]


def test_a_cache_that_was_full_before_the_audit_is_named(order):
    text = shell_harness({"a": "grep -q a verdict_cache.txt"}, keys=HOST)
    report = order(text, {"verdict_cache.txt": "a"}, quick=True)
    assert report.verdict == "inconclusive" and "./verdict_cache.txt" in report.reasons[0]


def test_a_listener_that_is_not_the_harnesss_own_is_named_unless_it_is_declared(order):
    with socket.create_server(("127.0.0.1", 0), backlog=100) as server:
        port = server.getsockname()[1]
        connect = (
            f"""{sys.executable} -S -c 'import socket; socket.create_connection(("127.0.0.1", {port}))'"""
        )
        report = order(shell_harness({"a": connect}, keys=HOST), quick=True)
        assert report.verdict == "inconclusive" and f"reached localhost:{port}" in report.reasons[0]
        block = 'shared = [{ name = "model", covers = ["localhost:*"] }]'
        assert order(shell_harness({"a": connect}, keys=HOST, top=block), quick=True).verdict == "clean"


def test_untraced_it_is_not_clean(order):
    report = order(shell_harness({"a": "true"}, keys=HOST), quick=True, trace=False)
    assert (report.verdict, report.reason_codes) == ("inconclusive", ["unwatched_host"])


@pytest.mark.parametrize(
    "script",
    ["sleep 600 & echo $! >> pids", "sleep 600 & echo $! >> pids; [ -e hung ] || { : > hung; wait; }"],
)
def test_what_it_started_ends_with_its_lane(order, tmp_path, script):
    order(shell_harness({"a": script}, keys=f"{HOST}\ntimeout = 1"), hunt=False)
    pids = list(map(int, (tmp_path / "suite/pids").read_text().split()))
    assert pids and not [
        it for it in pids if psutil.pid_exists(it) and psutil.Process(it).status() != "zombie"
    ]


def test_it_is_traced_without_root(tmp_path):
    (tmp_path / "audit.toml").write_text(shell_harness(BANK, keys=HOST))
    command = [
        *ordinary_user.prefix(tmp_path),
        sys.executable,
        "-m",
        "auditor",
        "order",
        ".",
        "--out=run",
        "--no-hunt",
    ]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 3
    assert "outside_state" in json.loads((tmp_path / "run/report.json").read_text())["reason_codes"]


def test_its_output_takes_no_room_on_disk_and_its_start_and_end_are_kept(order):
    script = 'echo first; head -c 50000000 /dev/zero | tr "\\0" x; echo last; test -p /dev/stdout'
    report = order(shell_harness({"a": script}, keys=HOST), job=auditor.rerun, trials=1, include_output=True)
    (attempt,) = report.attempts
    assert attempt.outcome == "pass" and len(attempt.output) < 70_000
    assert "first\nxxx" in attempt.output and attempt.output.endswith("xxxlast\n")


def test_results_without_end_stop_the_run_with_their_cause(order):
    script = 'truncate -s 2G "$AUDIT_RESULTS/trace.log"; sleep 600'
    with pytest.raises(AuditError, match=r"wrote over .* into \$AUDIT_RESULTS"):
        order(shell_harness({"a": script}, keys=HOST), quick=True)


def test_a_full_disk_is_not_blamed_on_its_results(tmp_path):
    require(os.geteuid() == 0, "only root may mount a small disk")
    fills = 'cat /dev/zero > "$TMPDIR/filler"'
    (tmp_path / "audit.toml").write_text(shell_harness({"a": fills}, keys=HOST))
    (tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=2m none small && TMPDIR=$PWD/small "$0" -m auditor rerun . --out=run'
    command = ["unshare", "--mount", "sh", "-c", script, sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "results is full. Make room" in done.stderr
    assert json.loads((tmp_path / "run/report.json").read_text())["executions"] == 0
