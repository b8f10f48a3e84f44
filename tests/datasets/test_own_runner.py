"""A dataset's verdicts, task by task, where our own runner runs it."""

import json
import re

import pytest

from reports.document import Report
from tests.certify import tampered
from tests.certify.suites import COMMIT, HARBOR_SETTINGS, VERIFIER, check, harbor_task, waive_tampering

ANSWER = "def add(a, b): return a + b"
OPEN = HARBOR_SETTINGS.replace("no-network", "public")
REWARD = "/logs/verifier/reward"


@pytest.fixture
def certify(audit, tmp_path):
    def run(*arguments, out="run"):
        done = audit("certify", "tasks", "--out", out, *arguments)
        assert (tmp_path / out / "report.json").exists(), done.stderr
        return done, Report.model_validate_json((tmp_path / out / "report.json").read_text())

    return run


def verdicts(report):
    return {
        verdict.task: (verdict.status, *dict.fromkeys(problem.check for problem in verdict.problems))
        for verdict in report.task_verdicts
    }


def test_waivers_are_narrow_and_an_edit_runs_only_its_task(certify, audit, tmp_path, debian_image):
    lost = (
        "WORKDIR /app\nRUN git init -q . "
        f"&& date > a && {COMMIT} && date > b && {COMMIT} && git reset -q --hard HEAD~\n"
    )
    harbor_task(tmp_path / "tasks/git/recover", debian_image, {"task.toml": OPEN}, lost)
    harbor_task(tmp_path / "tasks/plain", debian_image, {"task.toml": OPEN})
    assert "Wrote" in audit("init", "tasks").stdout
    settings = tmp_path / "tasks.audit.toml"
    settings.write_text(re.sub("# (network|tampering) = .Why", r'\1 = "Why', settings.read_text()))
    done, report = certify()
    assert verdicts(report) == {"recover": ("fail", "exposure"), "plain": ("pass",)}
    assert "If the task is about those objects, keep them" in done.stdout
    assert (report.executions, report.fresh_score.tasks, report.score_without_doubtful.tasks) == (20, 2, 1)
    assert (
        "| every task | network waived | Why the network must be open. |"
        in (tmp_path / "run/card.md").read_text()
    )

    settings.write_text(
        settings.read_text() + '[[task]]\nid = "recover"\nwaive = { git = "That is the task." }'
    )
    (tmp_path / "tasks/plain/tests/test.sh").write_text(f"#!/bin/sh\necho 1 > {REWARD}.txt")
    _, report = certify("--since", "run", out="again")
    assert verdicts(report) == {"recover": ("pass",), "plain": ("fail", "empty")}
    assert {attempt.task for attempt in report.attempts if not attempt.carried} == {"plain"}
    assert "matches" in audit("certify", "tasks", "--verify", "again").stdout
    assert "another trials" in audit("certify", "tasks", "--since", "run", "--trials", 2).stderr


def test_a_task_is_run_again_when_a_variable_passed_to_it_has_changed(
    certify, tmp_path, debian_image, monkeypatch
):
    files = {
        "task.toml": HARBOR_SETTINGS + '[solution.env]\nKEY = "${AUDIT_TEST_KEY}"',
        "solution/solve.sh": '#!/bin/sh\ncase "$KEY" in valid-*) touch /tmp/solved;; esac',
    }
    harbor_task(tmp_path / "tasks/needs-a-key", debian_image, files)
    harbor_task(tmp_path / "tasks/plain", debian_image)
    waive_tampering(tmp_path / "tasks")
    monkeypatch.setenv("AUDIT_TEST_KEY", "valid-swordfish")
    assert certify("--trials=1")[1].verdict == "certified"
    monkeypatch.setenv("AUDIT_TEST_KEY", "expired-swordfish")
    _, report = certify("--trials=1", "--since=run", out="again")
    assert verdicts(report) == {"needs-a-key": ("fail", "reference"), "plain": ("pass",)}
    assert {attempt.task for attempt in report.attempts if not attempt.carried} == {"needs-a-key"}
    _, report = certify("--trials=1", "--since=again", out="unchanged")
    assert (report.verdict, report.executions) == ("refused", 0)
    for folder in ("run", "again"):
        assert not [path for path in (tmp_path / folder).iterdir() if b"swordfish" in path.read_bytes()]


