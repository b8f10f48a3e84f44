"""Interrupt the real command, and judge it only by what it prints and reports."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import auditor
from tests.command import run_audit
from tests.suites.files import write_files

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
VERDICTS_FROM_BEST = ("clean", "inconclusive", "contaminated")
_PATIENCE = 600


@contextmanager
def started(arguments, folder, env=None, **options):
    command = [sys.executable, "-m", "auditor", *map(str, arguments)]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen(command, cwd=folder, env=env, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        assert process.poll() is None, f"it ended uninterrupted: {process.stderr and process.stderr.read()}"
        assert time.monotonic() < deadline
        time.sleep(0.02)


def report_in(run):
    return json.loads((run / "report.json").read_text())


def _stops_after(process, run, attempts):
    """The audit stands still while its report is read, or a quick one could end meanwhile."""
    process.send_signal(signal.SIGSTOP)
    with suppress(auditor.AuditError):  # it has not begun
        if (run / "manifest.json").exists() and len(auditor.load_run(run).attempts) >= attempts:
            return True
    process.send_signal(signal.SIGCONT)
    return False


def check_interrupted_audit(scratch, files, arguments, seed, env=None, is_reset=lambda folder: True, after=0):
    """Audits two copies of a suite that is not clean: one straight through, and one with interruptions.

    These come later than the first `after` attempts.
    """
    env = dict(env or os.environ)
    command, reached = ["order", "--out=run", *arguments], after
    folder = write_files(scratch / "whole", files)
    done = run_audit(command, folder, env)
    assert done.status in (1, 3), done.stdout + done.stderr
    whole = report_in(folder / "run")
    assert is_reset(folder)

    folder = write_files(scratch / "interrupted", files)
    run = folder / "run"
    chance = random.Random(seed)
    for number in chance.sample(SIGNALS, 2):
        point = reached + chance.randint(1, max(len(whole["attempts"]) // 4, 1))
        with started(command, folder, env) as process:
            wait_until(lambda: _stops_after(process, run, point), process)  # noqa: B023 - it is called at once
            process.send_signal(number)
            process.send_signal(signal.SIGCONT)
            said = process.communicate()[1]
        paused = report_in(run)
        assert (process.returncode, paused["complete"]) == (130, False), said
        assert "audit resume run" in said and "Traceback" not in said
        assert paused["verdict"] != "clean" and is_reset(folder)
        command, reached = ["resume", "run"], len(paused["attempts"])

    done = run_audit(command, folder, env)
    resumed = report_in(run)
    assert resumed["complete"], done.stderr
    assert VERDICTS_FROM_BEST.index(resumed["verdict"]) >= VERDICTS_FROM_BEST.index(whole["verdict"])
    if resumed["verdict"] == "inconclusive":  # one reason would hide the loss of another
        assert set(resumed["reason_codes"]) >= set(whole["reason_codes"])
    assert is_reset(folder)
    return resumed
