"""Audits that meet a hanging reset, a dead machine, a late background job or Ctrl-C."""

import json
import signal
import subprocess
import sys
import time

import psutil

import auditor

LEAK = """
task = [
  { id = "locks", solution = "touch /tmp/lock", test = "true" },
  { id = "builds", test = "test ! -e /tmp/lock" },
  { id = "waits", solution = "sleep 0.2", test = "test ! -e /tmp/other" },
  { id = "other", solution = "touch /tmp/other", test = "true" },
]
"""


def start(folder, text, *options):
    (folder / "audit.toml").write_text(text)
    command = [sys.executable, "-m", "auditor", "order", "audit.toml", "--out=run", "--jobs=1", *options]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def test_a_reset_that_always_hangs_is_named_after_one_wait(audit, tmp_path):
    machine = '[machine]\nreset = "sleep 600"\nreset_timeout = 1\n'
    (tmp_path / "audit.toml").write_text(f'{machine}[[task]]\nid = "a"\ntest = "true"')
    done = audit("order", "audit.toml")
    assert done.status == 2
    assert "Trying the suite's reset, for at most 1 s" in done.stderr
    assert "`reset` was still running after 1 s" in done.stderr


def test_a_reset_that_hangs_after_one_task_is_never_clean(run_suite):
    machine = '[machine]\nreset = "test ! -e /tmp/stuck || sleep 600"\nreset_timeout = 0.3\n'
    done, report = run_suite(f'{machine}[[task]]\nid = "a"\nsolution = "touch /tmp/stuck"\ntest = "true"')
    assert (done.status, report["verdict"], report["findings"]) == (3, "inconclusive", [])
    assert "`reset` was still running" in report["reasons"][0]
    assert report["executions"] <= 7


def test_a_finding_is_printed_at_once_and_an_interrupted_report_keeps_it(tmp_path):
    with start(tmp_path, LEAK) as process:
        line = next(it for it in process.stderr if it.startswith("Confirmed"))
        process.send_signal(signal.SIGINT)
        process.stderr.read()
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert "builds" in line and "locks" in line
    assert (process.returncode, report["complete"], report["verdict"]) == (130, False, "contaminated")
    assert [(it["target"], it["status"]) for it in report["findings"]] == [("builds", "confirmed")]


def test_a_machine_that_died_in_a_reused_lane_still_counts_after_a_resume(audit, tmp_path):
    tasks = (f'[[task]]\nid = "{it}"\nsolution = "sleep 0.31"\ntest = "true"\n' for it in "ab")
    with start(tmp_path, "".join(tasks)) as process:
        machine = None
        while not machine:
            time.sleep(0.02)
            sleepers = [it for it in psutil.Process(process.pid).children(recursive=True) if is_sleeper(it)]
            machine = sleepers and next(it for it in sleepers[0].parents() if it.name() == "init")
        machine.kill()
        while auditor.load_run(tmp_path / "run").executions < 5:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        process.stderr.read()
    assert audit("resume", "run").status == 3
    assert auditor.load_run(tmp_path / "run").reason_codes == ["fault"]


def is_sleeper(process):
    try:
        return process.cmdline() == ["sleep", "0.31"]
    except psutil.NoSuchProcess:
        return False


def test_a_background_job_that_acts_late_is_a_source(run_suite):
    _, report = run_suite("""
        task = [
          { id = "schedules", solution = "(sleep 0.5; touch /tmp/lock) &", test = "true" },
          { id = "builds", test = "test ! -e /tmp/lock" },
        ]
    """)
    assert [(it["target"], it["sources"], it["status"]) for it in report["findings"]] == [
        ("builds", ["schedules"], "confirmed")
    ]
