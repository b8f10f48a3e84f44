import shutil
import subprocess
from xml.etree import ElementTree

import networkx as nx

from reports.graph import leakage_graph, to_dot, to_graphml
from tests.needs import require
from tests.reports import samples
from tests.reports.samples import audited, finding, leftover


def edges_of(graph, finding_id):
    return {
        (tail, head)
        for tail, head, findings in graph.edges(data="findings")
        if finding_id in [found.id for found in findings]
    }


def residue(graph):
    return {node for node, is_residue in graph.nodes(data="residue") if is_residue}


def drawn_by_dot(report):
    require(shutil.which("dot"), "Graphviz is not installed")
    source = to_dot(leakage_graph(report)).encode()
    drawn = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, check=True)
    assert drawn.stderr == b""
    return [text.text for text in ElementTree.fromstring(drawn.stdout).iterfind(".//{*}text")]


def test_a_finding_is_a_path_and_residue_is_a_dead_end():
    graph = leakage_graph(samples.contaminated())
    assert edges_of(graph, "F1") == {
        ("task:installs-and-serves", "port:tcp:8000"),
        ("port:tcp:8000", "task:binds-8000"),
    }
    assert residue(graph) == {
        "file:/workspace/notes.txt",
        "file:/tmp/server.log",
        "file:/workspace/model.bin",
    }
    assert list(graph.predecessors("file:/workspace/model.bin")) == ["task:trains-model"]
    assert not any(graph.out_degree(node) for node in residue(graph))


def test_each_of_several_sources_leads_to_the_carrier_that_it_left():
    graph = leakage_graph(samples.odd_shapes())
    assert edges_of(graph, "F1") == {
        ("task:a", "file:/a"),
        ("task:b", "file:/b"),
        ("file:/a", "task:c"),
        ("file:/b", "task:c"),
    }
    assert graph.edges["task:g", "file:/a"]["findings"] == []


def test_a_missing_source_or_carrier_has_a_stand_in():
    graph = leakage_graph(samples.odd_shapes())

    def stand_ins(finding_id):
        nodes = [graph.nodes[node] for edge in edges_of(graph, finding_id) for node in edge]
        return {node["label"] for node in nodes if node["kind"] == "stand_in"}

    assert stand_ins("F2") == {"the reset alone"}
    assert stand_ins("F3") == {"something unseen"}
    assert stand_ins("F5") == {"no source found", "something unseen"}


def test_a_carrier_under_another_random_name_is_not_residue():
    graph = leakage_graph(samples.odd_shapes())
    assert edges_of(graph, "F4") == {("task:f", "file:/tmp/job-*"), ("file:/tmp/job-*", "task:f")}
    assert residue(graph) == set()


def test_a_folded_folder_that_holds_the_carrier_is_not_residue():
    folders = [leftover("file:/cache", "a", files=40), leftover("file:/cach", "a", files=40)]
    report = audited("folded", ["a", "b"], [finding(1, ["a"], ["file:/cache/x"], "b")], folders)
    assert residue(leakage_graph(report)) == {"file:/cach"}


def test_graphml_carries_the_evidence():
    graph = nx.parse_graphml(to_graphml(leakage_graph(samples.odd_shapes())))
    assert graph.edges["file:/a", "task:c"] == {
        "finding": "F1",
        "status": "confirmed",
        "effect": "false_fail",
        "after_sources": "0 of 6",
        "alone": "6 of 6",
    }
    assert graph.edges["task:b", "file:/b"]["finding"] == "F1, F6"


def test_graphml_keeps_hostile_names_as_distinct_text():
    report = audited("names", [samples.HOSTILE, samples.HOSTILE_SHOWN])
    graph = nx.parse_graphml(to_graphml(leakage_graph(report)))
    assert [label for _, label in graph.nodes(data="label")] == [samples.HOSTILE_SHOWN] * 2


def test_dot_draws_the_evidence():
    assert "F1 false fail: after the other task 0 of 6, alone 6 of 6" in drawn_by_dot(samples.contaminated())


def test_dot_draws_hostile_names_as_text():
    texts = drawn_by_dot(samples.hostile())
    assert f"source{samples.HOSTILE_SHOWN}" in texts
    assert f"file:/tmp/{samples.HOSTILE_SHOWN}" in texts


def test_dot_accepts_very_long_names_and_evidence():
    findings = [finding(1, ["a\\"], ["process:" + "x" * 40_000], "b", id="F" * 1000) for _ in range(20)]
    for number, found in enumerate(findings):
        found.target = f"b{number}"
    assert "a\\" in drawn_by_dot(audited("long", ["a\\"], findings))
