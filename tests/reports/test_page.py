"""What can be checked without a browser."""

import re
from itertools import combinations

import pytest

from reports.document import Report
from reports.graph import leakage_graph
from reports.html import render_html
from reports.html.drawing import BOX_HEIGHT, draw
from tests.reports import kinds, samples


def sections(report):
    return re.findall(r'<section id="([^"]+)"', render_html(report))


def test_a_section_without_data_is_left_out():
    assert sections(Report(name="empty")) == []
    assert sections(Report(name="empty", notes=["A note."])) == ["notes"]
    assert {"findings", "graph", "flaky"} <= set(sections(samples.contaminated())) - set(
        sections(samples.clean())
    )


@pytest.mark.parametrize("sample", [samples.clean, samples.odd_shapes, kinds.certified, *kinds.ALL])
def test_every_link_leads_somewhere_on_the_page(sample):
    page = kinds.rendered(sample())
    links = set(re.findall(r'<a [^>]*href="([^"]*)"', page))
    assert links
    assert links <= {f"#{name}" for name in re.findall(r' id="([^"]+)"', page)}


def test_a_scores_page_does_not_name_the_folders_above_its_results():
    report = kinds.score().model_copy(update={"source": "/home/someone/jobs/nightly"})
    assert "<h1>jobs/nightly</h1>" in kinds.rendered(report)
    assert "someone" not in kinds.rendered(report)


@pytest.mark.parametrize("sample", [samples.odd_shapes, lambda: samples.large(300)])
def test_the_drawing_has_every_finding_left_to_right_without_overlap(sample):
    report = sample()
    drawing = draw(leakage_graph(report), report.findings)
    for column in range(3):
        boxes = [box for box in drawing.boxes if box.column == column]
        assert {name for box in boxes for name in box.findings} == {found.id for found in report.findings}
        assert all(abs(one.y - other.y) > BOX_HEIGHT for one, other in combinations(boxes, 2))
    assert all(wire.head.column == wire.tail.column + 1 for wire in drawing.wires)


def test_many_targets_of_one_carrier_are_folded():
    report = samples.large(120, separate_leaks=0)
    drawing = draw(leakage_graph(report), report.findings)
    assert len(drawing.boxes) == 9
    assert drawing.boxes[-1].name == "and 94 more targets"


def test_two_thousand_tasks_with_output_fit_in_ten_megabytes():
    report = samples.large(2000)
    for attempt in report.attempts:
        attempt.output = "\x1b[31m<failed>\x1b[0m 'test'\n" * 200 + "the end"
    page = render_html(report)
    assert len(page.encode()) < 10_000_000
    assert page.count("the end") == len(report.attempts) == 10_000
