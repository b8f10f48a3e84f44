"""One budget, in executions or in time, and what is said of it before anything is spent."""

import sqlite3
from contextlib import closing

import pytest

import auditor
from auditor.commands.order import default_budget, describe_dry_run
from auditor.commands.resume import resume
from auditor.execution.executor import Silent
from auditor.record.store import Record
from auditor.suites.folders import RECORD_FILE
from tests.machines.audits import LEAKY_TASKS

PRICED = """
machine = { cpus = 1, memory = "1G" }
task = [{ id = "short", test = "true", timeout = 1800 }, { id = "long", test = "true", timeout = 3600 }]
"""


def suite_of(folder, text):
    (folder / "audit.toml").write_text(text)
    return auditor.load_suite(folder / "audit.toml")


def passing(count):
    return "".join(f'[[task]]\nid = "t{number}"\nprompt = "Go."\ntest = "true"\n' for number in range(count))


class StopsAfter(Silent):
    def __init__(self, attempts):
        self.left = attempts

    def attempted(self, attempt):
        self.left -= 1
        if not self.left:
            raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("tasks", "options", "budget"),
    [
        (3, {}, 600),
        (100, {}, 1000),
        (3, {"agent": "./agent.sh"}, 100),
        (100, {"agent": "./agent.sh"}, 600),
        (3, {"sensitivity": 0.5}, 5 * 600),
        (3, {"sensitivity": 0.2}, 14 * 600),
    ],
)
def test_the_default_budget(tmp_path, tasks, options, budget):
    assert default_budget(suite_of(tmp_path, passing(tasks)), auditor.Options(**options)) == budget


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "Budget: at most 600 executions, canaries and proofs included."),
        ("--within 90s", "Budget: no limit on executions. None starts after 90s."),
        (
            "--within 1.5h --budget 50",
            "Budget: at most 50 executions, canaries and proofs included. None starts after 90m.",
        ),
    ],
)
def test_a_dry_run_gives_the_budget(audit, tmp_path, words, said):
    (tmp_path / "audit.toml").write_text(passing(2))
    assert said in audit("order", "audit.toml", "--dry-run", *words.split()).stdout.splitlines()


@pytest.mark.parametrize("time", ["10", "0s", "-5m", "1d", "infh", ""])
def test_what_is_no_time_is_refused(audit, time):
    done = audit("order", "audit.toml", f"--within={time}")
    assert done.status == 2 and "as in 90s, 10m or 2h" in done.stderr


def test_the_most_that_machines_can_cost_is_the_whole_budget_on_the_dearest_task(tmp_path):
    suite = suite_of(tmp_path, PRICED)
    assert "at most $50.00" in describe_dry_run(suite, auditor.Options(cpu_price=1, budget=50))[-1]
    assert "give a --budget" in describe_dry_run(suite, auditor.Options(cpu_price=1, within=60))[-1]


def test_the_budget_is_told_before_the_first_attempt_and_holds_for_proofs_too(run_suite):
    done, report = run_suite(LEAKY_TASKS, "--budget", 12)
    assert done.stderr.index("Budget: at most 12 executions") < done.stderr.index("Observing")
    assert (done.status, report["reason_codes"][0]) == (3, "budget_ended")
    assert 8 <= report["executions"] <= 12


def test_nothing_starts_once_the_time_is_up(run_suite):
    done, report = run_suite(passing(2), "--within", "0.001s")
    assert (done.status, report["executions"], report["reason_codes"][0]) == (3, 0, "budget_ended")
    assert "The time was up (--within 0.001s)" in done.stdout


def test_an_order_of_the_whole_suite_is_cut_short_by_the_time(tmp_path, monkeypatch):
    def an_hour_for_each_attempt(record):
        return 3600.0 * sum(len(lane.attempts) for lane in record.history.lanes)

    monkeypatch.setattr(Record, "seconds_spent", property(an_hour_for_each_attempt))
    options = auditor.Options(within=2 * 3600, jobs=1)
    report = auditor.order(suite_of(tmp_path, passing(5)), options, out=tmp_path / "run")
    assert [attempt.arm for attempt in report.attempts] == ["reused-forward"] * 2
    assert (report.complete, report.verdict, report.reason_codes[0]) == (True, "inconclusive", "budget_ended")


def test_a_resumed_run_has_the_times_that_were_measured_before(tmp_path):
    run, options = tmp_path / "run", auditor.Options(within=3600, jobs=1)
    with pytest.raises(KeyboardInterrupt):
        auditor.order(suite_of(tmp_path, passing(2)), options, out=run, progress=StopsAfter(5))
    with closing(Record(run)) as record:
        seconds = [lane.seconds for lane in record.history.lanes if lane.has_ended]
        assert seconds and min(seconds) > 0
        assert record.facts.seconds_spent > sum(seconds)
    with closing(sqlite3.connect(run / RECORD_FILE)) as db, db:
        db.execute("update facts set value = '3600' where name = 'seconds_spent'")
    report = resume(run, Silent())
    assert (report.executions, report.verdict) == (5, "inconclusive")


def test_a_rerun_makes_every_attempt_whatever_the_budget(tmp_path):
    options = auditor.Options(budget=1, within=0.001, trials=1)
    report = auditor.rerun(suite_of(tmp_path, passing(2)), options, out=tmp_path / "run")
    assert [attempt.outcome for attempt in report.attempts] == ["pass", "pass"]
