"""Tables that could be read in two ways are read rightly, or the user is asked."""

import json
import shlex
from datetime import UTC, datetime

import pytest

from auditor.errors import InputError
from auditor.scoring.readers import read_all_in
from auditor.scoring.readers.dates import read_times
from auditor.scoring.results import Selection
from tests.scoring.reading import compare_results


def table(lines):
    return lines.replace(" ", "\n") + "\n"


@pytest.mark.parametrize(
    ("lines", "tasks"),
    [
        ("task,id,pass env,p,1 env,p,0 env,q,1 env,q,1", ["p", "q"]),
        ("task,example_id,pass env,7,1 env,8,0", ["7", "8"]),
        ("task,id,pass a,1,1 b,2,0", ["a", "b"]),
        ("task,question,pass a,p,1 b,p,0 c,q,1", ["a", "b", "c"]),
        ("task,seconds,pass a,1.5,1 a,2.5,0", ["a"]),
        ("task,id,trial,pass a,1,0,1 a,2,1,0 b,3,0,1 b,4,1,1", ["a", "b"]),
        ("task,id,trial,pass a,1,0,1 a,2,1,0", ["a"]),
        ("task,name,trial,pass a,p,0,1 a,q,1,0", ["a"]),
        ("task,sample_id,trial,pass x,p,0,1 x,p,1,0 x,q,0,1 x,q,1,1 y,r,0,1 y,r,1,1", ["p", "q", "r"]),
    ],
)
def test_the_rows_show_which_column_is_the_task(scored, lines, tasks):
    assert [task.task for task in scored(table(lines)).by_task] == tasks


@pytest.mark.parametrize(
    ("lines", "other"),
    [
        ("task,id,pass x,1,1 x,2,0 y,3,1 y,4,1", "id"),
        ("task,sample_id,pass a,0,1 a,1,0 b,0,1 b,1,1", "sample_id"),
        ("task,question,pass x,p,1 x,q,0 y,r,1 y,s,1", "question"),
        ("task,name,pass x,p,1 x,q,0 y,r,1 y,s,1", "name"),
        ("task,riddle,pass env,p,1 env,q,0", "riddle"),
    ],
)
def test_the_user_is_asked_where_they_do_not(scored, lines, other):
    with pytest.raises(InputError, match=f"--column task={other}"):
        scored(table(lines))
    for position, name in enumerate(("task", other)):
        report = scored(table(lines), columns=(("task", name),))
        assert {task.task for task in report.by_task} == {
            line.split(",")[position] for line in lines.split()[1:]
        }


@pytest.mark.parametrize(
    ("lines", "options", "figures"),
    [
        ("task,attempt,pass a,1,0 a,2,1 b,1,1", {}, (1, 2, 1)),
        ("task,attempt,pass a,2,1 b,1,1 a,1,0", {}, (1, 2, 1)),
        ("task,attempt,pass a,2,1 b,1,1 c,1,0 d,,1", {}, (2, 4, 0.75)),
        ("task,attempt,pass a,1,0 a,2,1 b,1,1", {"trials": 2}, (2, 4, None)),
        ("task,attempt,pass a,1,0 a,2,1 b,1,1", {"columns": (("trial", "attempt"),)}, (2, 3, None)),
        ("task,attempt,pass a,1,1 a,2,1 b,1,0 b,2,1", {}, (3, 4, None)),
        ("task,attempt,pass a,1,0 a,2,1 b,1,0 b,2,1", {"columns": (("retry", "attempt"),)}, (0, 2, 1)),
        ("task,attempt,pass a,1,0 b,2,1 c,3,1", {}, (2, 3, None)),
        ("task,trial,attempt,pass a,0,1,0 a,0,2,1 a,1,1,1", {}, (1, 2, 1)),
        ("task,retry,pass a,no,0 a,yes,1 a,no,1 b,no,1 b,no,1", {}, (3, 4, 1)),
        ("task,pass,cause a,0,oom a,1, b,1,", {}, (1, 2, 1)),
        ("task,pass,cause a,0,oom a,1, b,1,", {"trials": 2}, (2, 4, None)),
        ("task,retry,pass a,3,1 b,3,1", {}, (2, 2, None)),
    ],
)
def test_a_retry_is_no_planned_trial(scored, lines, options, figures):
    report = scored(table(lines), **options)
    assert (report.reward_sum, report.trials, report.pass_rate_after_retries) == figures


