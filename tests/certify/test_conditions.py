"""`conditions` on real machines. tests/cases/fitness has the suites with known answers."""

import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from reports.document import Report
from tests.cases import outside_store
from tests.certify.suites import SOUND, certify, check, require_limits, toml

FITNESS = Path(outside_store.__file__).with_name("fitness")
NEW_CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert "
    "-days 90 -subj /CN=task"
)


def task(name, solution, **more):
    return {"id": name, "solution": f"{solution} && touch solved", "test": "test -f solved", **more}


def proved(report):
    return {(row.task, row.condition): row.value for row in report.conditions}


def executions(report, name):
    return sum((attempt.task, attempt.arm) == (name, "conditions") for attempt in report.attempts)


def is_in_days(value, days):
    """A run may pass midnight."""
    return (datetime.now(UTC).date() + timedelta(days) - date.fromisoformat(value)).days in (0, 1)


def test_tasks_that_use_the_clock_and_the_cpus_soundly_pass_in_two_executions(tmp_path, image):
    waits = "import multiprocessing as m; lock = m.Lock(); lock.acquire(); lock.acquire(timeout=0.01)"
    tasks = [
        task("new-file", 'echo > new && test -n "$(find new -mmin -5)"'),
        task("waits", f"python3 -S -c '{waits}'"),
        task("workers", "test $(seq 20 | xargs -P $(nproc) -n 1 echo | wc -l) = 20"),
        task("own-data", "test $(cat made) = $(date +%Y)", setup="date +%Y > made"),
    ]
    report = certify(tmp_path, toml(*tasks, image=image), trials=1)
    require_limits(report)
    result = check(report, "conditions")
    assert (result.status, result.not_tried, result.warnings) == ("pass", "", [])
    assert ("time zones" in result.summary) == (image is None)
    assert [executions(report, own["id"]) for own in tasks] == [2] * len(tasks)


def test_what_the_suite_pins_is_left_alone(tmp_path):
    pinned = task("pinned", 'test "$PYTHONHASHSEED $(date +%z)" = "7 +0100"')
    report = certify(tmp_path, toml(pinned, env={"PYTHONHASHSEED": "7", "TZ": "CET-1"}), trials=1)
    assert (check(report, "conditions").status, executions(report, "pinned")) == ("pass", 2)


def test_the_clock_and_the_cpus_are_proved_on_docker(tmp_path, debian_image):
    text = (FITNESS / "suites/conditions.toml").read_text()
    report = certify(tmp_path, text.replace("[machine]", f'[machine]\nimage = "{debian_image}"'), trials=1)
    found = proved(report)
    assert is_in_days(found.pop(("last-30-days", "clock")), 21)
    assert found == {("spare-one-core", "cpu_count"): "1", ("a-port-for-each-core", "cpu_count"): "64"}


def test_a_broken_solution_gets_its_cause_and_two_causes_are_both_named(tmp_path, audit):
    age = "$(( ($(date +%s) - $(cat built)) / 86400 ))"
    tasks = [
        task("aged-out", f"test {age} -lt 20"),
        task("written-elsewhere", "test $(date -d @0 +%z) = -0800"),
        task("both", f"test {age} -lt 200 && test $(nproc) -lt 64"),
        task("wrong", "false"),
    ]
    report = certify(tmp_path, toml(*tasks, setup="date -d '-120 days' +%s > built"), trials=1)
    found = proved(report)
    assert is_in_days(found.pop(("aged-out", "clock")), -100)
    assert is_in_days(found.pop(("both", "clock")), 80)
    assert found == {("written-elsewhere", "time_zone"): "unchanged", ("both", "cpu_count"): "64"}
    assert "and passed 5 of 5 with TZ=PST8PDT" in " ".join(check(report, "conditions").evidence)

    explained = audit("explain", "run", "both").stdout
    assert "conditions, with 64 CPUs in sight: fail" in explained
    assert "both breaks on" in explained and "flaky" not in explained


def test_an_expired_certificate_accuses_no_task(tmp_path):
    tasks = [
        task("loud", "openssl verify -CAfile cert cert"),
        task("quiet", "openssl verify -CAfile cert cert >/dev/null 2>&1"),
    ]
    report = certify(tmp_path, toml(*tasks, setup=NEW_CERTIFICATE), trials=1)
    result = check(report, "conditions")
    assert (result.status, report.conditions) == ("pass", [])
    assert result.not_tried == "We could not vary the clock."
    assert all("a certificate or a package index expires" in warning for warning in result.warnings)
    assert len(result.warnings) == 2


def test_half_speed_leaves_half_of_the_cpu_time(tmp_path, image):
    """The kernel guarantees this bound, and a busy host only widens the margin."""
    busy = "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done"
    report = certify(tmp_path, toml(task("busy", busy), image=image), trials=1)
    require_limits(report)
    slowed = next(attempt for attempt in report.attempts if "half the CPU time" in attempt.circumstance)
    assert slowed.usage.wall_seconds >= 1.5 * slowed.usage.cpu_seconds > 0


def test_a_task_that_fetches_depends_on_the_network(tmp_path):
    fetches = task("fetches", f"curl -sf -m 20 http://{outside_store.ADDRESS}/")
    waives = fetches | {"id": "waives", "waive": {"network": "It is a task about fetching."}}
    (tmp_path / "audit.toml").write_text(toml(fetches, waives, SOUND, network="open"))
    command = [sys.executable, "-m", "auditor", "certify", "audit.toml", "--out=run", "--trials=1"]
    done = subprocess.run(
        [sys.executable, outside_store.__file__, "80", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    report = Report.model_validate_json((tmp_path / "run/report.json").read_text())
    assert proved(report) == {("fetches", "network"): "none"}


def test_a_harness_on_the_host_never_sees_another_day(tmp_path, audit):
    script = rf"date +%s >> {tmp_path}/seen; printf 'task,pass\na,1\n' > $AUDIT_RESULTS/results.csv"
    (tmp_path / "audit.toml").write_text(f'[harness]\non = "host"\ntasks = ["a"]\nrun = {json.dumps(script)}')
    done = audit("certify", "audit.toml", "--out=run", "--trials=1")
    assert "We could not vary the clock, the number of CPUs" in done.stdout.splitlines()[-1]
    assert max(map(int, (tmp_path / "seen").read_text().split())) <= datetime.now(UTC).timestamp()


@pytest.fixture
def crowded_cpu():
    """A prefix that puts a command on one CPU, beside loops that keep it busy."""
    pinned = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    loops = [subprocess.Popen([*pinned, "sh", "-c", "while :; do :; done"]) for _ in range(3)]
    yield pinned
    for loop in loops:
        loop.kill()
        loop.wait()


def test_a_busy_host_is_not_called_a_broken_solution(tmp_path, crowded_cpu):
    works = "import time\nwhile time.process_time() < 1.5: pass"
    solution = f"{' '.join(crowded_cpu)} timeout 2 python3 -S -c '{works}'"
    (tmp_path / "audit.toml").write_text(toml(task("hurried", solution)))
    command = [sys.executable, "-m", "auditor", "certify", "audit.toml", "--out=run", "--trials=1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    report = Report.model_validate_json((tmp_path / "run/report.json").read_text())
    assert (report.verdict, check(report, "reference").status) == ("inconclusive", "unknown"), done.stdout
    assert "hurried failed only while the host was busy: it waited" in done.stdout
