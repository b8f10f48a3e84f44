"""A harness that runs lists of tasks, in a machine."""

import json
import random
from itertools import pairwise, permutations

import pytest

import auditor
from auditor.order import scheduler
from auditor.order.packing import orders_with_neighbours
from reports.answers import run_answer
from tests.harnesses.suites import MANUAL, found, shell_harness
from tests.pages import blocks_of, run_blocks

IN_MEMORY = ["memory:the harness"]


@pytest.mark.parametrize("size", range(2, 12))
def test_the_orders_put_each_task_straight_after_each_other(size):
    tasks = list(map(str, range(size)))
    rows = list(orders_with_neighbours({task: set(tasks) - {task} for task in tasks}, random.Random(0)))
    assert all(len(set(row)) == len(row) for row in rows)
    assert {pair for row in rows for pair in pairwise(row)} == set(permutations(tasks, 2))
    assert sum(map(len, rows)) <= size * (size + 2)


def test_the_manuals_example_is_found_replayed_and_explained(tmp_path, audit):
    run_blocks(blocks_of(MANUAL, "A harness that is a command"), tmp_path)
    (run,) = (tmp_path / "audit-runs").iterdir()
    assert "Reproduced" in audit("replay", run, "F1").stdout
    assert "reused-reversed, trial 0: fail" in audit("explain", run, "check-default").stdout
    report = auditor.load_run(run)
    assert (report.manifest.harness, report.findings[0].survives_fresh) == ("command", False)


def test_a_leak_is_found_although_every_other_task_undoes_it(order):
    tasks = {f"cleans-{it}": "unset MODE" for it in range(28)}
    tasks = {"sets": "MODE=1", **tasks, "checks": 'test -z "$MODE"'}
    report = order(shell_harness(tasks), budget=len(tasks) ** 2 + 600)  # for every pair, back to back
    assert found(report) == [("confirmed", "checks", ["sets"], IN_MEMORY)]


def test_a_leak_is_found_although_any_earlier_task_shields_its_target(order):
    load = ': "${LOADED=${SETTING:-good}}"'
    tasks = {f"loads-{it}": f"{load}; SETTING=" for it in range(4)}
    tasks = {"first": load, "spoils": "SETTING=bad", **tasks, "reads": f'{load}; test "$LOADED" = good'}
    tasks |= {name: f"{script}; LOADED=good" for name, script in tasks.items() if name.startswith("loads")}
    # Without a budget, the pairs run only if they fit in a minute, and on a busy host they do not.
    report = order(shell_harness(tasks), budget=600)
    assert [it[:3] for it in found(report)] == [("confirmed", "reads", ["spoils"])]


def test_a_carrier_on_the_machine_is_told_from_one_in_memory(order):
    tasks = {
        "leaves": "touch /tmp/flag; MODE=1",
        "sees-file": "! test -e /tmp/flag",
        "sees-mode": 'test -z "$MODE"',
    }
    assert found(order(shell_harness(tasks))) == [
        ("confirmed", "sees-file", ["leaves"], ["file:/tmp/flag"]),
        ("confirmed", "sees-mode", ["leaves"], IN_MEMORY),
    ]


def test_what_the_harness_clears_itself_is_no_leak(order):
    tasks = {
        "leaves": "touch /tmp/flag; MADE=1",
        "sees-file": '[ "$MADE" ] && rm -f /tmp/flag; ! test -e /tmp/flag',
    }
    report = order(shell_harness(tasks))
    assert (report.verdict, report.findings) == ("clean", [])
    assert report.sensitivity <= 0.5


def test_a_task_is_tried_after_itself(order):
    report = order(shell_harness({"counts": 'N=$((N + 1)); test "$N" = 1', "other": "true"}))
    assert found(report) == [("confirmed", "counts", ["counts"], IN_MEMORY)]


def test_the_report_says_that_some_pairs_never_ran_back_to_back(order, monkeypatch):
    monkeypatch.setattr(scheduler, "SECONDS_FOR_EXTRAS", 0)
    report = order(shell_harness({f"task-{number}": "true" for number in range(12)}), quick=True)
    assert report.verdict == "clean" and report.hunt.extras_run < report.hunt.extras
    assert f"of the {report.hunt.extras} optional experiments ran" in run_answer(report).sentence