@pytest.mark.parametrize(
    "last",
    [
        "Total,1",
        "TOTAL:,17",
        "Total,",
        "Total,1/3",
        "**Total**,1",
        "Average,33.3%",
        "Sum,1 Mean,0.33",
        "Overall_accuracy,0.33",
        "success_rate,33%",
        "Mean,0.33 Median,0 StDev,0.58",
    ],
)
def test_a_total_is_no_task(scored, last):
    report = scored(table(f"task,pass a,1 b,0 c,0 {last}"))
    assert (report.reward_sum, report.trials) == (1, 3)
    assert "left out as a summary" in report.warnings[0]


def test_a_task_may_have_the_name_of_a_total(scored):
    assert scored(table("task,pass a,1 b,0 min,0 max,1")).trials == 4
    assert scored(table("task,pass sum,1 a,1 mean,0 b,0")).trials == 4
    assert scored(table("task,trial,pass a,0,1 a,1,1 total,0,1 total,1,0")).trials == 4
    assert scored(table("task,pass a,1 total,1"), planned=("a", "total")).reward_sum == 2


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (table("task,pass" + " x,1 y,0" * 6), "repeats of only 2 tasks"),
        (table("task,pass,attempts a,1,3 b,1,1"), "where attempts is over 1"),
        ([{"task": "a", "pass": 1, "runs": [{"pass": 0}, {"pass": 1}]}], "their path with --rows"),
        (table("task,attempt_no,pass a,1,0 a,2,1 b,1,1"), "read as retries"),
        (table("task,pass,Date a,1,03/04/2026"), "Day and month are ambiguous"),
        ({"results": [{"task": "a", "pass": 1}], "errors": [{"task": "b"}]}, "1 more under errors"),
        ({"results": [{"task": "a", "pass": 1}], "summary": {"total_tasks": 5}}, "total_tasks = 5"),
        ({"results": [{"task": "a", "pass": 1, "tries": [0, 1]}]}, "where tries is over 1"),
        (table("task,pass,retries a,1,2 b,1,0"), "--column retry=retries"),
        (table("task,attempt,pass a,1,0 a,2,1 b,1,0 b,2,0"), "--column retry=attempt"),
        ([{"task": "a", "setup": {"success": True}}], "Scored by setup.success"),
        ({"a": True, "b": False, "c": True, "total": 1}, "total was left out"),
    ],
)
def test_a_reading_that_may_be_wrong_is_stated(scored, content, warning):
    assert warning in scored(content).warnings[0]


def test_rows_on_one_line_are_separate_trials(scored):
    assert scored('{"task": "a", "pass": 1}\r{"task": "a", "pass": 0}').trials == 2


def test_a_harness_that_we_asked_is_taken_at_its_word(tmp_path):
    (tmp_path / "results.csv").write_text(table("task,id,attempt,pass a,1,1,0 a,2,2,1 total,3,1,1"))
    assert [trial.task for trial in read_all_in(tmp_path, Selection())] == ["a", "a", "total"]


def test_a_figure_in_percent_is_no_rate(scored):
    assert scored("task,Score (%)\na,1\nb,99\n").pass_rate == 0.5
    with pytest.raises(InputError, match="no value is over 1"):
        scored("task,Score (%)\na,1\nb,0.5\n")
    with pytest.raises(InputError, match="with its % sign"):
        scored("task,score\na,1\nb,99\n")


@pytest.mark.parametrize(
    ("row", "causes"),
    [
        ({"judge_failed": True, "reasoning": "429 Too Many Requests"}, ["api_error"]),
        ({"score": -1, "judge": {"error": "no JSON"}}, ["no_reward"]),
        ({"score": 1, "meta": {"grader_error": True}}, ["no_reward"]),
        ({"status": "judge_error"}, ["no_reward"]),
        ({"eval_status": "error"}, ["no_reward"]),
        ({"judge": {"ok": True}, "judge_parsed": False}, ["no_reward"]),
        ({"judge_verdict": "PARSE_ERROR"}, ["no_reward"]),
        ({"judge_output": "An error in step 2 makes it wrong"}, []),
        ({"reasoning": "Judge error: timed out"}, ["no_reward"]),
        ({"judge_failed": "False", "reasoning": "The judge failed it, as it ignores the rate limit"}, []),
        ({"verifier_failed": True, "judge_timeout": 60}, []),
    ],
)
def test_a_failed_judge_is_an_infra_failure(scored, row, causes):
    assert list(scored({"results": [{"task": "a", "score": 0, **row}]}).infra_by_cause) == causes


def test_a_failed_judge_makes_no_winner(tmp_path):
    for name, failed in (("a", 0), ("b", 8)):
        rows = [{"task": n, "score": n >= failed, "judge_failed": n < failed} for n in range(12)]
        (tmp_path / name).write_text(json.dumps(rows))
    assert compare_results(tmp_path / "a", tmp_path / "b").gap_is_infra


