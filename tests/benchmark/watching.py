"""What `audit watch` costs, and whether it keeps up."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from tests.engine import BUSYBOX_IMAGE, DEBIAN_IMAGE
from tests.harbor.datasets import task, write_dataset
from tests.harbor.running import harbor_environment

WATCH = [sys.executable, "-m", "auditor", "watch"]
SMALLEST_LIMIT = 32 << 20
# Each container has a memory limit of its own, by which its row in the report can be checked.
CONTAINERS = """
echo task,pass > results.csv
seq {count} | xargs -P 16 -I @ sh -c '
    docker run --rm -l audit.task=@ -m $(({limit} + @ * 4096)) -v $PWD/logs/@:/logs {image} {command}
    echo @,1 >> results.csv'
"""
FILES = """
echo task,pass > results.csv
run() {{ docker run --rm -l audit.task=$1 -v $PWD/cache:/cache -w /cache {image} sh -c "sleep 1; $2"; }}
run writes 'for n in $(seq {count}); do echo > $n; done'
run reads 'ls | xargs cat > /dev/null'
printf 'writes,1\\nreads,1\\n' >> results.csv
"""


def harbor_job(trials, turns=2):
    """The median seconds unwatched, and the median ratio of watched to unwatched."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_dataset(folder / "tasks", {"a": task(DEBIAN_IMAGE)})
        options = {"cwd": folder, "env": harbor_environment(folder), "capture_output": True, "check": True}
        job = ["harbor", "run", "--path=tasks", "--agent=oracle", "--n-concurrent=4", "--yes", "--quiet"]

        def seconds(prefix, attempts):
            began = time.monotonic()
            subprocess.run([*prefix, *job, f"--n-attempts={attempts}"], **options)
            return time.monotonic() - began

        seconds([], 1)  # Python compiles Harbor on its first start
        pairs = [(seconds([], trials), seconds([*WATCH, "--"], trials)) for _ in range(turns)]
    return median(plain for plain, _ in pairs), median(watched / plain for plain, watched in pairs)


def _watch(script):
    """The report, and the recorder's peak of memory."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*WATCH, "--results=results.csv", "--out=run", "--", "sh", "-c", script]
        process = psutil.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
        peak = 0
        while process.poll() is None:
            try:
                recorders = (own for own in process.children() if "auditor.watch.recorder" in own.cmdline())
                peak = max([peak, *(recorder.memory_info().rss for recorder in recorders)])
            except psutil.Error:
                pass
            time.sleep(0.2)
        return json.loads(Path(folder, "run/report.json").read_text()), peak


def containers_wrong(count, command):
    """How many were missed or wrongly matched, of so many that run 16 at once."""
    report, _ = _watch(
        CONTAINERS.format(count=count, limit=SMALLEST_LIMIT, image=BUSYBOX_IMAGE, command=command)
    )
    right = {
        row["attempt"]
        for row in report["watch"]["containers"]
        if row["limits"].get("memory", {}).get("asked")
        == SMALLEST_LIMIT + 4096 * int(report["attempts"][row["attempt"]]["task"])
    }
    return count - len(right) + abs(len(report["watch"]["containers"]) - count)


def memory_with_files(count):
    report, peak = _watch(FILES.format(count=count, image=BUSYBOX_IMAGE))
    assert {(row["source"], row["task"]) for row in report["contacts"]} == {("writes", "reads")}
    return peak
