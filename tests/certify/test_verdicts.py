"""The whole command: verdicts, exit statuses, cost, budget and resuming."""

import json
import math
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import auditor
from auditor.commands.stored import open_record
from auditor.execution.executor import Silent
from reports.document import Report
from tests import ordinary_user
from tests.certify.suites import (
    REPOSITORY,
    SOUND,
    assert_certified,
    certify,
    check,
    failures,
    toml,
    write,
)

HEALTH = Path(__file__).with_name("health.toml")
SECOND = {"id": "second", "setup": "echo 1 > n", "solution": "echo 2 > n", "test": "grep -q 2 n"}


def test_the_unhealthy_suite_is_refused_for_exactly_its_faults(audit, tmp_path, image):
    # 20 tosses of the coin all agree once in 500,000 runs.
    trials, where = (12, ["--image", image]) if image else (20, [])
    done = audit("certify", HEALTH, "--trials", trials, "--out", "run", *where)
    report = Report.model_validate_json((tmp_path / "run/report.json").read_text())
    assert (done.status, report.verdict) == (1, "refused")
    assert failures(report) == {
        "reference": ["broken-reference", "flaky-reference"],
        "empty": ["passes-untouched"],
    }
    broken, flaky, limit = check(report, "reference").evidence
    assert broken == f"broken-reference is broken: it passed 0 of {trials}."
    assert flaky.startswith("flaky-reference is flaky: it passed")
    assert f"{trials} of {trials} could still fail up to" in limit
    assert report.certificate.points_at_risk == 75


def test_the_unhealthy_suite_is_refused_within_100_executions_and_its_budget_is_told_first(audit, tmp_path):
    budget = re.search(r"Budget: at most \d+ executions.*", audit("certify", HEALTH, "--dry-run").stdout)[0]
    done = audit("certify", HEALTH, "--out", "run")
    assert done.stderr.index(budget) < done.stderr.index("Checking isolation")
    report = auditor.load_run(tmp_path / "run")
    assert report.verdict == "refused"
    assert report.executions <= 100
    assert "broken-reference" in {unjudged.task for unjudged in report.unjudged}


def test_no_leak_is_proved_into_a_task_whose_solution_fails(tmp_path):
    """Without a failure alone, the pass of `needs` after `sound` would be a finding."""
    needs = {"id": "needs", "solution": "true", "test": "test -e answer.txt"}
    report = certify(tmp_path, toml(SOUND, needs), trials=1)
    assert (failures(report), report.findings) == ({"reference": ["needs"]}, [])
    assert {attempt.arm for attempt in report.attempts}.isdisjoint({"reduce", "confirm"})
    assert (check(report, "order").status, check(report, "order").tasks) == ("unknown", ["needs"])


def test_a_sound_suite_is_certified_at_the_cost_that_a_dry_run_gives(audit, run_suite, image):
    done, document = run_suite(toml(SOUND, SECOND, image=image, setup=REPOSITORY), command="certify")
    report = Report.model_validate(document)
    assert_certified(report)
    assert done.status == 0
    assert (report.certificate.reference_trials, report.certificate.points_at_risk) == (5, 0)
    assert "5 of 5 could still fail up to 45.1%" in check(report, "reference").evidence[0]
    assert "passes 5 of 5 in 59% of audits" in check(report, "reference").evidence[0]
    # Three of each task's five trials are the order audit's, and one precedes its idle attempt.
    arms = Counter(attempt.arm for attempt in report.attempts)
    assert (arms["reference"], arms["empty"]) == (4, 10)
    dry_run = audit("certify", "audit.toml", "--dry-run").stdout
    assert "28 executions in all" in dry_run and "Up to 8 more try wrong answers" in dry_run
    assert (report.executions, arms["wrong"]) == (28 + 4, 4)
    assert "results vary" not in audit("explain", "run", "sound").stdout


