import io
import subprocess
import sys

import pytest
from rich.console import Console

from reports.document import Report
from reports.terminal import print_report
from tests.reports import samples


def printed(report, **options):
    output = io.StringIO()
    print_report(report, Console(file=output, width=30, **{"force_terminal": False} | options))
    return output.getvalue()


def test_it_ends_with_the_answer_unwrapped():
    report = samples.contaminated()
    del report.findings[1]
    report.points_at_stake = 100 / 6
    assert printed(report).splitlines()[-7:] == [
        "F1 (confirmed false fail): installs-and-serves -> port:tcp:8000 -> binds-8000",
        "  Passes: after the source 0 of 6, alone 6 of 6",
        "  Remedy: Have the reset remove port:tcp:8000, or give each task a new machine.",
        "  Replay: audit replay audit-runs/example F1",
        "",
        "Verdict: contaminated. What ran before changes the result of 1 task. "
        "A new machine for every task stops each confirmed leak. Points at stake: 16.7.",
        "  F1: binds-8000 fails only after installs-and-serves, which left port:tcp:8000.",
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


def test_task_text_is_neither_markup_nor_an_escape_sequence():
    text = printed(samples.hostile(), force_terminal=True)
    assert f"target{samples.HOSTILE_SHOWN} fails only after" in text
    assert not any(raw in text for raw in ("\x1b[2J", "\u202e", "\udcff"))


def test_printing_does_not_load_the_heavy_libraries():
    probe = "import sys, reports.terminal; print({'jinja2', 'networkx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
