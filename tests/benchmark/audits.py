"""Whole audits of trivial tasks, through the real command: machines, probes, record and report."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from auditor.suites.folders import RECORD_FILE

# Each task leaves a file of its own, so the hunt runs and a reused machine fills up.
SOLUTION, TEST = "echo {number} > out-{number}", "test -s out-{number}"


class Measured(NamedTuple):
    seconds: float
    executions: int
    peak_bytes: int
    """Of the largest process, which is the auditor."""
    record_bytes: int

    @property
    def seconds_each(self):
        return self.seconds / self.executions


def suite_of(tasks):
    table = f'[[task]]\nid = "task-{{number}}"\nsolution = "{SOLUTION}"\ntest = "{TEST}"\n'
    return "".join(table.format(number=number) for number in range(tasks))


def suite_leaving(files):
    """One task leaves them all, each with contents of its own. Four others leave one each."""
    solution = (
        f"for folder in $(seq {files // 1000}); do mkdir -p many/$folder; "
        "for file in $(seq 1000); do echo $folder-$file > many/$folder/$file; done; done"
    )
    return f'[[task]]\nid = "many"\nsolution = "{solution}"\ntest = "test -s many/1/1"\n{suite_of(4)}'


def audit(suite, *options):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "audit.toml").write_text(suite)
        command = [sys.executable, "-m", "auditor", "order", "audit.toml", "--out=run", "--jobs=1", *options]
        began = time.perf_counter()
        with subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - began
        report = json.loads((folder / "run/report.json").read_text())
        assert (report["verdict"], report["coverage"]) == ("clean", 1), report["reasons"]
        record = (folder / "run" / RECORD_FILE).stat().st_size
        return Measured(seconds, report["executions"], usage.ru_maxrss << 10, record)
