"""SWE-bench instances get the grades that SWE-bench's own harness gives."""

import io
import json
import sys
from contextlib import closing

import docker
import pyarrow.parquet
import pytest

import auditor
from reports.document import Report
from tests.engine import DEBIAN_IMAGE, engine, load_images, why_unavailable
from tests.needs import require

COMMIT = "git add . && git -c user.name=t -c user.email=t@example.org commit -qm change"
BUGGY, FIXED = "def add(a, b): return a - b", "def add(a, b): return a + b"
TESTS = "from sums import add\ndef test_adds(): assert add(1, 2) == 3\ndef test_zero(): assert add(1, 0) == 1"
EVAL_SCRIPT = f"""\
#!/bin/bash
set -uxo pipefail
cd /testbed
cat > test_sums.py <<'EOF'
{TESTS}
EOF
: '>>>>> Start Test Output'
pytest-3 -rA test_sums.py
: '>>>>> End Test Output'
"""


def patch(new, old=BUGGY):
    return f"diff --git a/sums.py b/sums.py\n--- a/sums.py\n+++ b/sums.py\n@@ -1 +1 @@\n-{old}\n+{new}\n"


def instance(name, image):
    return {
        "instance_id": name,
        "repo": "example/sums",
        "version": "1",
        "image": image,
        "patch": patch(FIXED),
        "problem_statement": "add subtracts",
        "eval_script": EVAL_SCRIPT,
        "log_parser": "parse_log_pytest",
        "eval_type": "pass_and_fail",
        "FAIL_TO_PASS": json.dumps(["test_sums.py::test_adds"]),
        "PASS_TO_PASS": ["test_sums.py::test_zero"],
    }


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def own_engine():
    """SWE-bench's harness ends by inspecting every container, and crashes if another test removes one."""
    require(not why_unavailable(), why_unavailable())
    with engine() as address, pytest.MonkeyPatch.context() as environment:
        load_images(address, (DEBIAN_IMAGE,))
        environment.setenv("DOCKER_HOST", address)
        yield


@pytest.fixture(scope="module")
def images(own_engine):
    """One with only the past, and one that still holds the commit with the fix."""
    past = f"git init -q . && echo '{BUGGY}' > sums.py && {COMMIT}"
    future = f"{past} && echo '{FIXED}' > sums.py && {COMMIT} && git reset -q --hard HEAD~"
    with closing(docker.from_env()) as client:
        for name, script in (("audit-test-past", past), ("audit-test-future", future)):
            recipe = f"FROM {DEBIAN_IMAGE}\nWORKDIR /testbed\nRUN {script}\n"
            client.images.build(fileobj=io.BytesIO(recipe.encode()), tag=name, network_mode="none", rm=True)
    return "audit-test-past", "audit-test-future"


def test_each_patch_gets_the_grade_of_the_real_harness(audit, tmp_path, images):
    patches = {
        "gold": patch(FIXED),
        "empty": "",
        "wrong": patch("def add(a, b): return a * b"),
        "breaks-another": patch("def add(a, b): return 3"),
        "does-not-apply": patch(FIXED, old="something else"),
    }
    write_lines(
        tmp_path / "instances.jsonl", [instance(name, images[0]) for name in [*patches, "unpredicted"]]
    )
    rows = [
        {"instance_id": name, "model_patch": text, "model_name_or_path": "m"}
        for name, text in patches.items()
    ]
    write_lines(tmp_path / "predictions.jsonl", rows)
    command = [sys.executable, "-m", "swebench.harness.run_evaluation", "--dataset_name=instances.jsonl"]
    command += ["--predictions_path=predictions.jsonl", "--run_id=audit-test", "--max_workers=2"]
    real = audit("watch", "--out=watched", "--", *command)
    assert real.status == 0, real.stdout + real.stderr
    watched = Report.model_validate_json((tmp_path / "watched/report.json").read_text())
    assert {attempt.task: attempt.machine for attempt in watched.attempts} == {
        **{name: f"sweb.eval.{name}.audit-test" for name in patches},
        "empty": "",
        "unpredicted": "",
    }
    theirs = json.loads(next(tmp_path.glob("**/m.audit-test.json")).read_text())
    assert (theirs["resolved_ids"], theirs["unresolved_ids"]) == (["gold"], ["breaks-another", "wrong"])

    done = audit("rerun", "instances.jsonl", "--agent=predictions.jsonl", "--trials=1", "--out=run")
    assert done.status == 0, done.stderr
    attempts = json.loads((tmp_path / "run/report.json").read_text())["attempts"]
    assert {attempt["task"]: attempt["cause"] or attempt["outcome"] for attempt in attempts} == {
        **{name: "pass" if name in theirs["resolved_ids"] else "fail" for name in patches},
        "unpredicted": "missing",
    }


def test_a_future_commit_is_an_exposure_and_a_sound_instance_costs_twelve_executions(audit, tmp_path, images):
    table = pyarrow.Table.from_pylist([instance("sound", images[0]), instance("leaky", images[1])])
    pyarrow.parquet.write_table(table, tmp_path / "swe.parquet")
    settings = 'dataset = "swe.parquet"\n[machine]\ncpus = 1\nmemory = "1G"\nnetwork = "none"\n'
    (tmp_path / "swe.audit.toml").write_text(settings)
    done = audit("certify", "swe.parquet", "--out=run")
    report = Report.model_validate_json((tmp_path / "run/report.json").read_text())
    assert [
        (verdict.task, [problem.check for problem in verdict.problems]) for verdict in report.task_verdicts
    ] == [
        ("sound", []),
        ("leaky", ["exposure"]),
    ], done.stdout
    assert (
        sorted(attempt.outcome for attempt in report.attempts if attempt.task == "sound")
        == ["fail"] * 5 + ["pass"] * 7
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": None, "eval_script": None}, "line 1: this SWE-bench instance lacks image and eval_script"),
        ({"log_parser": "parse_it"}, "SWE-bench has no log_parser 'parse_it'"),
        ({"FAIL_TO_PASS": "[oops"}, "line 1: `FAIL_TO_PASS`"),
    ],
)
def test_mistakes(tmp_path, change, message):
    with pytest.raises(auditor.AuditError, match=message.replace("[", r"\[")):
        auditor.load_suite(write_lines(tmp_path / "swe.jsonl", [instance("a", "image") | change]))
