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