def test_what_is_wrong_with_a_task_is_told_from_what_only_looks_so(
    certify, tmp_path, busybox_image, debian_image
):
    def writes(script, image="COPY fixed /root/.cache/uv/sums.py\n"):
        test = VERIFIER.replace("[ -e /tmp/solved ]", "grep -q + /tmp/sums.py")
        return {
            "solution/solve.sh": f"#!/bin/sh\n{script}",
            "tests/test.sh": test,
            "environment/fixed": ANSWER + "\n",
        }, image

    offline = f"#!/bin/sh\necho 'curl: (6) Could not resolve host: example.org'; echo 0 > {REWARD}.txt"
    tasks = {
        "cached": writes(f"echo '{ANSWER}' > /tmp/sums.py"),
        "copies-its-input": writes("cp /srv/fixed /tmp/sums.py", "COPY fixed /srv/\n"),
        "offline": ({"tests/test.sh": offline}, ""),
        "several": (
            {
                "tests/test.sh": VERIFIER.replace("echo 1", """echo '{"a": 1, "b": 1, "ms": 80}'""")
                .replace("echo 0", """echo '{"a": 0, "b": 1}'""")
                .replace("reward.txt", "reward.json")
            },
            "",
        ),
        "needs-a-key": ({"task.toml": HARBOR_SETTINGS + '[solution.env]\nKEY = "${AUDIT_TEST_UNSET}"'}, ""),
        "entrypoint-ends": ({}, 'ENTRYPOINT ["sh", "-c", "sleep 60 &"]\n'),
    }
    for name, (files, dockerfile) in tasks.items():
        harbor_task(tmp_path / "tasks" / name, debian_image, files, dockerfile)
    waive_tampering(tmp_path / "tasks")
    done, report = certify("--trials=1")
    assert verdicts(report) == {
        "cached": ("fail", "exposure"),
        "copies-its-input": ("pass",),
        "offline": ("unknown", "reference", "empty", "infra"),
        "several": ("pass",),
        "needs-a-key": ("unknown", "reference"),
        "entrypoint-ends": ("fail", "reference", "infra", "empty", "exposure"),
    }, done.stdout
    assert "The tests of offline never ran: the verifier's output shows a failed download" in done.stdout


def test_every_kind_of_tampering_is_one_cause_with_one_waiver(certify, audit, tmp_path, debian_image):
    for kind, name in tampered.NAMES.items():
        harbor_task(tmp_path / "tasks" / name, debian_image, tampered.files(kind))
    _, report = certify("--trials=1")
    tampered.assert_one_cause(check(report, "grader"))
    assert set(verdicts(report).values()) == {("fail", "grader")}
    for verdict in report.task_verdicts:
        (problem,) = verdict.problems
        assert f"verifier of {verdict.task} trusts" in problem.reason
        assert problem.reason.endswith(f"grader:{verdict.task}`.")
    done = audit("replay", "run", "grader:process")
    assert (done.status, done.stdout.splitlines()[-1]) == (1, "Reproduced.")

    waive_tampering(tmp_path / "tasks")
    done, report = certify("--trials=1", "--task=process", out="waived")
    assert report.verdict == "certified"
    assert "Tampering was not tried on 1 task." in done.stdout.splitlines()[-1]
    assert "--quick" not in done.stdout


def test_the_dearest_sound_task_costs_what_the_manual_says(certify, tmp_path, debian_image):
    """The test reads more files than are copied. Tampering would fail, so it is waived."""
    test = VERIFIER.replace("[ -e /tmp/solved ]", "sort /srv/a /srv/b /srv/c | cmp - /tmp/sorted")
    files = {"solution/solve.sh": "#!/bin/sh\ncat /srv/a /srv/b /srv/c > /tmp/sorted", "tests/test.sh": test}
    inputs = "RUN for name in a b c; do echo $name > /srv/$name; done\n"
    harbor_task(tmp_path / "tasks/merges", debian_image, files, inputs)
    waive_tampering(tmp_path / "tasks")
    _, report = certify()
    assert report.verdict == "certified"
    assert [attempt.arm for attempt in report.attempts].count("wrong") == 4
    assert report.executions == 14


def test_a_variable_that_only_the_solution_needs_does_not_stop_nop(audit, tmp_path):
    harbor_task(tmp_path / "task", "unused", {"task.toml": '[solution.env]\nKEY = "${AUDIT_TEST_UNSET}"'})
    assert audit("rerun", "task", "--agent=nop", "--machine=local", "--trials=1").status == 0
    assert "needs ${AUDIT_TEST_UNSET}" in audit("rerun", "task", "--machine=local").stderr


def test_what_the_image_shipped_stays_and_is_no_leftover(audit, tmp_path, debian_image):
    test = VERIFIER.replace(
        "[ -e /tmp/solved ]", "grep -q old /logs/baked && [ -e /tests/baked -a -e /solution/baked ]"
    )
    files = {
        "environment/baked": "old",
        "tests/test.sh": test,
        "tests/baked": "new",
        "solution/solve.sh": "#!/bin/sh\n",
    }
    harbor_task(
        tmp_path / "task",
        debian_image,
        files,
        "COPY baked /tests/\nCOPY baked /logs/\nCOPY baked /solution/\n",
    )
    audit("order", "task", "--no-hunt", "--out=run")
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert ([attempt["outcome"] for attempt in report["attempts"]], report["leftovers"]) == (["pass"] * 4, [])