def test_a_sound_suite_is_certified_on_busybox(tmp_path, busybox_image):
    assert_certified(certify(tmp_path, toml(image=busybox_image)))


def test_an_ordinary_user_gets_no_false_refusal(tmp_path):
    write(tmp_path, {"audit.toml": toml(setup=REPOSITORY)})
    command = [*ordinary_user.prefix(tmp_path), sys.executable, "-m", "auditor", "certify", "audit.toml"]
    done = subprocess.run([*command, "--out", "run"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    report = Report.model_validate_json((tmp_path / "run/report.json").read_text())
    is_enforced = all(limit.enforced for limit in report.manifest.machines[0].limits.values())
    open_checks = {result.name: result.status for result in report.checks if result.status != "pass"}
    assert open_checks == ({} if is_enforced else {"infra": "unknown"})
    assert done.returncode == (0 if is_enforced else 3)


@pytest.mark.parametrize(
    "limit", [{"budget": 1}, {"budget": 6}, {"budget": 10}, {"within": 0.001}, {"hunt": False}]
)
def test_what_was_not_measured_never_certifies(tmp_path, limit):
    report = certify(tmp_path, toml(SOUND, SECOND), **limit)
    assert (report.verdict, failures(report)) == ("inconclusive", {})
    assert report.reasons
    with open_record(tmp_path / "run") as record:
        spent = sum(len(lane.attempts) for lane in record.history.lanes)
    assert spent <= limit.get("budget", math.inf)
    assert report.certificate.points_at_risk == 100


def test_an_agent_is_audited_for_order_while_the_solution_stays_the_reference(tmp_path):
    task = SOUND | {"solution": "echo 41 > answer.txt"}
    report = certify(tmp_path, toml(task), agent="echo 42 > answer.txt")
    assert failures(report) == {"reference": ["sound"]}
    assert check(report, "reference").evidence[0] == "sound is broken: it passed 0 of 2."
    assert "echo 42" not in (tmp_path / "run/card.json").read_text()


class _Interrupting(Silent):
    def __init__(self, phase):
        self._phase = phase

    def phase(self, name, executions):
        if name == self._phase:
            raise KeyboardInterrupt


def test_a_run_stopped_after_its_order_audit_is_not_clean_and_resumes(audit, tmp_path):
    # Its page cache fills the limit, so one more phase follows the order audit.
    task = SOUND | {"solution": "head -c 80000000 /dev/zero > /workspace/big; rm big; echo 42 > answer.txt"}
    suite = auditor.load_suite(write(tmp_path, {"audit.toml": toml(task, memory="64M")}))
    try:
        report = auditor.certify_suite(
            suite, out=tmp_path / "run", progress=_Interrupting("Trying with less memory")
        )
    except KeyboardInterrupt:
        report = auditor.load_run(tmp_path / "run")
    else:
        assert_certified(report)
    assert (report.complete, report.verdict, report.checks) == (False, "inconclusive", [])
    assert "The run did not finish." in (tmp_path / "run/junit.xml").read_text()
    assert not (tmp_path / "run/card.json").exists()
    assert audit("resume", "run").status == 0
    resumed = json.loads((tmp_path / "run/report.json").read_text())
    assert (resumed["verdict"], resumed["executions"]) == ("certified", report.executions + 1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--agent", "nop"], "would pass any order audit"),
        (["--max-infra", "0.05"], "Write it like 2.5%"),
        (["--max-infra", "nan%"], "Write it like 2.5%"),
        (["--verify", "card.json", "--dry-run"], "runs and writes nothing"),
    ],
)
def test_bad_usage_gets_one_message(audit, tmp_path, arguments, words):
    done = audit("certify", HEALTH, *arguments)
    assert done.status == 2
    assert words in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_public_function_is_not_shadowed_by_the_package():
    import auditor.certify.verdict

    assert "certify_suite" in auditor.__all__
    assert callable(auditor.certify_suite)
