"""The page of every kind of report, in real headless Chromium."""

import pytest
from playwright.sync_api import expect

from reports.document import AttemptRow
from tests.reports import kinds, samples

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


def rows(page, section):
    return [" ".join(row.split()) for row in page.locator(f"#{section} tbody tr:visible").all_inner_texts()]


@pytest.mark.parametrize(
    ("sample", "answers"),
    [
        (
            kinds.rerun,
            ["Strict pass rate: 75%", "Earlier score", "$12.29", "Limits not enforced", "pypi.example"],
        ),
        (
            kinds.sweep,
            [
                "No: +50 points from 1x to uncapped",
                "Score at 3x",
                "With 3 GiB memory",
                "Only uncapped was enough",
            ],
        ),
        (kinds.certified, ["certified", "All 9 checks pass", "wrong with pinning", f"sha256:{'5e' * 32}"]),
        (
            kinds.refused,
            ["No: refused", "Mend the solution", "33.3", "parse passed 0 of 5", "Excluded", "5e5e"],
        ),
        (kinds.score, ["Strict pass rate: 75%", "It drops crashes", "Raise the memory limit", "cancelled"]),
        (kinds.canary_score, ["No: it leaks in 1 place"]),
        (kinds.comparison, ["not distinguishable", "66.7%", "To settle a gap", "The task sets differ"]),
    ],
)
def test_the_first_screen_holds_the_answer(visit, sample, answers):
    summary = visit(sample(), viewport=LAPTOP).locator("#summary")
    for answer in answers:
        expect(summary.get_by_text(answer).first).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("sample", kinds.ALL)
def test_markup_in_any_field_stays_text_and_fits_a_phone(visit, sample):
    page = visit(kinds.with_markup(sample()), viewport=PHONE)
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    if page.locator(".matrix").count():
        page.locator(".matrix th button").first.click()
        expect(page.locator("dialog h2")).to_contain_text(samples.HOSTILE_SHOWN)
    expect(page.locator("#summary")).to_contain_text(samples.HOSTILE_SHOWN)
    expect(page.locator("img")).to_have_count(0)
    assert not {"\x1b", "\u202e"} & set(page.content())
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_sweep_plots_its_levels_by_headroom(visit):
    page = visit(kinds.sweep())
    expect(page.locator(".levels strong")).to_have_text(["1x", "3x", "uncapped"])
    plot = page.locator(".headroom")
    bottom, *_, top = (line.bounding_box()["y"] for line in plot.locator(".grid").all())

    def heights(marks):
        boxes = [mark.bounding_box() for mark in plot.locator(marks).all()]
        return [(bottom - box["y"] - box["height"] / 2) / (bottom - top) for box in boxes]

    assert heights(".passing circle") == pytest.approx([0.5, 0.75, 1], abs=0.01)
    assert heights(".crashing rect") == pytest.approx([0.5, 0.25, 0], abs=0.01)
    expect(page.locator("#headroom .plot-row strong")).to_have_text(["+25 points", "+50 points"])
    assert rows(page, "flips") == ["lint 0% 100% 100%", "train 0% 100% 0%"]


def test_a_rerun_shows_drift_causes_and_refused_hosts(visit):
    page = visit(kinds.rerun())
    expect(page.locator("#earlier")).to_contain_text("The model was small, and is now large.")
    expect(page.locator("#earlier .plot-row strong")).to_have_text(["75%", *["100%"] * 4, "-25 points"])
    assert rows(page, "infra") == ["train Out of memory 1× memory.events counted 1 kill"]
    assert rows(page, "refused") == ["pypi.example:443 parse"]
    expect(page.locator("#manifest")).to_contain_text("2 CPUs, not enforced")
    page.locator(".matrix").get_by_role("button", name="parse").click()
    expect(page.get_by_role("dialog")).to_contain_text("pypi.example:443")


def test_a_certificate_leads_with_what_failed_and_hides_no_exception(visit):
    page = visit(kinds.refused(), java_script_enabled=False)
    expect(page.locator(".check > summary code.muted")).to_contain_text(["reference", "order", "isolation"])
    evidence = page.locator("#check-empty").get_by_text("Seen 5 times.")
    expect(evidence).to_be_hidden()
    page.locator("#check-empty > summary").press("Enter")
    expect(evidence).to_be_visible()
    assert rows(page, "channels") == [
        "the workdir ✓ cleared",
        "/tmp ✕ leaks /tmp/canary For parse",
        "/etc – unusable Read-only.",
        "ports ? unknown waived No listener would start.",
    ]
    assert rows(page, "exceptions") == [
        "lint reference waived Known to be flaky.",
        "gpu excluded Needs a GPU.",
        "db not audited Two services.",
    ]


def test_a_task_that_passes_with_nothing_done_is_the_one_marked(visit):
    report = kinds.refused()
    report.attempts += [
        AttemptRow(task="format", arm="empty", trial=0, outcome="pass", reward=1),
        AttemptRow(task="lint", arm="empty", trial=0, outcome="fail", reward=0),
    ]
    page = visit(report)
    expect(page.locator(".matrix .fail")).to_have_text(["✕ wrongly passes"])
    expect(page.locator(".matrix tr", has_text="lint")).to_contain_text("✓ rightly fails")
    expect(page.get_by_label("Filter tasks").locator("option")).to_have_text(
        ["All tasks", "Named by a check (1)"]
    )


def test_a_long_table_searches_and_pages(visit):
    page = visit(kinds.score())
    tasks = page.locator("#by-task")
    expect(tasks.get_by_role("status")).to_have_text("Showing 20 of 40 tasks")
    tasks.get_by_role("button", name="Show more").click()
    assert len(rows(page, "by-task")) == 40
    tasks.get_by_role("searchbox").fill("task-39")
    assert rows(page, "by-task") == ["task-39 2 of 2 100%"]
