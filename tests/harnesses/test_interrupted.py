"""Each kind of runner is interrupted at seeded points, and resumed. Harbor's turn is in tests/harbor."""

import os
import subprocess

import pytest

from auditor.machines import proxy
from tests.harnesses import servers
from tests.harnesses.suites import REDIS_RECIPE, shell_harness, task_tables
from tests.interrupting import check_interrupted_audit

SEED = os.environ.get("AUDIT_TEST_SEED", "0")
MACHINE = '[machine]\ncopy = "."\nnetwork = { allow = ["localhost"] }\n'
# Both change the shared state, so that it is changed at nearly every point of an audit.
TASKS = {"stores": "bash ask set answer 42 | grep OK", "minds": "bash ask incr answer | grep -v 43"}
SUITES = {
    "steps": MACHINE + task_tables(TASKS),
    "machine": shell_harness(TASKS, top=MACHINE),
    "host": shell_harness(TASKS, keys='on = "host"'),
}
# Its first invocation writes a file that all the later ones read, which no resumed run may forget.
INSPECT_TASK = """
from pathlib import Path
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import solver

@solver
def remember():
    async def solve(state, generate):
        if not Path("answer").exists():
            Path("answer").write_text("42")
        state.output.completion = Path("answer").read_text()
        return state
    return solve

@task
def remembers():
    return Task(dataset=[Sample("Answer.", target="42", id="a")], solver=remember(), scorer=match())
"""


@pytest.mark.parametrize("runner", SUITES)
def test_a_runner_whose_tasks_share_redis(tmp_path, monkeypatch, runner):
    with servers.redis() as port:
        monkeypatch.setenv("REDIS_URL", f"redis://127.0.0.1:{port}")
        ask = f'redis-cli -p {port} "$@"' if runner == "host" else servers.ask_redis(proxy.PORT, port)
        files = {"suite/audit.toml": SUITES[runner] + REDIS_RECIPE, "suite/ask": ask}

        def is_reset(folder):
            return subprocess.check_output(["redis-cli", "-p", port, "dbsize"]).strip() == b"0"

        check_interrupted_audit(tmp_path, files, ["suite", "--no-hunt"], runner + SEED, is_reset=is_reset)


def test_pytest(tmp_path, bare_pytest):
    tests = "SEEN = []\ndef test_adds(): SEEN.append(1)\ndef test_minds(): assert not SEEN\n"
    files = {"project/pyproject.toml": "", "project/test_it.py": tests}
    check_interrupted_audit(tmp_path, files, ["--pytest=project", "--quick"], f"pytest{SEED}")


def test_inspect(tmp_path):
    arguments = ["task.py", "--no-hunt", "--harness=inspect", "--", "--model=mockllm/model"]
    report = check_interrupted_audit(tmp_path, {"task.py": INSPECT_TASK}, arguments, f"inspect{SEED}")
    assert "outside_state" in report["reason_codes"]
