"""`order --known`, the files for CI, and `compare` of two audits, on real runs."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import auditor
from tests.mending.suites import READS, RESET, WRITES, flag_suite, suite

STORED = Path(__file__).parents[1] / "stored"
SECOND_LEAK = {"litters": "touch /tmp/other", "trips": "test ! -e /tmp/other"}


def junit_counts(run):
    root = ElementTree.parse(run / "junit.xml").getroot()
    return [int(root.get(name)) for name in ("tests", "failures", "errors")]


def test_an_audit_writes_files_for_ci(flag_run):
    assert junit_counts(flag_run) == [2, 1, 0]
    failure = ElementTree.parse(flag_run / "junit.xml").find("*/testcase[failure]")
    assert failure.get("name") == "writes -> file:/tmp/flag -> reads"
    assert "Remedy: Use a new machine for every attempt" in (flag_run / "summary.md").read_text()


def test_a_known_carrier_is_known_with_other_tasks(flag_run, run_suite, audit, tmp_path):
    done, report = run_suite(suite(RESET, other=WRITES, reads=READS), "--known", flag_run)
    assert (done.status, report["verdict"], report["causes"][0]["known"]) == (0, "contaminated", True)
    assert "No new cause, and 1 known" in done.stdout
    assert junit_counts(tmp_path / "run") == [2, 0, 0]
    assert audit("resume", "run").status == 0
    assert "Known cause of F1" in audit("report", "run").stdout


def test_a_new_cause_fails_and_comes_first(flag_run, run_suite, audit, tmp_path):
    done, report = run_suite(flag_suite(**SECOND_LEAK), "--known", flag_run / "report.json")
    assert done.status == 1
    assert [(cause["known"], "trips" in cause["summary"]) for cause in report["causes"]] == [
        (False, True),
        (True, False),
    ]
    assert junit_counts(tmp_path / "run") == [3, 1, 0]
    compared = audit("compare", flag_run, "run", "--html", "page.html")
    assert "Causes: 1 new, 0 mended, 1 unchanged." in compared.stdout
    assert "trips fails only after litters" in (tmp_path / "page.html").read_text()
    backwards = json.loads(audit("compare", "run", flag_run, "--json").stdout)["causes"]
    assert [cause["note"] for cause in backwards["unknown"]] == [
        "It may still be there: B did not run trips."
    ]


def test_known_causes_do_not_make_an_open_audit_pass(flag_run, run_suite, tmp_path):
    done, report = run_suite(flag_suite(), "--known", flag_run, "--no-hunt")
    assert (done.status, report["causes"][0]["known"]) == (3, True)
    assert junit_counts(tmp_path / "run") == [2, 0, 1]


@pytest.mark.parametrize(
    ("later", "change"), [(flag_suite(writes="true"), "mended"), (flag_suite(reads="false"), "unknown")]
)
def test_a_cause_is_mended_only_if_it_could_have_shown(flag_run, run_suite, audit, later, change):
    run_suite(later)
    causes = json.loads(audit("compare", flag_run, "run", "--json").stdout)["causes"]
    assert {kind: len(found) for kind, found in causes.items() if found} == {change: 1}


def test_a_program_can_name_a_report_of_the_first_format(tmp_path):
    (tmp_path / "audit.toml").write_text(flag_suite())
    options = auditor.Options(known=STORED / "format-1/report.json")
    report = auditor.order(auditor.load_suite(tmp_path), options, out=tmp_path / "run")
    assert [cause.known for cause in report.causes] == [True]


@pytest.mark.parametrize(
    ("known", "words"),
    [
        ("absent", "does not exist"),
        ("audit.toml", "is not a report of ours"),
        (STORED / "format-2", "no task"),
    ],
)
def test_a_wrong_run_is_refused_before_anything_runs(audit, tmp_path, known, words):
    (tmp_path / "audit.toml").write_text(suite("", a="true"))
    done = audit("order", "audit.toml", "--known", known, "--out", "run")
    assert (done.status, words in done.stderr, (tmp_path / "run").exists()) == (2, True, False)


def test_a_key_that_is_ignored_gets_a_note(run_suite, audit):
    waiving = suite(RESET, a="true", b="true") + 'waive = { order = "known", network = "needs it" }\n'
    _, report = run_suite(waiving, "--quick")
    assert [note.partition(":")[0] for note in report["notes"] if "ignores" in note] == [
        "This command ignores `waive.order` of b"
    ]
    planned = audit("rerun", "audit.toml", "--dry-run").stdout
    assert "ignores `waive.order` and `waive.network` of b" in planned
    assert "ignores `reset` under [machine]" in planned
    assert "ignores" not in audit("certify", "audit.toml", "--dry-run").stdout
