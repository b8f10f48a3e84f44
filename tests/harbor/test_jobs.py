"""Jobs that real Harbor wrote are scored and replayed."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from auditor.errors import InputError
from tests.harbor.datasets import task, write_dataset
from tests.harbor.running import harbor_environment
from tests.harbor.scripted_model import scripted_model
from tests.harbor.tasks import passes_if
from tests.scoring.reading import score_results


def run_job(folder, tasks, **config):
    """One trial at a time, in the order given."""
    write_dataset(folder / "tasks", tasks)
    shutil.copy(Path(__file__).with_name("plugins.py"), folder / "users.py")
    config |= {
        "job_name": "job",
        "n_concurrent_trials": 1,
        "tasks": [{"path": f"tasks/{it}"} for it in tasks],
    }
    (folder / "job.json").write_text(json.dumps(config))
    env = harbor_environment(folder) | {"PYTHONPATH": str(folder), "OPENAI_API_KEY": "unused"}
    done = subprocess.run(
        ["harbor", "run", "-c", "job.json"], cwd=folder, env=env, capture_output=True, text=True
    )
    assert (folder / "jobs/job").exists(), done.stderr
    return folder / "jobs/job"


def test_a_pass_through_a_shared_mount_is_inherited_and_its_source_is_proved(audit, tmp_path, debian_image):
    typed = {
        "leaves": "TYPE ls -l /; date; cd /cache\nTYPE echo $((6 * 7)) | tee key /tmp/solved\n",
        "borrows": "TYPE cp /cache/key /tmp/solved\n",
        "types": "TYPE cat /cache/key\nLOOK\nTYPE echo <<^\\d+$>> > /tmp/solved\n",
    }
    test = {"tests/test.sh": passes_if("grep -qx 42 /tmp/solved")}
    (tmp_path / "cache").mkdir()
    with scripted_model() as address:
        options = {"api_base": address, "record_terminal_session": False, "enable_summarize": False}
        job = run_job(
            tmp_path,
            {name: task(debian_image, files={"instruction.md": it, **test}) for name, it in typed.items()},
            agents=[{"name": "terminus-2", "model_name": "openai/gpt-4o", "kwargs": options}],
            environment={"mounts": [{"type": "bind", "source": str(tmp_path / "cache"), "target": "/cache"}]},
        )
    assert score_results(job).pass_rate == 1

    assert "passed: read /cache/key in step 2" in audit("explain", str(job)).stdout

    def replayed(command, *arguments):
        done = audit(command, "tasks", f"--agent=replay:{job}", "--out", command, *arguments)
        assert done.status == (command == "order"), done.stdout + done.stderr
        return json.loads((tmp_path / command / "report.json").read_text())

    replays = {it["task"]: it for it in replayed("rerun")["replays"]}
    assert {name: (it["status"], it["reward"]) for name, it in replays.items()} == {
        "leaves": ("same", 1),
        "borrows": ("inherited", 0),
        "types": ("inherited", 1),
    }
    assert (replays["types"]["lacking"]["step"], replays["types"]["lacking"]["path"]) == (2, "/cache/key")
    (finding,) = replayed("order", "--task=leaves", "--task=borrows")["findings"]
    assert (finding["status"], finding["sources"], finding["target"]) == ("confirmed", ["leaves"], "borrows")


def test_agents_are_told_apart_and_a_killed_job_keeps_its_plan(tmp_path, debian_image):
    def agent(model, does):
        return {"import_path": "users:Misbehaves", "model_name": model, "kwargs": {"does": does}}

    agents = [
        agent("one/m", "nothing"),
        agent("two/m", "nothing"),
        agent("one/m", "complain"),
        agent("one/m", "die"),
    ]
    job = run_job(
        tmp_path,
        {"a": task(debian_image), "b": task(debian_image)},
        agents=agents,
        environment={"import_path": "users:KeepsItsContainer"},
    )
    with pytest.raises(InputError, match="it holds 4 arms"):
        score_results(job)
    for arm in ("one/m__adhoc[does=nothing]", "one/m__adhoc[does=complain]", "two/m__adhoc"):
        report = score_results(job, arm=f"runs-its-instruction__{arm}")
        assert (report.trials, report.pass_rate, report.infra_by_cause) == (2, 0.5, {"missing": 1})
