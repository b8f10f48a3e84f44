import io
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console

from reports.document import Report
from reports.terminal import print_report
from tests.reports import kinds, samples
from tests.reports.kinds import printed


def test_it_gives_each_cause_once_with_its_remedy_the_page_and_a_short_verdict():
    report = samples.contaminated()
    del report.findings[1], report.causes[1]
    output = io.StringIO()
    print_report(report, Console(file=output, width=30), Path("run/report.html"))
    lines = output.getvalue().splitlines()
    assert lines[-7:-3] == [
        "Cause of F1: binds-8000 fails only after installs-and-serves, which left port:tcp:8000.",
        "  Remedy: Have the reset remove port:tcp:8000, or give each task a new machine.",
        "  To see it: audit replay audit-runs/example F1",
        "",
    ]
    assert "66.7%" in lines[-3] and lines[-2] == "Report: run/report.html"
    assert lines[-1].startswith("Verdict: contaminated. ") and len(lines[-1].split()) < 30


def test_a_clean_verdict_comes_with_its_limits():
    *_, verdict = printed(samples.clean()).splitlines()
    assert verdict.startswith("Verdict: clean.") and "not audited" in verdict


def test_an_inconclusive_run_says_what_is_open():
    text = printed(samples.inconclusive())
    assert "Incomplete:" in text
    assert "The budget ended with 1 suspect still open." in text
    assert "Could not be judged: format" in text
    assert "Suspected, not proved (F1)" in text


@pytest.mark.parametrize("kind", ["order", "rerun", "sweep", "certify"])
def test_a_report_with_no_data_claims_nothing(kind):
    assert printed(Report(name="empty", kind=kind)).splitlines()[-1].startswith("Not yet known: ")


def test_a_hundred_victims_of_one_leak_are_one_cause_with_one_remedy():
    text = printed(samples.large(200, separate_leaks=15))
    assert "Cause of F1, F2, F3 and 97 more: " in text
    assert text.count("Have the reset remove file:/root/.config/tool/settings.toml") == 1
    assert " and 95 more\n" in text
    assert (text.count("Cause of "), text.count("The report has 4 more causes.")) == (12, 1)
    assert "changes the result of 115 tasks, through 16 causes." in text.splitlines()[-1]


@pytest.mark.parametrize(
    ("sample", "facts", "answer"),
    [
        (
            kinds.rerun,
            ["machine cost $12.29", "Limits not enforced: cpus", "reach pypi.example:443", "is now large"],
            "Strict pass rate: 75%.",
        ),
        (kinds.sweep, ["+25 points (95% interval -25 to +75)", "train  0%  100%      0%"], "No: +50 points"),
        (
            kinds.refused,
            [
                "parse passed 0 of 5.",
                "The check `order` could not tell",
                "Excluded: gpu",
                "waives reference for: lint",
            ],
            "Verdict: refused. 1 of 9 checks fails: whether the solutions pass (reference).",
        ),
        (kinds.score, ["90% of 78 trials; 95% of completed", "pass^k"], "Strict pass rate: 75%."),
        (kinds.canary_score, ["/tmp/canary (for parse)"], "No: it leaks in 1 place."),
        (kinds.comparison, ["1 task moved", "(unset)", "To settle a gap"], "Too close to call"),
    ],
)
def test_every_kind_gives_its_facts_and_ends_with_its_answer(sample, facts, answer):
    text = printed(sample())
    assert [fact for fact in facts if fact not in text] == []
    assert text.splitlines()[-1].startswith(answer)


@pytest.mark.parametrize("sample", kinds.ALL)
def test_text_in_any_field_is_neither_markup_nor_an_escape_sequence(sample):
    text = printed(kinds.with_markup(sample()), force_terminal=True)
    assert samples.HOSTILE_SHOWN in text
    assert not any(raw in text for raw in ("\x1b[2J", "\u202e", "\udcff"))


def test_printing_does_not_load_the_heavy_libraries():
    probe = "import sys, reports.terminal; print({'jinja2', 'networkx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
