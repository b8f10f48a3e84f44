"""The commands that start from a run folder, and the plans that `--dry-run` prints."""

import json
import os
import re
from contextlib import closing
from pathlib import Path

import docker
import pytest

import auditor
from tests.machines.audits import LEAKY_TASKS
from tests.needs import require

PASSING = 'task = [{ id = "a", test = "true" }, { id = "b", test = "true" }]'


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


def test_a_run_is_repeated_with_its_old_score_beside_and_its_drift(audit, run_suite, tmp_path):
    run_suite('protocol = "reused"' + LEAKY_TASKS)
    (tmp_path / "audit.toml").write_text(PASSING)
    done = audit("rerun", "run", "--out", "again")
    report = report_in(tmp_path / "again")
    assert (done.status, report["tasks"]) == (0, ["writes", "reads"])
    assert (report["scores"]["fresh"]["pass_rate"], report["scores"]["fresh"]["trials"]) == (1, 6)
    assert "50%" in done.stdout and "The suite's file has changed since" in done.stdout


def test_a_run_is_repeated_on_its_recorded_image(audit, run_suite, tmp_path, busybox_image, debian_image):
    name = f"audit-test-moving:{tmp_path.name}"
    suite = f'machine.image = "{name}"\ntask = [{{ id = "a", test = "test ! -e /etc/debian_version" }}]'
    with closing(docker.from_env()) as client:
        client.api.tag(busybox_image, name)
        _, first = run_suite(suite, "--trials", 1, command="rerun")
        client.api.tag(debian_image, name, force=True)
        done = audit("rerun", "run", "--out", "again")
        audit("rerun", "run", "--out", "newer", "--image", name)
        client.api.remove_image(name)
    again, newer = report_in(tmp_path / "again"), report_in(tmp_path / "newer")
    assert again["manifest"]["machines"] == first["manifest"]["machines"]
    assert "now names another image" in done.stdout
    assert [it["scores"]["fresh"]["pass_rate"] for it in (first, again, newer)] == [1, 1, 0]


def test_the_report_is_rendered_again_from_the_record_alone(audit, run_suite, tmp_path):
    run_suite(LEAKY_TASKS)
    published = {it: it.read_bytes() for it in (tmp_path / "run").iterdir() if it.suffix != ".sqlite"}
    for path in (*published, tmp_path / "audit.toml"):
        path.unlink()
    assert audit("report", "run").status == 0
    assert {it: it.read_bytes() for it in published} == published


def test_explain_puts_a_kill_first_and_wrong_names_get_a_hint(audit, run_suite):
    require(not os.geteuid(), "limits need root")
    run_suite('machine.memory = "32M"\ntask = [{ id = "hungry", test = "tail /dev/zero" }]')
    assert "hungry: an infra failure. Out of memory." in audit("explain", "run").stdout
    story = audit("explain", "run", "hungry").stdout
    assert story.index("killed") < story.index("What it inherited") < story.index("Noise")
    assert "Did you mean 'hungry'?" in audit("explain", "run", "hungri").stderr
    assert "It has no findings." in audit("replay", "run", "F1").stderr


def test_a_sweep_shows_the_task_that_headroom_flips(run_suite):
    require(not os.geteuid(), "limits need root")
    done, report = run_suite(
        """machine.memory = "32M"
        task = [{ id = "big", test = "head -c 50000000 /dev/zero | tail >/dev/null" },
                { id = "small", test = "true" }]""",
        *("--trials", 1),
        command="sweep",
    )
    rates = {level: (it["pass_rate"], it["infra"]) for level, it in report["scores"].items()}
    assert rates == {"1x": (0.5, 1), "3x": (1, 0), "uncapped": (1, 0)}
    assert "big" in done.stdout and "small" not in done.stdout


@pytest.mark.parametrize(("command", "executions"), [("order", 10), ("rerun", 6)])
def test_a_dry_run_counts_executions_and_writes_nothing(audit, tmp_path, command, executions):
    (tmp_path / "audit.toml").write_text(PASSING)
    done = audit(command, "audit.toml", "--dry-run")
    assert done.status == 0 and re.search(rf"\b{executions} executions", done.stdout), done.stdout
    assert [it.name for it in tmp_path.iterdir()] == ["audit.toml"]


def test_the_manuals_python_example(tmp_path, monkeypatch, capsys):
    page = Path(__file__).parents[2] / "docs/runs.md"
    (example,) = re.findall(r"(?s)```python\n(.*?)```", page.read_text())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "audit.toml").write_text(LEAKY_TASKS)
    exec(example, {})
    assert capsys.readouterr().out == "['writes'] reads false_fail\n"
    assert all(f"`{name}" in page.read_text() for name in auditor.__all__)


def test_a_zero_that_a_typo_caused_is_pointed_out(audit, run_suite, tmp_path):
    suite = 'task = [{ id = "sound", test = "test -e done" }, { id = "typo", test = "tesst -e done" }]'
    done, _ = run_suite(suite, "--agent=claud", "--trials=1", command="rerun")
    assert "Command not found: the agent exited with 127 in sound and typo." in done.stdout
    assert "Tests may not have run: typo." in done.stdout
    assert "typo. <code>audit explain</code> shows why." in (tmp_path / "run/report.html").read_text()
    assert "a suite holds no results" in audit("score", "audit.toml").stderr


def test_a_clean_verdict_says_what_it_leaves_out(audit, run_suite):
    tasks = [f'{{ id = "t{n}", test = "test {n} != 0" }}' for n in range(5)]
    done, report = run_suite(f'machine.image = "unused"\ntask = [{", ".join(tasks)}]', "--machine=local")
    assert done.stdout.endswith("your harness's memory were not audited.\n")
    assert "Note: t0 never passed, so only a leak that makes it pass" in done.stdout
    assert "t0: It never passed" in audit("explain", "run").stdout
    assert "The suite's image was not used" in done.stdout
    assert report["manifest"]["machines"][0]["image"] is None


def test_explain_takes_a_finding_for_its_target(audit, run_suite):
    target = run_suite(LEAKY_TASKS)[1]["findings"][0]["target"]
    assert audit("explain", "run", "F1").stdout == audit("explain", "run", target).stdout
