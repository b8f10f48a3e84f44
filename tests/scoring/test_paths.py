"""--rows and --column reach any JSON, and an unknown file gets the command that reads it."""

import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from auditor.commands.cli import main
from auditor.errors import InputError
from auditor.scoring.results import Selection
from auditor.watch.journal import Began, Seen
from auditor.watch.judging import judge

CASES = [
    {"name": "a", "runs": [{"ok": True}], "stars": 5},
    {"name": "b", "runs": [{"ok": False}], "stars": 2},
]
GRADED = [{"name": "a", "grade": {"correct": True}}, {"name": "b", "grade": {"correct": False}}]
ROWS = [{"task": "a", "pass": True}, {"task": "b", "pass": False}]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def output(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def passes(report):
    return {task.task: task.passes for task in report.by_task}


@pytest.mark.parametrize("result", ["runs[0].ok", "stars >= `4`"])
def test_a_column_is_any_path(scored, result):
    columns = (("task", "name"), ("result", result))
    assert passes(scored({"samples": CASES}, rows="samples", columns=columns)) == {"a": 1, "b": 0}
    assert passes(scored({"results": CASES}, columns=columns)) == {"a": 1, "b": 0}


def test_a_negated_column_is_not_the_column(scored):
    assert scored([{"task": "a", "failed": False}], scorer="!failed").pass_rate == 1


@pytest.mark.parametrize(
    "rows", [{"a": 1, "b": 0}, {"a": [True], "b": [False]}, {"a": {"pass": 1}, "b": {"pass": 0}}, {"m": ROWS}]
)
def test_rows_may_be_keyed(scored, rows):
    assert passes(scored({"out": rows}, rows="out")) == {"a": 1, "b": 0}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ({"out": {"small": ROWS, "large": ROWS}}, {"rows": "out"}, "--arm: large and small"),
        ({"out": ROWS}, {"rows": "rows"}, "finds nothing(.|\n)*--rows out"),
        ({"out": ROWS}, {"rows": "out["}, "is no JMESPath"),
        (ROWS, {"scorer": "grade == 'A'"}, "no row has a column grade"),
        ("task,stars\na,5\n", {"scorer": "stars > `3`"}, "line 2: .*does not fit the values"),
        ("task,pass\na,1\n", {"rows": "out"}, "Leave out --rows"),
    ],
)
def test_a_path_that_misses_is_refused(scored, content, options, message):
    with pytest.raises(InputError, match=message):
        scored(content, **options)


@pytest.mark.parametrize(
    "content",
    [
        {"settings": [{"name": "x", "on": True}], "run": {"test-cases": GRADED}},
        {"suites": [{"cases": GRADED[:1]}, {"cases": GRADED[1:]}]},
        {"results": GRADED},
        {"version": 1, "scores": {"a": 1, "b": 0.0}},
        {"a": {"correct": True}, "b": {"correct": False}},
        GRADED,
        "".join(f"{json.dumps(row)}\n" for row in GRADED),
        "riddle;is right\na;yes\nb;no\n",
    ],
)
def test_an_unknown_file_gets_a_command_that_reads_it(scored, content):
    with pytest.raises(InputError, match="likeliest") as refusal:
        scored(content)
    _, *command = shlex.split(str(refusal.value).splitlines()[-1])
    report = json.loads(output(*command, "--json"))
    assert {task["task"]: task["passes"] for task in report["by_task"]} == {"a": 1, "b": 0}


def test_every_role_of_the_manual_is_accepted():
    manual = (Path(__file__).parents[2] / "docs/scoring.md").read_text()
    lines = manual.partition("| Role |")[2].partition("\n\n")[0].splitlines()[2:]
    row = {"task": "a", "result": 1, "trial": 1, "began": "2026-03-14", "tokens": 5, "cost": 2}
    roles = [role for line in lines for role in line.split("|")[1].split("`")[1::2]]
    Path("a.json").write_text(json.dumps([{f"my_{role}": row.get(role) for role in roles}]))
    report = json.loads(
        output("score", "a.json", "--json", *(f"--column={role}=my_{role}" for role in roles))
    )
    assert len(roles) == 12 and (report["pass_rate"], report["cost"]["mean"]) == (1, 2)


def test_a_watch_is_judged_by_the_chosen_rows(tmp_path):
    Path("a.json").write_text(json.dumps({"out": ROWS}))
    seen = Seen(Began(format=1, run="r", at=0, folder="/", command=["harness"]), stopped=9, status=0)
    assert len(judge(seen, tmp_path / "a.json", Selection(rows="out"), None).trials) == 2
    for command in ("watch", "report"):
        assert "--rows" in output(command, "--help")


