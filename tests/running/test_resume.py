"""Kill audits, resume them, and hold them against one that ran through."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from auditor.suites.folders import RECORD_FILE
from tests.needs import require

KILLS = int(os.environ.get("AUDIT_TEST_KILLS", "2"))
SUITE = """
task = [
  { id = "locks", solution = "touch /tmp/lock", test = "true" },
  { id = "cleans", solution = "rm -f /tmp/lock", test = "true" },
  { id = "builds", test = "test ! -e /tmp/lock" },
  { id = "idles", solution = "sleep 27182 &", test = "true" },
  { id = "counts", test = "cat /proc/[0-9]*/cmdline | grep -aq '2718[2]'" },
  { id = "breaks", setup = "false", test = "true" },
  { id = "plain", test = "true" },
]
"""
FINDINGS = {("builds", "locks", "/tmp/lock"), ("counts", "idles", "sleep 27182")}


@pytest.fixture(autouse=True)
def _suite(tmp_path, monkeypatch):
    (tmp_path / "audit.toml").write_text(SUITE)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("AUDIT_SCRATCH", str(tmp_path / "scratch"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")


def start(folder, *words):
    command = [sys.executable, "-m", "auditor", *words]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def recorded(run):
    address = f"file:{run / RECORD_FILE}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
        return db.execute("select count(*) from attempts").fetchone()[0]
    return 0


def interrupt(folder, after, number, with_helpers=False):
    """Returns what it said, and the processes that it had started."""
    with start(folder, "order", "audit.toml", "--out", "run") as process:
        while recorded(folder / "run") < after:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        for child in children * with_helpers:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        return process, process.stderr.read(), children


def report_of(run):
    return json.loads((run / "report.json").read_text())


def findings(report):
    assert {it["status"] for it in report["findings"]} == {"confirmed"}
    return {
        (it["target"], *it["sources"], *(r["name"] for r in it["resources"])) for it in report["findings"]
    }


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_two_audits_run_at_once(tmp_path):
    for process in [start(tmp_path, "order", "audit.toml", "--out", out) for out in "ab"]:
        assert process.communicate() and process.returncode == 1
    assert findings(report_of(tmp_path / "a")) == findings(report_of(tmp_path / "b")) == FINDINGS


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_killed_audit_resumes_to_the_same_findings(audit, tmp_path, seed):
    after = random.Random(seed).randrange(1, 70)
    process, _, children = interrupt(tmp_path, after, signal.SIGKILL, with_helpers=seed % 2)
    deadline = time.monotonic() + 60
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline, "a machine outlived its auditor"
        time.sleep(0.02)
    assert audit("clean").status == 0
    assert not [it for it in tmp_path.glob("scratch/*/*") if it.name[0].isdigit()]
    # Unlike rglob, os.walk survives a cgroup that another test removes meanwhile.
    assert not [it for it, _, _ in os.walk("/sys/fs/cgroup") if f"/eval-auditor-{process.pid}-" in it]
    assert str(tmp_path) not in Path("/proc/mounts").read_text()

    assert audit("resume", "run").status == 1
    report = report_of(tmp_path / "run")
    assert findings(report) == FINDINGS
    scored = Counter((it["task"], it["arm"]) for it in report["attempts"] if it["arm"] in report["scores"])
    assert len(scored) == 28 and set(scored.values()) == {1}
    repeated = [it for it in report["attempts"] if it["arm"] == "resumed"]
    assert {it["machine"] for it in repeated} <= {it["machine"] for it in report["timelines"]}
    assert all(score["infra_by_cause"] == {"setup_failed": 1} for score in report["scores"].values())


def test_ctrl_c_leaves_an_incomplete_report_and_a_changed_suite_is_refused(audit, tmp_path):
    process, said, _ = interrupt(tmp_path, 3, signal.SIGINT)
    report = report_of(tmp_path / "run")
    assert (process.returncode, report["complete"], report["verdict"]) == (130, False, "inconclusive")
    assert "audit resume run" in said
    (tmp_path / "audit.toml").write_text(SUITE.replace("false", "true"))
    refused = audit("resume", "run")
    assert refused.status == 2 and "has changed" in refused.stderr
    (tmp_path / "audit.toml").write_text(SUITE)
    assert audit("resume", "run").status == 1


@pytest.mark.parametrize(
    ("room", "advice", "then"),
    [
        ("100k", "start the run again", "order audit.toml --out disk/run"),
        ("600k", "run `audit resume disk/run`", "resume disk/run"),
    ],
)
def test_a_full_disk_loses_nothing(tmp_path, room, advice, then):
    require(os.geteuid() == 0, "a small disk needs root")
    (tmp_path / "disk").mkdir()
    audit = f"{sys.executable} -m auditor"
    script = (
        f"mount -t tmpfs -o size={room} none disk;"
        f"{audit} order audit.toml --out disk/run; echo first $? >&2;"
        f"mount -o remount,size=64m disk; {audit} {then}; cp -r disk/run ."
    )
    done = subprocess.run(["unshare", "-m", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "first 2" in done.stderr and f"Make room, then {advice}" in done.stderr
    assert "Traceback" not in done.stderr
    assert findings(report_of(tmp_path / "run")) == FINDINGS
