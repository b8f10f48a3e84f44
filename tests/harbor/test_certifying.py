"""Real Harbor runs the tasks that our runner cannot, and each gets its own verdict."""

import json

from tests.certify.suites import waive_tampering
from tests.harbor.datasets import sound_and_faulty, task, write_dataset


def test_each_task_gets_the_right_verdict(with_harbor, tmp_path, debian_image, busybox_image):
    tasks = sound_and_faulty(debian_image, busybox_image) | {"plain": task(debian_image)}
    write_dataset(tmp_path / "tasks", tasks)
    waive_tampering(tmp_path / "tasks")
    done, report = with_harbor("certify", "tasks", "--trials", 1, "--jobs", 3)
    assert done.status == 1, done.stderr
    assert {
        verdict.task: (verdict.status, verdict.runner, [problem.check for problem in verdict.problems])
        for verdict in report.task_verdicts
    } == {
        "plain": ("pass", "audit", []),
        "separate-sound": ("pass", "harbor", []),
        "separate-cached": ("fail", "harbor", ["exposure"]),
        "steps-sound": ("pass", "harbor", []),
        "steps-lenient": ("fail", "harbor", ["empty"]),
        "services-sound": ("pass", "harbor", []),
        "services-broken": ("fail", "harbor", ["reference"]),
    }, done.stdout
    assert "/root/.cache/pip/3f9a holds what a passing attempt of separate-cached writes" in done.stdout
    assert (report.fresh_score.tasks, report.score_without_doubtful.tasks) == (7, 4)
    assert "| steps-sound | pass | Harbor |" in (tmp_path / "run/card.md").read_text()
    jobs = [
        json.loads(path.read_text())["n_total_trials"]
        for path in tmp_path.glob("run/harbor-jobs/*/result.json")
    ]
    # Each stage of a check is one job for all the tasks, and no attempt gets a start of Harbor to itself.
    assert len(jobs) <= 11 < 6 * 6 <= sum(jobs)

    again, _ = with_harbor("certify", "tasks", "--verify", "run", out=None)
    assert "The certificate matches" in again.stdout
    with (tmp_path / "tasks.audit.toml").open("a") as settings:
        settings.write('[[task]]\nid = "*-[bcl]*"\nexclude = "Faulty."')
    done, report = with_harbor("certify", "tasks", "--trials", 1, "--since", "run", out="again")
    assert (report.verdict, report.executions) == ("certified", 0), done.stdout
    assert not (tmp_path / "again/harbor-jobs").exists()