@pytest.mark.parametrize(
    ("times", "warning"),
    [
        (["03/04/2026 09:20", "03/14/2026 09:20"], ""),
        (["04/03/2026 09:20", "14/03/2026 09:20"], ""),
        (["2026/03/04 09:20", "14/03/2026 09:20"], ""),
        (["3/4/26 9:20\u202fAM"], "ambiguous in 3/4/26, which was read with the month first"),
        (["04.03.2026 09:20"], "read with the day first"),
        (["03/04/2026 09:20", "14/03/2026", "03/14/2026"], "there are 14/03/2026 and 03/14/2026"),
        (["4-Mar-26 09:20", ""], ""),
        (["Wed Mar 04 2026 11:20:00 GMT+0200"], ""),
        (["March 4, 2026 9:20 PST"], "PST was read as UTC"),
        (["46085.388889"], ""),
        (["2026-03-04T09:20:00Z", "#####"], "'#####' cannot be read"),
    ],
)
def test_times_as_spreadsheets_write_them(times, warning):
    (first, *_), warnings = read_times(times)
    assert first == datetime(2026, 3, 4, 9, 20, tzinfo=UTC).timestamp()
    assert len(warnings) == bool(warning) and warning in "".join(warnings)


def test_a_run_that_succeeded_is_no_pass(scored):
    assert scored(table("task,status,is_correct a,success,1 b,success,0")).pass_rate == 0.5
    with pytest.raises(InputError, match=r"--scorer grading\.exact_match or --scorer status"):
        scored({"results": [{"task": "a", "status": "success", "grading": {"exact_match": False}}]})
    assert "accuracy fails some" in scored(table("task,success,accuracy a,true,0")).warnings[0]
    ungraded = [{"task": "a", "status": "success", "reward": 0}, {"task": "b", "status": "success"}]
    assert "different columns: reward and status" in scored(ungraded).warnings[0]


@pytest.mark.parametrize("lines", ["task,status a,pass b,timeout", "task,score a,5 b,2"])
def test_a_result_on_another_scale_gets_a_rule_that_reads_it(scored, lines):
    with pytest.raises(InputError) as refusal:
        scored(table(lines))
    (rule,) = shlex.split(str(refusal.value).rpartition("--scorer")[2].removesuffix("."))
    assert scored(table(lines), scorer=rule).pass_rate == 0.5


def test_repeats_that_are_no_trials_are_pointed_out(scored):
    rows = " a,x,1 b,x,1 a,y,0 b,y,0"
    with pytest.raises(InputError, match="--arm: x and y"):
        scored(table(f"task,model_name,pass{rows}"))
    assert not scored(table(f"task,seed,pass{rows}")).warnings
    (warning,) = scored(table(f"task,subset,pass{rows}")).warnings
    assert "--column arm=subset" in warning and "'task=to_string([subset, task])'" in warning
    assert (
        scored(table(f"task,subset,pass{rows}"), columns=(("task", "to_string([subset, task])"),)).tasks == 4
    )
    with pytest.raises(InputError, match=r"already has a result.*--column arm=subset"):
        scored([{"task": task, "trial": 0, "subset": subset, "pass": 1} for task in "ab" for subset in "xy"])


@pytest.mark.parametrize(
    ("row", "causes"),
    [
        ({"error_message": "RateLimitError: slow down"}, ["api_error"]),
        ({"run": {"termination_reason": "oom"}}, ["oom"]),
        ({"test_status": "error", "patch_status": "missing"}, []),
        ({"error_type": "wrong_function", "answer": "Add a rate limit"}, []),
    ],
)
def test_a_failure_in_another_column_is_suspected(scored, row, causes):
    report = scored({"results": [{"task": "a", "score": 0, **row}]})
    assert [trial.cause for trial in report.suspected_infra_trials] == causes


@pytest.mark.parametrize(
    "content",
    [
        "task,pass\na,1\nb,0\nMaths Total,1\nc,0\nCode Total,0\nGrand Total,1\n",
        table("task,pass a,1 b,0 Total,0.5 c,0 Total,0"),
        table("group,task,pass x,a,1 x,b,0 y,c,0 Total,,1"),
    ],
)
def test_a_groups_total_is_no_task(scored, content):
    assert [task.task for task in scored(content).by_task] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("other", "infra"), [("ok,1", 1), ("success,0", 1), ("success,1", 0), ("passed,1", 0)]
)
def test_the_other_rows_show_whether_failed_is_the_judges_verdict(scored, other, infra):
    assert scored(table(f"task,judge_status,score a,{other} b,failed,0")).infra == infra


def test_a_rule_that_no_row_meets_is_pointed_out(scored):
    assert "No row meets" in scored(table("task,status a,PASS"), scorer="status == 'pass'").warnings[0]
