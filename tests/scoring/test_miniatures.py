"""One small file of each format, with a trap in it."""

import json
import shutil
from pathlib import Path

import pytest

from auditor.errors import InputError
from tests.scoring.reading import score_results

MINIATURES = Path(__file__).with_name("miniatures")
ZEROS = MINIATURES / "harbor-zeros"


@pytest.mark.parametrize(
    ("name", "passes", "trials", "infra"),
    [
        ("harbor-zeros", 1, 8, ["grader-hung", "grader-missing", "model-refused"]),
        ("tb-legacy.json", 1, 3, ["c"]),
        ("openhands.jsonl", 1, 3, ["c"]),
        ("tau-errors.json", 1, 3, ["2"]),
        ("id-to-bool.json", 1, 3, []),
        ("inspect-ids.json", 2, 2, []),
    ],
)
def test_each_format_gives_its_figures(name, passes, trials, infra):
    report = score_results(MINIATURES / name)
    assert (report.reward_sum, report.trials) == (passes, trials)
    assert sorted(it.task for it in report.infra_trials + report.suspected_infra_trials) == infra
    assert sum(it.points for it in report.losses) + 100 * report.pass_rate == pytest.approx(100)


def test_a_junit_error_is_an_infra_failure_and_a_failure_is_not():
    report = score_results(MINIATURES / "junit.xml")
    assert (report.reward_sum, report.trials, report.infra) == (1, 3, 1)


@pytest.mark.parametrize(
    ("name", "passes", "trials", "after_retries", "infra"),
    [
        ("junit-subtests.xml", 2, 2, None, {}),
        ("junit-reruns.xml", 0, 2, 0.5, {}),
        ("junit-flaky.xml", 0, 1, 1, {}),
        ("junit-not-run.xml", 0, 2, None, {"missing": 1}),
    ],
)
def test_each_dialect_of_junit_gives_its_figures(name, passes, trials, after_retries, infra):
    report = score_results(MINIATURES / name)
    assert (report.reward_sum, report.trials) == (passes, trials)
    assert (report.pass_rate_after_retries, report.infra_by_cause) == (after_retries, infra)


def test_the_user_names_the_planned_tasks(audit, tmp_path):
    subset = MINIATURES / "swe-subset.json"
    (tmp_path / "ids.txt").write_bytes(b"\xef\xbb\xbfa\r\n\r\nb\r\n")
    assert score_results(subset).trials == 6
    for planned in ("a,b", "ids.txt"):
        report = json.loads(audit("score", subset, "--planned", planned, "--json").stdout)
        assert (report["trials"], report["pass_rate"]) == (2, 0.5)


def test_every_zero_is_accounted_for():
    report = score_results(ZEROS)
    assert {task: (it.ending, it.infra) for it in report.losses for task in it.tasks} == {
        "wrong-answer": ("wrong_answer", None),
        "wrong-but-noisy": ("wrong_answer", None),
        "agent-too-slow": ("agent_timeout", None),
        "agent-killed": ("agent_killed", None),
        "grader-missing": ("tests_never_ran", "suspected"),
        "model-refused": ("api_error", "recorded"),
        "grader-hung": ("test_timeout", "recorded"),
    }


def test_explain_gives_the_deciding_line_masked_and_the_logs_path(audit, tmp_path):
    job = shutil.copytree(ZEROS, tmp_path / "job")
    log = job / "grader-missing__1/verifier/test-stdout.txt"
    log.write_text("curl: (6) Could not resolve host: https://me:hunter2hunter2@mirror.example/uv\n")
    told = audit("explain", "job", "grader-missing").stdout
    assert "Could not resolve host" in told and "grader-missing__1/verifier/test-stdout.txt" in told
    assert "hunter2" not in told
    assert "Where the points went" in audit("explain", "job").stdout
    assert "Did you mean 'grader-missing'" in audit("explain", "job", "grader-mising").stderr


def test_the_published_files_hold_no_line_of_a_log(audit, tmp_path):
    job = shutil.copytree(ZEROS, tmp_path / "job")
    (job / "grader-missing__1/verifier/test-stdout.txt").write_text("Could not resolve host: private-name\n")
    printed = audit("score", "job", "--json", "--html", "score.html").stdout
    assert "a failed download" in printed
    assert "private-name" not in printed + (tmp_path / "score.html").read_text()


def test_several_results_are_one_run_and_one_given_twice_is_refused(tmp_path):
    (tmp_path / "more.json").write_text('{"x": true, "y": true}')
    report = score_results(MINIATURES / "id-to-bool.json", tmp_path / "more.json")
    assert (report.reward_sum, report.trials) == (3, 5)
    with pytest.raises(InputError, match="twice"):
        score_results(tmp_path / "more.json", tmp_path / "more.json")


def test_a_dotted_path_names_a_nested_column(audit, tmp_path):
    rows = [{"meta": {"name": name}, "grade": {"final": {"good": name == "a"}}} for name in "ab"]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    done = audit("score", "rows.json", "--column=task=meta.name", "--scorer=grade.final.good", "--json")
    assert {it["task"]: it["passes"] for it in json.loads(done.stdout)["by_task"]} == {"a": 1, "b": 0}


def test_a_gap_that_is_all_errors_is_said_in_the_verdict(audit, tmp_path):
    (tmp_path / "a.csv").write_text("task,pass,error\n" + "".join(f"t{n},1,\n" for n in range(20)))
    rows = (f"t{n},0,sandbox died\n" if n < 10 else f"t{n},1,\n" for n in range(20))
    (tmp_path / "b.csv").write_text("task,pass,error\n" + "".join(rows))
    arguments = ("compare", "a.csv", "b.csv", "--name-a=new", "--name-b=old")
    report = json.loads(audit(*arguments, "--json").stdout)
    assert (report["verdict"], report["gap_is_infra"], report["b"]["name"]) == ("a_better", True, "old")
    assert all(it["is_infra"] for it in report["moved"])
    assert "No fair comparison: new leads only through old's infra failures" in audit(*arguments).stdout
