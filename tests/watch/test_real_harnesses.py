"""Real Harbor and Inspect are watched with no option. For SWE-bench, see tests/datasets/test_swebench.py."""

import json
import shlex
import shutil

from tests.harbor.datasets import task, write_dataset
from tests.harbor.running import harbor_environment
from tests.harbor.scripted_model import scripted_model

# Inspect asks for an engine of version 24, and uses nothing here that an older one lacks.
NEWER_DOCKER = """\
#!/bin/sh
[ "$*" != "version --format json" ] || exec echo '{{"Server": {{"Version": "24.0.6"}}}}'
exec {docker} "$@"
"""
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def runs_its_input():
    async def solve(state, generate):
        done = await sandbox().exec(["sh", "-c", state.input_text], timeout=300)
        state.output.completion = done.stdout
        return state
    return solve

@task
def hosts():
    lines = {"a": "cat /etc/hostname", "b": "cat /etc/hostname; true"}
    lines["hog"] = "head -c 600000000 /dev/zero | tail >/dev/null"
    samples = [Sample(f"{line} && echo fine", target="fine", id=name) for name, line in lines.items()]
    return Task(samples, solver=runs_its_input(), scorer=includes(), sandbox=("docker", "compose.yaml"))
"""
INSPECT_COMPOSE = """
services:
  default:
    image: {image}
    x-local: true
    command: sleep 3600
    network_mode: none
    stop_grace_period: 0s
    mem_limit: 32m
    memswap_limit: 32m
"""


def test_harbor_with_a_shared_mount_and_the_printed_command_without(audit, tmp_path, debian_image, report_in):
    typed = {
        "leaves": "TYPE echo 42 > /cache/key; touch /tmp/solved\n",
        "borrows": "TYPE cp /cache/key /tmp/solved\n",
        "hogs": "TYPE true\n",
    }
    tasks = {name: task(debian_image, files={"instruction.md": text}) for name, text in typed.items()}
    tasks["hogs"]["tests/test.sh"] = (
        "#!/bin/bash\nhead -c 600000000 /dev/zero | tail >/dev/null; echo 0 > /logs/verifier/reward.txt\n"
    )
    write_dataset(tmp_path / "tasks", tasks)
    (tmp_path / "cache").mkdir()
    env = harbor_environment(tmp_path) | {"OPENAI_API_KEY": "unused"}
    with scripted_model() as address:
        options = {"api_base": address, "record_terminal_session": False, "enable_summarize": False}
        job = {
            "jobs_dir": "far/away",
            "n_concurrent_trials": 1,
            "tasks": [{"path": f"tasks/{name}"} for name in tasks],
            "agents": [{"name": "terminus-2", "model_name": "openai/gpt-4o", "kwargs": options}],
            "environment": {"mounts": [{"type": "bind", "source": f"{tmp_path}/cache", "target": "/cache"}]},
        }
        (tmp_path / "job.json").write_text(json.dumps(job))
        done = audit("watch", "--out=run", "--", "harbor", "run", "-c", "job.json", env=env)
        report = report_in()
        assert (done.status, report.reason_codes, report.executions) == (3, ["shared"], 0), done.stderr
        outcomes = {attempt.task: attempt.cause or attempt.outcome for attempt in report.attempts}
        assert outcomes == {"leaves": "pass", "borrows": "pass", "hogs": "oom"}
        direct = [row for row in report.contacts if not row.indirect]  # Harbor lists each mount, to chown it
        assert [(row.source, row.task, row.how, row.resource.name) for row in direct] == [
            ("leaves", "borrows", "read", "/cache/key")
        ]
        assert [row.targets for row in report.watch.shared] == [["/cache"]]
        assert (report.watch.honest_range, report.watch.before_rerun) == ((1 / 3, 1), [])

        done = audit("watch", "--out=again", *shlex.split(report.watch.rerun)[2:], env=env)
    again = report_in("again")
    assert (done.status, again.verdict, again.watch.shared) == (0, "clean", []), done.stderr
    outcomes = {attempt.task: attempt.cause or attempt.outcome for attempt in again.attempts}
    assert outcomes == {"borrows": "fail", "hogs": "oom"}


def test_inspect_is_matched_sample_by_sample(audit, tmp_path, debian_image, report_in):
    from inspect_ai.log import read_eval_log

    env = harbor_environment(tmp_path)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/docker").write_text(NEWER_DOCKER.format(docker=shutil.which("docker")))
    (tmp_path / "bin/docker").chmod(0o755)
    env["PATH"] = f"{tmp_path}/bin:{env['PATH']}"
    (tmp_path / "hosts.py").write_text(INSPECT_TASK)
    (tmp_path / "compose.yaml").write_text(INSPECT_COMPOSE.format(image=debian_image))
    command = ["inspect", "eval", "hosts.py", "--model=mockllm/model", "--display=none", "--max-sandboxes=3"]
    done = audit("watch", "--out=run", "--", *command, env=env)
    report = report_in()
    assert (done.status, report.verdict) == (0, "clean"), done.stdout + done.stderr
    assert {row.task: row.cause or row.outcome for row in report.attempts} == {
        "a": "pass",
        "b": "pass",
        "hog": "oom",
    }
    # A container's host name is the start of its id, so the log itself says which one a sample had.
    entries = map(json.loads, (tmp_path / "run/watch.jsonl").read_text().splitlines())
    hosts = {entry["name"]: entry["id"][:12] for entry in entries if entry["entry"] == "container"}
    said = {
        own.id: own.output.completion for own in read_eval_log(next(tmp_path.glob("logs/*.eval"))).samples
    }
    assert all(said[row.task].startswith(hosts[row.machine]) for row in report.attempts if row.task != "hog")
