"""Contacts are shown as what they are: facts about a look, and no proof of a leak."""

import networkx as nx
from playwright.sync_api import expect

from reports import contacts
from reports.graph import leakage_graph, to_graphml
from reports.html.drawing import draw
from tests.reports import samples
from tests.reports.kinds import printed
from tests.reports.test_graph import drawn_by_dot


def test_each_contact_is_worded_as_what_happened():
    assert list(map(contacts.clause, samples.with_contacts().contacts))[3:] == [
        "listed the folder of file:/tmp/out, which “b” left (agent phase)",
        "read file:/tmp/notes, which its own earlier trial left (agent phase)",
        "looked for file:/etc/motd, which “c” removed (agent phase)",
        "would run file:/bin/tool, which “b” left (agent phase)",
    ]


def test_only_a_sampled_agents_real_reads_of_another_tasks_leftover_are_listed():
    report = samples.with_contacts()
    assert [(reading.attempt.task, reading.attempt.arm) for reading in contacts.readings(report)] == [
        ("b", "reused-forward"),
        ("c", "reused-forward"),
        ("b", "hunt"),
    ]
    text = printed(report)
    assert "Read another task's leftover: 3 attempts of b and c, 2 of them scored." in text
    assert "b  reused-forward, trial 0  pass  read file:/tmp/notes, which “a” left (agent phase)" in text
    report.manifest.agent = "oracle"
    assert "read file:" not in printed(report)


def test_exports_tell_contacts_from_proved_edges_and_fold_harmless_ones():
    report = samples.with_contacts()
    graph = nx.parse_graphml(to_graphml(leakage_graph(report)))
    assert graph.edges["file:/tmp/notes", "task:b"] == {"status": "contact", "contact": "read in agent"}
    assert graph.edges["file:/cache", "task:c"]["status"] == "confirmed"
    assert not {"file:/cache/index", "file:/app/__pycache__/x.pyc"} & set(graph)
    assert graph.graph["harmless_contacts"] == 1
    texts = {"unproved: read in agent", "Folded away: 1 harmless contact", "likely port:tcp:6379"}
    assert texts <= set(drawn_by_dot(report))


def test_the_drawing_keeps_the_reads_when_contacts_are_many():
    report = samples.with_contacts()
    report.contacts[:0] = [samples.contact("b", "lookup", f"file:/{n}", "a", 1) for n in range(100)]
    drawing = draw(leakage_graph(report), report.findings)
    assert next(iter(drawing.contacts.values())).resource.name == "/tmp/notes"
    assert (len(drawing.contacts), drawing.folded_contacts) == (16, 90)


def test_the_page_draws_contacts_beside_findings_and_folds_minor_ones(visit):
    page = visit(samples.with_contacts())
    expect(page.locator(".leakage .wire.contact")).to_have_count(6)
    page.get_by_role("button", name="target b: read").click()
    expect(page.locator(".evidence p:visible")).to_contain_text("b read file:/tmp/notes, which “a” left")
    expect(page.locator("#readings tbody th")).to_have_text(["b", "c", "b"])
    rows = page.locator("#contacts tbody tr:visible")
    expect(rows).to_have_count(4)
    expect(rows.first.get_by_role("link")).to_have_text("F1")
    page.get_by_text("3 minor cases").click()
    expect(rows.last).to_contain_text("harmless")


def test_a_clean_verdict_gives_its_sensitivity_in_words_and_its_scope():
    verdict = printed(samples.clean().model_copy(update={"sensitivity": 0.4507})).splitlines()[-1]
    assert "chance of passing by 46 points or more would have been caught 95% of the time" in verdict
    assert "Audit's own runner ran the tasks on local machines; overlapping tasks" in verdict
