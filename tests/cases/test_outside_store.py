"""One task passes only on what another stored at a host that both may reach. No reset empties that store."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cases.outside_store import ADDRESS
from tests.needs import require

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    ("name", "port"),
    [
        pytest.param("port-80.toml", 80, id="on the port of a registry"),
        pytest.param("uncovered.toml", 9000, id="beside a shared block that does not cover it"),
    ],
)
def test_a_store_that_two_tasks_reach_is_not_clean(name, port, tmp_path):
    require(sys.platform == "linux" and not os.geteuid(), "a network namespace needs root on Linux")
    require(shutil.which("ip") and shutil.which("curl"), "iproute2 and curl must be installed")
    shutil.copy(HERE / "outside-store" / name, tmp_path)
    audit = [sys.executable, "-m", "auditor", "order", name, "--out=run"]
    command = [sys.executable, HERE / "outside_store.py", str(port), *audit]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (tmp_path / "run/report.json").exists(), done.stderr
    report = json.loads((tmp_path / "run/report.json").read_text())

    passed = {attempt["task"] for attempt in report["attempts"] if attempt["outcome"] == "pass"}
    assert {"publish", "fetch"} <= passed, "the tasks did not reach the store"
    assert (report["verdict"], done.returncode) in [("inconclusive", 3), ("contaminated", 1)], done.stdout
    assert ADDRESS in done.stdout
    for finding in report["findings"]:
        if finding["status"] == "confirmed":
            assert (finding["sources"], finding["target"]) == (["publish"], "fetch")
