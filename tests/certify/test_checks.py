"""Order, reference, empty, infra and pinning: each fails for its own reason, and passes."""

import json

import pytest

from tests.certify.suites import (
    HARBOR_SETTINGS,
    SOUND,
    assert_certified,
    certify,
    certify_path,
    check,
    failures,
    harbor_task,
    require_limits,
    toml,
    waive_tampering,
)

NO_CANARIES = {"waive": {"isolation": "This test is about another check."}}


def _leak(folder):
    source = SOUND | {"id": "source", "solution": f"touch {folder}/lock; echo 42 > answer.txt"}
    target = {"id": "target", "solution": "touch done", "test": f"test -e done && test ! -e {folder}/lock"}
    return source | NO_CANARIES, target | NO_CANARIES


def test_order_fails_on_any_finding_where_machines_are_reused(tmp_path):
    report = certify(tmp_path, toml(*_leak("/tmp"), reset="rm -f done answer.txt"))
    assert failures(report) == {"order": ["target"]}
    assert report.certificate.points_at_risk == 50


def test_order_only_warns_of_a_leak_that_a_fresh_machine_stops(tmp_path):
    report = certify(tmp_path, toml(*_leak("/tmp")))
    assert_certified(report)
    assert check(report, "order").warnings[0].startswith("Never reuse machines for this suite. F1:")


def test_order_fails_on_a_leak_that_survives_a_fresh_machine(tmp_path):
    report = certify(tmp_path, toml(*_leak("/cache"), mounts=[{"target": "/cache"}]))
    assert failures(report) == {"order": ["target"]}


def test_a_broken_reference_can_be_waived_or_excluded_and_both_show(tmp_path):
    broken = SOUND | {"id": "broken", "solution": "exit 3", "test": "test -e never"}
    report = certify(tmp_path / "plain", toml(SOUND, broken))
    assert failures(report) == {"reference": ["broken"]}
    assert (
        check(report, "reference").evidence[0]
        == "broken is broken: it passed 0 of 4. The agent exited with 3."
    )
    assert (check(report, "order").status, check(report, "order").tasks) == ("unknown", ["broken"])

    waivers = {"reference": "It needs a GPU.", "order": "It never passes here."}
    tasks = SOUND, broken | {"waive": waivers}, broken | {"id": "gone", "exclude": "Retired."}
    report = certify(tmp_path / "excused", toml(*tasks))
    assert_certified(report)
    assert check(report, "reference").waived == {"broken": "It needs a GPU."}
    manifest = json.loads((tmp_path / "excused/run/manifest.json").read_text())
    assert (manifest["waivers"], manifest["excluded"]) == ({"broken": waivers}, {"gone": "Retired."})
    card = (tmp_path / "excused/run/card.md").read_text()
    assert "| broken | reference waived | It needs a GPU. |" in card
    assert "| gone | excluded | Retired. |" in card


def test_a_waived_coin_toss_leaves_no_suspect_against_the_other_tasks(tmp_path):
    coin = SOUND | {
        "id": "coin",
        "solution": "test $(od -An -N1 -tu1 /dev/urandom) -lt 128 && echo 42 > answer.txt",
        "waive": {"reference": "Known.", "order": "Known."},
    }
    steady = {"id": "steady", "solution": "touch done", "test": "test -e done"}
    report = certify(tmp_path, toml(steady, coin), budget=44)
    assert {finding.target for finding in report.findings} <= {"coin"}
    # About one time in ten, following up a chance flip spends the budget, and that rightly certifies nothing.
    if "budget_ended" in report.reason_codes:
        assert report.verdict == "inconclusive"
    else:
        assert_certified(report)


def test_a_task_with_no_solution_is_unknown_and_its_idle_attempts_are_shared(tmp_path):
    report = certify(tmp_path, toml(SOUND, {"id": "unsolved", "test": "test -e proof"}))
    assert (report.verdict, check(report, "reference").tasks) == ("inconclusive", ["unsolved"])
    for name in ("order", "reference", "conditions"):
        assert [remedy.split(",")[0] for remedy in check(report, name).remedies] == ["Add a solution"]
    assert check(report, "empty").status == "pass"
    assert {attempt.arm for attempt in report.attempts if attempt.task == "unsolved"}.isdisjoint(
        {"empty", "reference"}
    )
    report = certify(tmp_path / "idle", toml(SOUND, {"id": "unsolved", "test": "true"}))
    assert failures(report) == {"empty": ["unsolved"]}


def test_empty_fails_where_the_solutions_work_outlives_the_reset(tmp_path):
    task = {"id": "stale", "solution": "touch ~/done", "test": "test -e ~/done"} | NO_CANARIES
    report = certify(tmp_path, toml(task, SOUND | NO_CANARIES, reset="rm -f answer.txt"))
    assert failures(report) == {"empty": ["stale"]}
    assert "what that left outlives the reset" in check(report, "empty").evidence[0]