def test_a_budget_that_ends_before_the_lists_is_not_clean(order):
    report = order(shell_harness({f"task-{number}": "true" for number in range(6)}), quick=True, budget=8)
    assert (report.verdict, report.sensitivity) == ("inconclusive", None)
    assert "untried_pairs" in report.reason_codes


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("exit 7", "exited with 7. It gave no result for odd"),
        ("continue", "exited with 0. It gave no result for odd"),
        ("sleep 600", "was still running after"),
        (
            'echo "{" >> "$AUDIT_RESULTS/results.jsonl"',
            "Its results cannot be read. $AUDIT_RESULTS/results.jsonl",
        ),
        ("task=other", "a result for other, which $AUDIT_TASKS did not list"),
    ],
)
def test_a_harness_that_fails_at_one_task_accuses_nobody(order, script, words):
    report = order(
        shell_harness({"odd": script, "sound": "true"}, keys="timeout = 0.5"), hunt=script != "sleep 600"
    )
    assert (report.verdict, report.findings) == ("inconclusive", [])
    assert any(words in it for it in report.reasons), report.reasons
    assert report.fresh_score.infra_by_cause == {"missing": 2}


def test_a_harness_that_never_answers_ends_the_run_with_its_output(run_suite):
    done, _ = run_suite('[harness]\nrun = "no-such-harness"\ntasks = ["a", "b", "c"]', "--jobs=1")
    assert done.status == 2
    assert "exited with 127" in done.stderr and "no-such-harness: not found" in done.stderr


def test_tasks_may_be_listed_by_a_command_and_rerun_alone(order):
    text = shell_harness({"a": "true", "b": "false"}).replace(
        '["a", "b"]', "\"printf 'a\\\\r\\\\n\\\\nb\\\\n'\""
    )
    report = order(text, job=auditor.rerun)
    assert (report.tasks, report.fresh_score.pass_rate, report.executions) == (["a", "b"], 0.5, 6)


def test_the_starter_is_clean(audit, tmp_path):
    audit("init", "--harness")
    done = audit("order", "audit.toml", "--out=run")
    assert done.status == 0
    assert "Your harness ran the tasks on local machines; overlapping tasks" in " ".join(done.stdout.split())
    assert json.loads((tmp_path / "run/report.json").read_text())["coverage"] == 1


def test_it_is_certified_only_with_an_idle_command_and_a_waiver(order):
    machine = '[machine]\ncpus = 1\nmemory = "256M"'
    report = order(shell_harness({"a": "true"}, top=machine), job=auditor.certify_suite)
    assert [it.name for it in report.checks if it.status != "pass"][:3] == ["isolation", "empty", "exposure"]
    idle = """idle = '(echo task,pass; sed s/$/,0/ $AUDIT_TASKS) > $AUDIT_RESULTS/r.csv'\n"""
    idle += 'waive = { exposure = "Read it.", grader = "Tried by hand." }'
    report = order(shell_harness({"a": "true"}, top=machine, keys=idle), job=auditor.certify_suite)
    assert {it.name for it in report.checks if it.status != "pass"} <= {"infra"}  # limits need a cgroup


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[harness]\nrun = "x"', "`tasks` is missing"),
        ('[harness]\nrun = "x"\ntasks = 3', "`tasks` must be a list of ids"),
        ('[harness]\nrun = "x"\ntasks = ["a", "a"]', "duplicate id 'a'"),
        ('[harness]\nrun = "x"\ntasks = "exit 4"', "lists its tasks exited with 4"),
        (
            '[harness]\nrun = "x"\ntasks = ["a"]\n[[task]]\nid = "a"\ntest = "true"',
            "both [harness] and [[task]]",
        ),
        ('[machine]\nimage = "x"\n[harness]\nrun = "x"\ntasks = ["a"]\non = "host"', "`image` has no effect"),
        ('[shared]\nname = "db"', "write [[shared]], with two brackets"),
        ('[[shared]]\nname = "db"\ndump = "x"', "shared 'db': `reset` is missing"),
        ('[[task]]\nid = "a"\ntest = "true"\nconcurrency = 2', "belongs at the top"),
    ],
)
def test_a_mistake_gets_a_message(tmp_path, text, words):
    (tmp_path / "audit.toml").write_text(text)
    with pytest.raises(auditor.AuditError) as raised:
        auditor.load_suite(tmp_path)
    assert words in str(raised.value)
