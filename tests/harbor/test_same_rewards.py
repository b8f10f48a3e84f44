"""Real Harbor and the auditor give each task the same reward."""

import json
import subprocess

import pytest

from tests.harbor.running import harbor_environment
from tests.harbor.tasks import CASES, write_tasks


def rewards_from_harbor(tasks, agent, environment):
    jobs = tasks.parent / "jobs"
    command = ["harbor", "run", "--path", tasks, "--agent", agent, "--jobs-dir", jobs]
    # Without --no-delete, Harbor removes the image that the other tests need.
    command += ["--n-concurrent", "4", "--no-delete", "--yes", "--quiet"]
    done = subprocess.run(
        command, env=environment, cwd=tasks.parent, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    trials = [json.loads(path.read_text()) for path in jobs.glob("*/*/result.json")]
    return {
        it["task_name"]: it["verifier_result"] and it["verifier_result"]["rewards"]["reward"] for it in trials
    }


def rewards_from_us(audit, tasks, agent, environment):
    done = audit("rerun", tasks, "--trials", 1, "--agent", agent, "--out", "run", env=environment)
    assert done.status == 0, done.stderr
    attempts = json.loads((tasks.parent / "run/report.json").read_text())["attempts"]
    return {it["task"]: None if it["outcome"] == "infra" else it["reward"] for it in attempts}


@pytest.mark.parametrize("agent", ["oracle", "nop"])
def test_each_task_gets_the_same_reward(audit, tmp_path, debian_image, agent):
    environment = harbor_environment(tmp_path) | {"HARBOR_CASE": "from-host"}
    tasks = tmp_path / "tasks"
    write_tasks(tasks, debian_image)
    theirs = rewards_from_harbor(tasks, agent, environment)
    # Were the engine broken, both could agree on no reward at all.
    assert {name.removeprefix("cases/"): reward for name, reward in theirs.items()} == {
        name: getattr(case, agent) for name, case in CASES.items()
    }
    assert rewards_from_us(audit, tasks, agent, environment) == theirs