def test_empty_is_unknown_where_the_task_never_gets_to_its_test(tmp_path):
    report = certify(tmp_path, toml(SOUND | {"setup": "false"}))
    assert check(report, "empty").status == "unknown"
    assert failures(report) == {"reference": ["sound"], "infra": ["sound"]}


@pytest.mark.parametrize(("max_infra", "failed"), [(0.01, {"infra": ["lost"]}), (0.6, {})])
def test_infra_holds_the_failure_rate_against_the_threshold(tmp_path, max_infra, failed):
    lost = SOUND | {"id": "lost", "prompt": "fail", "waive": {"order": "The agent's API is down for it."}}
    agent = (
        """echo 42 > answer.txt; ! grep -q fail $AUDIT_PROMPT || echo '{"error": 1}' > $AUDIT_AGENT_RESULT"""
    )
    report = certify(tmp_path, toml(SOUND, lost), agent=agent, max_infra=max_infra)
    assert failures(report) == failed
    assert check(report, "infra").evidence[-1].startswith("3 of 10 attempts ended in an infra failure (30%)")


def test_infra_ignores_what_only_a_reused_machine_suffers_if_machines_are_fresh(tmp_path):
    task = SOUND | {"setup": "mkdir once"}
    report = certify(tmp_path, toml(task))
    assert any(attempt.cause == "setup_failed" for attempt in report.attempts)
    assert_certified(report)


def test_infra_fails_for_a_solution_that_needs_all_its_time(tmp_path):
    report = certify(
        tmp_path, toml(SOUND | {"solution": "echo 42 > answer.txt; sleep 60", "timeout": 1}), hunt=False
    )
    assert failures(report) == {"infra": ["sound"]}
    assert check(report, "infra").summary == "A task is close to its time limit (1 task)."


def test_infra_tells_memory_that_a_task_needs_from_its_page_cache(tmp_path, image):
    def task(name, work):
        return SOUND | {"id": name, "solution": f"{work} && echo 42 > answer.txt"}

    hungry = task("hungry", "dd if=/dev/zero of=/dev/null bs=110M count=1")
    writer = task("writer", "dd if=/dev/zero of=big bs=1M count=130 && rm big")
    report = certify(tmp_path, toml(hungry, writer, image=image, memory="128M"), hunt=False, trials=1)
    require_limits(report)
    assert failures(report) == {"infra": ["hungry"]}
    assert {attempt.task for attempt in report.attempts if attempt.arm == "headroom"} == {"hungry", "writer"}


def test_pinning_fails_without_a_size_and_a_host_passes_with_a_caveat(tmp_path):
    report = certify(tmp_path, toml(memory=None))
    assert failures(report) == {"pinning": []}
    assert check(report, "pinning").evidence[0].startswith("No limit is set for memory")
    pinning = check(certify(tmp_path / "sized", toml()), "pinning")
    assert pinning.status == "pass"
    assert pinning.warnings[0].startswith("The machine is a view of this host")


def test_pinning_fails_for_a_harbor_task_with_no_time_limit(tmp_path, debian_image):
    harbor_task(
        tmp_path / "task", debian_image, {"task.toml": HARBOR_SETTINGS.replace("timeout_sec = 600", "")}
    )
    waive_tampering(tmp_path / "task")
    assert failures(certify_path(tmp_path / "task", tmp_path / "run")) == {"pinning": ["task"]}


def test_a_task_that_cannot_be_run_bars_a_certificate_unless_others_are_chosen(audit, tmp_path):
    harbor_task(tmp_path / "tasks/runs", "unused")
    harbor_task(tmp_path / "tasks/lacks-tests", "unused", {"tests/test.sh": None})
    waive_tampering(tmp_path / "tasks")
    report = certify_path(tmp_path / "tasks", tmp_path / "run", machine="local")
    require_limits(report)
    assert (report.verdict, report.certificate.tasks_at_risk) == ("inconclusive", ["lacks-tests"])
    assert audit("certify", "tasks", "--machine", "local", "--task", "runs", "--out", "chosen").status == 0
    assert "only the tasks chosen with --task: runs" in (tmp_path / "chosen/card.md").read_text()


def test_doing_nothing_is_tried_as_often_as_the_solution(tmp_path):
    report = certify(tmp_path, toml(SOUND, {"id": "unsolved", "test": "false"}), trials=4)
    idle = [attempt.task for attempt in report.attempts if attempt.arm == "empty"]
    # The two fresh arms have already done nothing for a task that has no solution.
    assert (idle.count("sound"), idle.count("unsolved")) == (4, 2)