def test_other_commands_take_the_same_paths():
    Path("a.json").write_text(json.dumps({"out": GRADED}))
    options = ("--rows=out", "--column=task=name", "--column=result=grade.correct")
    assert json.loads(output("compare", "a.json", "a.json", "--json", *options))["a"]["pass_rate"] == 0.5
    output("score", "a.json", "--html=score.html", *options)
    assert "audit explain --rows=out" in Path("score.html").read_text()
    next_command = output("explain", "a.json", *options).rpartition(": audit ")[2]
    assert "b" in output(*shlex.split(next_command))


def tries(count):
    return [{"id": f"u{count}{number}", "seed": number, "passed": number < count} for number in range(3)]


def lines_of(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


@pytest.mark.parametrize(
    ("content", "figures"),
    [
        ({"tasks": [{"id": "a", "trials": tries(1)}, {"id": "b", "trials": tries(2)}]}, (2, 6, 3)),
        ([{"task": "a", "runs": tries(1)}, {"task": "b", "runs": []}], (2, 4, 1)),
        (lines_of({"task": "a", "runs": tries(1)}, {"task": "b", "runs": tries(2)}), (2, 6, 3)),
        ([{"task": "a", "rewards": [1, None]}, {"task": "b", "rewards": [1, 0]}], (2, 4, 2)),
        ([{"id": n, "puzzle": n // 2, "repeat": n % 2, "ok": n == 0} for n in range(4)], (2, 4, 1)),
        ({"cases": [{"name": n, "ok": n == "a", "checks": tries(3)} for n in "ab"]}, (2, 2, 1)),
        ({"runs": [{"model": model, "cases": GRADED} for model in "xy"]}, (2, 2, 1)),
        ({model: [{"id": n, "ok": n == 0} for n in range(3)] for model in "xy"}, (3, 3, 1)),
        (
            [{"id": n, "scores": [{"name": "acc", "value": n}, {"name": "f", "value": 0}]} for n in (0, 1)],
            (2, 2, 1),
        ),
        ("input,answer_correctness\np,0.5\nq,1\n", (2, 2, 1.5)),
        ({"mail": {"a": 1, "b": 0}, "maps": {"c": 1.0}}, (3, 3, 2)),
        ({"config": {"seed": 1, "top_p": 1, "n": 1}, "scores": {"a": 1, "b": 0}}, (2, 2, 1)),
        (lines_of({"config": {"seed": 1}}, *ROWS, {"accuracy": 0.5}), (2, 2, 1)),
        (lines_of(*({"type": "end", **row} for row in ROWS), {"type": "log", "task": "a"}), (2, 2, 1)),
        ("Nightly,,\nid,correct_answer,is_right\na,yes,1\nb,no,1\nc,no,0\n", (3, 3, 2)),
    ],
)
def test_the_likeliest_command_gives_the_right_figures(scored, content, figures):
    with pytest.raises(InputError, match=f"as {figures[1]} trials of {figures[0]} tasks") as refusal:
        scored(content)
    _, *command = shlex.split(str(refusal.value).splitlines()[-1])
    report = json.loads(output(*command, "--json"))
    assert (report["tasks"], report["trials"], report["reward_sum"]) == figures


@pytest.mark.parametrize(
    "content",
    [
        "name,failed\na,1\nb,0\n",
        "id,seconds\na,0.1\nb,0.2\n",
        {"accuracy": 0.5, "f1": 0.7},
        "id,ok\na,1\nb,7\n",
    ],
)
def test_no_command_is_given_that_misreads_or_fails(scored, content):
    with pytest.raises(InputError) as refusal:
        scored(content)
    assert "audit score" not in str(refusal.value)


def test_a_table_may_be_stored_by_column(scored):
    assert passes(scored({"task": {"0": "a", "1": "b"}, "pass": {"0": 1, "1": 0}})) == {"a": 1, "b": 0}
    assert passes(scored({"columns": ["task", "pass"], "data": [["a", 1], ["b", 0]]})) == {"a": 1, "b": 0}
    assert passes(scored({"task": ["a", "b"], "pass": [1, 0]})) == {"a": 1, "b": 0}


def test_a_result_on_another_scale_is_not_passed_over_for_a_flag(scored):
    with pytest.raises(InputError, match=r"With --column task=id, one problem is left.*score is '80'"):
        scored("id,cached,score\na,true,80\nb,false,40\n")


def test_suites_that_each_number_their_tasks_are_pointed_out(scored):
    suites = [{"name": name, "cases": ROWS} for name in "xy"]
    assert "differ in parent.name" in scored(suites, rows="[].cases[]").warnings[0]
    columns = (("task", "to_string([parent.name, task])"),)
    assert scored(suites, rows="[].cases[]", columns=columns).tasks == 4
