import subprocess
import sys

import pytest

from reports.document import Report
from tests.reports import kinds, samples
from tests.reports.kinds import printed


def test_it_ends_with_the_answer_unwrapped():
    report = samples.contaminated()
    del report.findings[1], report.causes[1]
    report.points_at_stake = 100 / 6
    assert printed(report).splitlines()[-8:] == [
        "Cause of F1: binds-8000 fails only after installs-and-serves, which left port:tcp:8000.",
        "  Remedy: Have the reset remove port:tcp:8000, or give each task a new machine.",
        "  F1 (confirmed false fail): installs-and-serves -> port:tcp:8000 -> binds-8000",
        "    Passes: after the source 0 of 6, alone 6 of 6",
        "    Replay: audit replay audit-runs/example F1",
        "",
        "May be published: Only 66.7%, the strict pass rate of the reference solutions on new machines. "
        "No score from a reused machine.",
        "Verdict: contaminated. What ran before changes the result of 1 task. "
        "A new machine for every task stops each confirmed leak. Audit's own runner ran the tasks on local "
        "machines; overlapping tasks, state outside the machine and your harness's memory were not audited. "
        "Points at risk: 16.7 of 100.",
    ]


def test_the_flattering_rate_is_beside_the_strict_one_only_with_infra_failures():
    line = next(line for line in printed(samples.contaminated()).splitlines() if "reused-forward" in line)
    assert "66.7%" in line
    assert line.endswith("1 infra failure counted as 0; flattering rate, dropping infra: 80%")
    assert "flattering" not in printed(samples.clean())


def test_a_clean_verdict_comes_with_its_limits():
    text = printed(samples.clean())
    assert "Coverage: 100%" in text
    assert "Blind spots: 2" in text
    assert "holds for this host (Debian 12, Linux 6.1)" in text
    assert text.splitlines()[-1].startswith("Verdict: clean.")


def test_an_inconclusive_run_says_what_is_open():
    text = printed(samples.inconclusive())
    assert "Incomplete:" in text
    assert "The budget ended with 1 suspect still open." in text
    assert "Could not be judged: format" in text
    assert "F1 (suspected false fail)" in text


@pytest.mark.parametrize("kind", ["order", "rerun", "sweep", "certify"])
def test_a_report_with_no_data_claims_nothing(kind):
    assert printed(Report(name="empty", kind=kind)).splitlines()[-1].startswith("Not yet known: ")


def test_a_hundred_victims_of_one_leak_are_one_cause_with_one_remedy():
    text = printed(samples.large(200, separate_leaks=15))
    assert "Cause of F1, F2, F3 and 97 more: " in text
    assert text.count("Have the reset remove file:/root/.config/tool/settings.toml") == 1
    assert "  The report has 97 more such findings.\n" in text
    assert (text.count("Cause of "), text.count("The report has 4 more causes.")) == (12, 1)
    assert "changes the result of 115 tasks, through 16 causes." in text.splitlines()[-1]


@pytest.mark.parametrize(
    ("sample", "facts", "answer"),
    [
        (
            kinds.rerun,
            ["Machine cost: $12.29", "Limits not enforced: cpus", "reach pypi.example:443", "is now large"],
            "Strict pass rate: 75%.",
        ),
        (kinds.sweep, ["+25 points (95% interval -25 to +75)", "train  0%  100%      0%"], "No: +50 points"),
        (
            kinds.refused,
            [
                "parse passed 0 of 5.",
                "unknown (waived)",
                "Excluded: gpu",
                "waived for: lint",
                "Digest: sha256:",
            ],
            "Verdict: refused. 1 of 9 checks fails: whether the solutions pass (reference).",
        ),
        (kinds.score, ["90% of 78 trials; 95% of completed", "pass^k"], "Strict pass rate: 75%."),
        (kinds.canary_score, ["/tmp/canary (for parse)"], "No: 1 channel leaks."),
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
