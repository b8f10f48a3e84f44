"""What gets in a reader's way: a narrow screen, a lost place, a count that cannot be checked, jargon."""

import re

import pytest
from playwright.sync_api import expect

from reports.document import AttemptRow, Loss, Problem, TaskVerdict
from tests.reports import kinds, samples

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
_JARGON = re.compile(
    r"flattering|residue|points at risk|may be published|agent oracle|(?<!cause is )\boom\b|exposures|"
    r"\bcontacts?\b|\bcarriers?\b|(?<!-)sensitivity",
    re.IGNORECASE,
)


def shown_headings(row):
    return row.evaluate(
        """row => [...row.cells].map(cell => getComputedStyle(cell, "::before").content.split('"')[1])"""
    )


def test_on_a_phone_each_cell_says_its_heading(visit):
    report = kinds.score()
    report.losses = [Loss(ending="wrong_answer", infra=None, trials=36, points=40.4, tasks=["a"])]
    page = visit(report, viewport=PHONE)
    row = page.locator("#losses tbody tr")
    assert shown_headings(row) == ["Why: ", "Trials: ", "Points lost: ", "Tasks: ", "What to do: "]
    expect(page.locator("#by-task thead")).to_be_visible()
    page.set_viewport_size(LAPTOP)
    assert set(shown_headings(row)) == {None}


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_closing_a_dialog_returns_to_the_same_place_after_a_link(visit, viewport):
    page = visit(samples.large(30, separate_leaks=2, victims=3), viewport=viewport)
    page.locator("nav").get_by_role("link", name="Causes").click()
    button = page.locator(".matrix td button").nth(70)
    button.scroll_into_view_if_needed()
    for close in (page.get_by_role("button", name="Close").click, page.go_back):
        button.click()
        top = page.evaluate("scrollY")
        close()
        while page.evaluate("history.state || new Promise(done => setTimeout(done, 50))"):
            pass
        expect(button).to_be_focused()
        assert page.evaluate("scrollY") == top


def test_a_typed_fragment_unfolds_its_finding_and_the_graph_shows_it(visit):
    page = visit(samples.large(40, separate_leaks=18, victims=2), viewport=PHONE)
    page.evaluate("location.hash = 'finding-F20'")
    link = page.locator("#finding-F20").get_by_role("link", name="Show in the graph")
    expect(link).to_be_in_viewport()
    link.click()
    expect(page.locator('.box.target[data-findings="F20"]')).to_be_in_viewport(ratio=0.9)
    expect(page.locator('.evidence [data-findings="F20"]')).to_be_in_viewport()


def test_a_certificates_count_opens_just_its_attempts_and_no_part_of_it_is_green(visit):
    report = kinds.refused()
    failed = next(row for row in report.attempts if (row.task, row.arm) == ("parse", "fresh-forward"))
    failed.outcome, failed.reward, failed.is_alone = "fail", 0, True
    report.attempts += [
        AttemptRow(task="parse", arm=arm, trial=trial, outcome="pass", reward=1, is_alone=arm == "reference")
        for arm in ("reference", "empty-after-others")
        for trial in range(2)
    ]
    problem = Problem(check="reference", status="fail", reason="parse passed 2 of 3.", remedy="Mend it.")
    report.task_verdicts = [TaskVerdict(task="parse", status="fail", runner="audit", problems=[problem])]
    page = visit(report, viewport=LAPTOP)
    expect(page.locator(".matrix button", has_text="2 of 2")).to_have_class(["blamed", "fail"])
    for link in page.locator("nav a").all():
        expect(link).to_be_in_viewport(ratio=1)
    page.locator("#verdicts").get_by_role("button", name="Open the solution's attempts").click()
    expect(page.locator(".counted")).to_contain_text("alone on a new machine: 2 of 3 passed.")
    expect(page.locator("dialog .attempt")).to_have_count(3)
    page.get_by_role("button", name="Show all 9 attempts").click()
    expect(page.locator("dialog .attempt")).to_have_count(9)


def test_a_certificate_shows_a_confirmed_leak_that_fails_no_check(visit):
    report, leaky = kinds.certified(), samples.contaminated()
    report.findings, report.causes, report.tasks = leaky.findings, leaky.causes, leaky.tasks
    summary = visit(report, viewport=LAPTOP).locator("#summary")
    for text in ("binds-8000 fails only after", "Publish no score from a reused machine"):
        expect(summary.get_by_text(text)).to_be_in_viewport(ratio=1)


def test_a_comparisons_largest_figure_is_its_gap(visit):
    expect(visit(kinds.comparison()).locator(".figure:not(.minor)")).to_have_text(["+50 points"])


def test_a_large_report_with_output_opens_a_flaky_tasks_attempts_alone(visit):
    report = samples.large(300)
    flaky = report.flaky[0]
    for attempt in report.attempts:
        attempt.is_alone = attempt.arm.startswith("fresh")
        attempt.output = f"collected 1 item\n{attempt.task} \x1b[32mPASSED\x1b[0m\n" * 30
        if (attempt.task, attempt.arm) == (flaky, "fresh-reversed"):
            attempt.outcome, attempt.reward = "fail", 0
            attempt.output += "E   AssertionError: assert <Response [503]> == 200"
    page = visit(report, viewport=PHONE)
    row = page.locator("#flaky tbody tr").first
    expect(row).to_contain_text("1 of 2")
    row.locator("button").click()
    expect(page.locator(".counted")).to_contain_text("alone on a new machine: 1 of 2 passed.")
    expect(page.locator("dialog pre").last).to_contain_text("assert <Response [503]> == 200")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


@pytest.mark.parametrize("sample", kinds.ALL)
def test_no_page_uses_our_own_terms(sample):
    report = sample()
    if hasattr(report, "sensitivity"):
        report.sensitivity = 0.6
    body = kinds.rendered(report).partition("<body>")[2].partition("<script")[0]
    assert _JARGON.findall(re.sub(r"<[^>]*>", " ", body)) == []
