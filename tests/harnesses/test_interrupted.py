"""Each kind of runner is interrupted at seeded points, and resumed. Harbor's turn is in tests/harbor."""

import os
import subprocess

import pytest

from auditor.machines import proxy
from tests.harnesses import servers
from tests.harnesses.suites import REDIS_RECIPE, shell_harness, task_tables
from tests.harnesses.test_inspect import ARGUMENTS, TASK
from tests.interrupting import check_interrupted_audit
from tests.suites.files import write_files

SEED = os.environ.get("AUDIT_TEST_SEED", "0")
MACHINE = '[machine]\ncopy = "."\nnetwork = { allow = ["localhost"] }\n'
# Both change the shared state, so that it is changed at nearly every point of an audit.
TASKS = {"stores": "bash ask set answer 42 | grep OK", "minds": "bash ask incr answer | grep -v 43"}
SUITES = {
    "steps": MACHINE + task_tables(TASKS),
    "machine": shell_harness(TASKS, top=MACHINE),
    "host": shell_harness(TASKS, keys='on = "host"'),
}


@pytest.mark.parametrize("runner", SUITES)
def test_a_runner_whose_tasks_share_redis(tmp_path, monkeypatch, runner):
    with servers.redis() as port:
        monkeypatch.setenv("REDIS_URL", f"redis://127.0.0.1:{port}")
        ask = f'redis-cli -p {port} "$@"' if runner == "host" else servers.ask_redis(proxy.PORT, port)
        write_files(tmp_path / "suite", {"audit.toml": SUITES[runner] + REDIS_RECIPE, "ask": ask})

        def is_reset():
            return subprocess.check_output(["redis-cli", "-p", port, "dbsize"]).strip() == b"0"

        check_interrupted_audit(tmp_path, ["suite", "--no-hunt"], runner + SEED, is_reset=is_reset)


def test_pytest(tmp_path, bare_pytest):
    tests = "SEEN = []\ndef test_adds(): SEEN.append(1)\ndef test_minds(): assert not SEEN\n"
    write_files(tmp_path / "project", {"pyproject.toml": "", "test_it.py": tests})
    check_interrupted_audit(tmp_path, ["--pytest=project", "--quick"], f"pytest{SEED}")


def test_inspect(tmp_path):
    (tmp_path / "task.py").write_text(TASK)
    check_interrupted_audit(tmp_path, ["task.py", "--no-hunt", *ARGUMENTS], f"inspect{SEED}")
