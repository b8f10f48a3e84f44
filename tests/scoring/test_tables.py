import gzip
import json

import pytest

from auditor.errors import InputError
from tests.scoring.reading import score_results

CLEAN = "task,trial,pass\na,0,true\na,1,false\nb,0,true\nb,1,true\n"
ROWS = [
    {"task": task, "trial": trial, "pass": (task, trial) != ("a", 1)} for task in "ab" for trial in (0, 1)
]
LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        CLEAN.replace("task,trial,pass", "Task ID,Epoch,PASSED").replace("true", "TRUE"),
        CLEAN.replace(",", ";").replace("true", "1,0").replace("false", "0%"),
        "Nightly run\n\n" + CLEAN,
        CLEAN.replace("b,0", "task,trial,pass\nb,0"),
        LINES,
        "\ufeff\n" + LINES.replace("\n", "\r\n\r\n"),
        ROWS,
        {"results": ROWS, "manifest": {"trials": 2, "tasks": 2}},
    ],
)
def test_tables_as_people_save_them(scored, content):
    report = scored(content)
    assert [(task.task, task.passes, task.trials) for task in report.by_task] == [("a", 1, 2), ("b", 2, 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("task,trial,pass\n", "holds no trials"),
        ("name,age\nAda,36\n", "no header with a task column"),
        ("task,trial\na,0\n", "line 2: there is no result"),
        ("task,pass,Pass\na,1,0\n", "2 columns are named pass"),
        (CLEAN[:-6], "line 5: .*truncated"),
        (CLEAN[:-2], "line 5: pass is 'tru'"),
        (CLEAN + 'c,0,"true', "line 6: not valid CSV"),
        (CLEAN + "c,0,0,5\n", "line 6: .*Quote"),
        (CLEAN + "c,0,85\n", "line 6: .*from 0 to 1"),
        (CLEAN + ",0,true\n", "line 6: task is blank"),
        (CLEAN + "a,1,true\n", "line 6: trial 1 of a already has a result"),
        ("task;pass;cost\na;1;1,250\n", "thousands or decimals"),
        ("task;pass;tokens\na;1;5.000\n", "thousands or decimals"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        (gzip.compress(CLEAN.encode()), "compressed"),
        (LINES[:-9], "line 4: .*truncated"),
        (LINES + '{"task": "c",}', "line 5: .*Correct it"),
        (LINES + "[1]", "line 5: it is not an object"),
        (json.dumps(ROWS) + json.dumps(ROWS), "more text follows"),
        ("[" * 100_000, "nested too deeply"),
        ({"name": "package"}, "unknown kind, with the keys name"),
        ({"results": [{"pass": True}]}, "row 1 of results: there is no task"),
        ({"results": ROWS, "manifest": {"trials": "many"}}, "manifest: trials is 'many'"),
        ({"results": ROWS, "manifest": {"trials": 10**12}}, "Correct the planned number"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_input_names_the_file_the_place_and_the_cause(scored, content, message):
    with pytest.raises(InputError, match=rf"results\.(csv|json).*{message}"):
        scored(content)


def test_a_path_that_holds_no_results(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        score_results(tmp_path / "absent.csv")
    (tmp_path / "night.eval").touch()
    with pytest.raises(InputError, match=r"or several as one run: night\.eval"):
        score_results(tmp_path)


@pytest.mark.parametrize(("tasks", "absent"), [(["a", "b", "c"], "c"), (3, "(unnamed task 1)")])
def test_the_manifest_sets_the_denominator(scored, tasks, absent):
    report = scored({"manifest": {"trials": 3, "tasks": tasks}, "results": ROWS})
    assert (report.tasks, report.trials, report.missing, report.pass_rate) == (3, 9, 5, 3 / 9)
    assert [trial.task for trial in report.infra_trials] == ["a", "b", absent, absent, absent]


def test_uneven_trials_are_not_guessed_to_be_missing(scored):
    uneven = CLEAN.replace("a,1,false\n", "")
    report = scored(uneven)
    assert report.pass_rate == 1 and "--trials 2" in report.warnings[0]
    report = scored(uneven, trials=2)
    assert (report.pass_rate, report.missing, report.warnings) == (0.75, 1, [])


@pytest.mark.parametrize(
    ("row", "cause", "rate"),
    [
        ({"pass": True, "cause": "oom"}, "oom", 0),
        ({"pass": True, "infra": True}, "unknown", 0),
        ({"pass": True, "error": "429 Too Many Requests"}, "api_error", 0),
        ({"pass": True, "error": "a warning"}, None, 1),
        ({"pass": False, "error": "exit 137"}, "unknown", 0),
        ({"pass": False, "error": "AgentTimeoutError: 600 s"}, None, 0),
        ({"pass": False, "error": None, "infra": "False", "status": "done"}, None, 0),
        ({"pass": None}, "no_reward", 0),
        ({"outcome": "skipped"}, "missing", 0),
        ({"error": "No space left on device"}, "disk_full", 0),
        ({"outcome": "infra", "cause": "pid_limit"}, "pid_limit", 0),
    ],
)
def test_causes_in_rows(scored, row, cause, rate):
    report = scored([{"task": "a", **row}])
    assert (list(report.infra_by_cause), report.pass_rate) == ([cause] if cause else [], rate)


def test_an_errors_message_is_not_published(scored):
    assert "hunter2" not in scored([{"task": "a", "error": "login with hunter2 failed"}]).model_dump_json()


def test_a_retry_does_not_replace_the_failure(scored):
    report = scored("task,trial,pass,cause\na,0,false,oom\nb,0,true,\na,0,true,\n")
    assert (report.trials, report.pass_rate, report.retries, report.pass_rate_after_retries) == (2, 0.5, 1, 1)


def test_tokens_and_cost_leave_infra_out_and_the_rate_does_not(scored):
    report = scored('task,pass,tokens,cost,cause\na,1,"1,500",$0.5,\nb,0,2500,1.5,\nc,0,7,9,oom\nd,1,,,\n')
    assert (report.tokens.mean, report.tokens.trials, report.cost.mean) == (2000, 2, 1)
    assert report.successes_per_million_tokens == 250


def test_pass_at_k_counts_only_full_rewards(scored):
    report = scored("task,reward\na,1\na,1\na,0.5\nb,0\nb,0\nb,1\n")
    assert [row.pass_at_k for row in report.repeats] == pytest.approx([1 / 2, 5 / 6, 1])
    assert [row.pass_hat_k for row in report.repeats] == pytest.approx([1 / 2, 1 / 6, 0])


def test_several_models_are_never_pooled(scored):
    table = "task,model,pass\na,small,0\na,large,1\n"
    with pytest.raises(InputError, match="--arm: large and small"):
        scored(table)
    assert scored(table, arm="large").pass_rate == 1


def test_a_choice_between_columns_is_stated(scored):
    table = "task,pass,reward\na,false,0.5\n"
    assert "Scored by reward, not by pass" in scored(table).warnings[0]
    assert scored(table, scorer="pass").pass_rate == 0


def test_an_arm_that_cannot_apply_is_refused(scored):
    with pytest.raises(InputError, match="Leave out --arm"):
        scored(CLEAN, arm="fresh")


def test_half_a_surrogate_pair_can_be_written_out(scored):
    assert "ud83d" in scored([{"task": "cut \ud83d", "pass": None}]).model_dump_json()


def test_an_error_with_no_break_spaces_keeps_its_cause(scored):
    report = scored("task,pass,error\na,1,out\u00a0of\u00a0memory\nb,1,\n")
    assert (report.reward_sum, report.infra_by_cause) == (1, {"oom": 1})


@pytest.mark.parametrize("typed", ["Café", "café.", "cafe\u0301", "\uff43afé"])
def test_a_task_that_is_typed_in_two_ways_is_pointed_out(scored, typed):
    (warning,) = scored(f"task,pass\ncafé,1\n{typed},0\n").warnings
    assert "count as separate tasks" in warning and typed in warning
