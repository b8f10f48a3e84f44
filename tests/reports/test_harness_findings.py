"""Dirty starts, imports, plain commands and chosen targets, in every renderer."""

from xml.etree import ElementTree

from reports.graph import leakage_graph, to_dot
from reports.junit import render_junit
from reports.summary import render_order_summary
from tests.reports import samples
from tests.reports.kinds import printed, rendered

TASKS = ["tests/test_a.py::test_a", "tests/test_b.py::test_b"]


def every_rendering(report):
    return [printed(report), rendered(report), render_junit(report), render_order_summary(report)]


def test_a_dirty_start_is_not_told_in_passes():
    found = samples.finding(1, ["buy"], ["memory:Shop.cart"], "refund", "dirty_start")
    found.after_sources.dirty_starts = 5
    report = samples.audited("shop", ["buy", "refund"], [found])
    report.manifest.harness = "python"
    for text in [*every_rendering(report)[1:], to_dot(leakage_graph(report))]:
        assert "Dirty starts" in text and "after the source 5 of 6, alone 0 of 6" in text
        assert "after the source 6 of 6" not in text
    assert "changes the starting state of 1 task" in printed(report)


def test_a_file_that_acts_at_import_is_no_task_and_has_a_plain_command():
    command = f"pytest tests/test_b.py {TASKS[0]}"
    found = samples.finding(1, ["tests/test_b.py"], [], TASKS[0], at_import=True, plain_command=command)
    report = samples.audited("project", TASKS, [found])
    for text in every_rendering(report):
        assert command in text
    graph = leakage_graph(report)
    assert [facts["label"] for facts in graph.nodes.values() if facts["kind"] == "task"] == TASKS
    assert "importing tests/test_b.py" in rendered(report)


def test_a_clean_verdict_names_its_targets():
    report = samples.audited("project", TASKS, targets=TASKS[:1])
    for text in every_rendering(report):
        assert "Only leaks into tests/test_a.py::test_a were looked for." in text.replace("\u2060", "")
    assert "No score yet" in printed(report)


def test_what_a_task_controls_stays_text_in_the_files_for_ci():
    name = samples.HOSTILE
    found = samples.finding(1, [name], [f"file:{name}"], "b", plain_command="pytest `` <b>x</b>")
    report = samples.audited(name, [name, "b"], [found])
    failure = ElementTree.fromstring(render_junit(report)).find("*/*/failure")
    assert samples.HOSTILE_SHOWN in failure.text
    summary = render_order_summary(report)
    assert "``` pytest `` <b>x</b> ```" in summary
    assert "<img" not in summary.replace("\\<", "")
