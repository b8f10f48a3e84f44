"""The leakage graph, task → leftover → task, and its exports."""

from __future__ import annotations

from collections import defaultdict
from itertools import product
from typing import Any

import networkx as nx

from reports import contacts, finding_wording, wording
from reports.carriers import carrier_key, carriers_by_leftover
from reports.document import Contact, Finding, Report
from reports.evidence import evidence
from reports.text import printable, shorten

# A command line can be wider than Graphviz will lay out.
_DOT_LABEL_COLUMNS = 200
_DOT_COLOURS = {"false_fail": "firebrick", "false_pass": "purple", "dirty_start": "darkorange3"}


def task_node(task: str) -> str:
    return f"task:{task}"


def leakage_graph(report: Report) -> nx.DiGraph[str]:
    """Nodes are `task:ID` and `KIND:NAME`, each with a `kind`, a `label` and a `residue` flag.

    An edge has `findings`, the list of those whose leak runs along it: empty where a task only left
    something. So that every finding is a whole path, nodes of kind `stand_in` take the place of a
    missing source, a test file's import or an unseen carrier.

    An edge may also have `contacts`, by their place in the report: the unproved looks that run along it.
    Harmless ones make no edge, and the graph counts them as `harmless_contacts`.
    """
    graph: nx.DiGraph[str] = nx.DiGraph()
    for task in report.tasks:
        _add_task(graph, task)
    left_by: dict[str, set[str]] = defaultdict(set)
    for leftover, carriers in zip(report.leftovers, carriers_by_leftover(report), strict=True):
        for node in sorted(carriers) or [leftover.key]:
            label = node.partition(":")[2]
            graph.add_node(node, kind=leftover.kind, label=label, residue=not carriers)
            for source in leftover.sources:
                graph.add_edge(_add_task(graph, source), node, findings=[])
                left_by[node].add(task_node(source))
    for finding in report.findings:
        _add_finding(graph, finding, left_by)
    graph.graph["harmless_contacts"] = sum(contact.noise for contact in report.contacts)
    for place, proved in enumerate(contacts.findings_by_contact(report)):
        if not (proved or report.contacts[place].noise):
            _add_contact(graph, place, report.contacts[place])
    return graph


def _add_contact(graph: nx.DiGraph[str], place: int, contact: Contact) -> None:
    resource = contact.resource
    if resource.key not in graph:
        graph.add_node(resource.key, kind=resource.kind, label=resource.name, residue=True)
    source, target = _add_task(graph, contact.source), _add_task(graph, contact.task)
    for edge in ((source, resource.key), (resource.key, target)):
        graph.add_edge(*edge)
        graph.edges[edge].setdefault("findings", [])
        graph.edges[edge].setdefault("contacts", {})[place] = contact


def _add_task(graph: nx.DiGraph[str], task: str) -> str:
    graph.add_node(task_node(task), kind="task", label=task, residue=False)
    return task_node(task)


def _add_stand_in(graph: nx.DiGraph[str], label: str, scope: str = "") -> str:
    node = f"stand_in:{label}{scope}"
    graph.add_node(node, kind="stand_in", label=label, residue=False)
    return node


def _add_finding(graph: nx.DiGraph[str], finding: Finding, left_by: dict[str, set[str]]) -> None:
    if finding.at_import:
        sources = [_add_stand_in(graph, f"importing {source}") for source in finding.sources]
    else:
        sources = [_add_task(graph, source) for source in finding.sources]
    sources = sources or [_add_stand_in(graph, finding_wording.missing_source(finding))]
    for resource in finding.resources:
        label = resource.pattern or resource.name
        graph.add_node(carrier_key(resource), kind=resource.kind, label=label, residue=False)
    carriers = list(dict.fromkeys(map(carrier_key, finding.resources)))
    unseen = f"likely {finding.likely_carriers[0].key}" if finding.likely_carriers else "something unseen"
    carriers = carriers or [_add_stand_in(graph, unseen, f" after {', '.join(sources)}")]
    target = _add_task(graph, finding.target)
    for edge in [*_who_left_what(sources, carriers, left_by), *product(carriers, [target])]:
        graph.add_edge(*edge)
        graph.edges[edge].setdefault("findings", []).append(finding)


def _who_left_what(
    sources: list[str], carriers: list[str], left_by: dict[str, set[str]]
) -> list[tuple[str, str]]:
    """The pairs that the probes saw; a source or carrier that is in none is paired with all."""
    pairs = list(product(sources, carriers))
    seen = {(source, carrier) for source, carrier in pairs if source in left_by[carrier]}
    accounted_for = {node for pair in seen for node in pair}
    return [pair for pair in pairs if pair in seen or not accounted_for.issuperset(pair)]


def _evidence(findings: list[Finding]) -> dict[str, str]:
    """An edge's findings as flat text. Where several share the edge, each value lists them in order."""
    columns: dict[str, list[str]] = {
        "finding": [finding.id for finding in findings],
        "status": [finding.status for finding in findings],
        "effect": [finding.effect for finding in findings],
        "after_sources": [wording.passes(finding.after_sources) for finding in findings],
        "alone": [wording.passes(finding.alone) for finding in findings],
    }
    return {name: printable(", ".join(values)) for name, values in columns.items() if values}


def _contact_evidence(graph: nx.DiGraph[str], tail: str, head: str) -> dict[str, str]:
    """On the edge into the task that looked. `status` is `contact` unless a finding runs along it too."""
    facts = graph.edges[tail, head]
    if graph.nodes[head]["kind"] != "task" or "contacts" not in facts:
        return {}
    looks = dict.fromkeys(
        f"{contact.how}{' (indirect)' if contact.indirect else ''} in {contact.phase}"
        for contact in facts["contacts"].values()
    )
    return {"contact": printable(", ".join(looks))} | ({} if facts["findings"] else {"status": "contact"})


def to_graphml(graph: nx.DiGraph[str]) -> str:
    # XML cannot hold control characters. Doubling backslashes keeps the escaped ids distinct.
    ids = {node: printable(node.replace("\\", "\\\\")) for node in graph}
    flat: nx.DiGraph[str] = nx.DiGraph(**graph.graph)
    for node, facts in graph.nodes(data=True):
        flat.add_node(ids[node], **{**facts, "label": printable(facts["label"])})
    for tail, head, facts in graph.edges(data=True):
        flat.add_edge(
            ids[tail], ids[head], **_evidence(facts["findings"]), **_contact_evidence(graph, tail, head)
        )
    return "\n".join(nx.generate_graphml(flat, named_key_ids=True)) + "\n"


def to_dot(graph: nx.DiGraph[str]) -> str:
    """Written here because networkx's writers need pydot, which reads ports and HTML out of names."""
    ids = {node: f"n{number}" for number, node in enumerate(graph)}
    lines = ["digraph leakage {", "  rankdir=LR;"]
    if harmless := graph.graph.get("harmless_contacts"):
        lines.append(f'  label="Folded away: {wording.plural(harmless, "harmless contact")}";')
    for node, facts in graph.nodes(data=True):
        lines.append(f"  {ids[node]} [{_dot_attributes(_dot_node(facts))}];")
    for tail, head, facts in graph.edges(data=True):
        findings = facts["findings"]
        look = _dot_edge(findings, reaches_target=graph.nodes[head]["kind"] == "task")
        look |= (contact := _contact_evidence(graph, tail, head))
        if contact and not findings:
            look |= {"color": "steelblue", "fontcolor": "steelblue", "label": f"unproved: {look['contact']}"}
        lines.append(f"  {ids[tail]} -> {ids[head]} [{_dot_attributes(_evidence(findings) | look)}];")
    return "\n".join([*lines, "}", ""])


def _dot_node(facts: dict[str, Any]) -> dict[str, str]:
    kind, label = facts["kind"], facts["label"]
    if kind == "stand_in":
        return {"label": label, "kind": kind, "shape": "box", "style": "dashed"}
    if kind == "task":
        return {"label": shorten(label, _DOT_LABEL_COLUMNS), "kind": kind, "shape": "box"}
    look = {"label": shorten(f"{kind}:{label}", _DOT_LABEL_COLUMNS), "kind": kind, "shape": "note"}
    if facts["residue"]:
        look |= {"residue": "true", "style": "dotted", "fontcolor": "gray40"}
    return look


def _dot_edge(findings: list[Finding], reaches_target: bool) -> dict[str, str]:
    if not findings:
        return {"style": "dotted", "color": "gray40"}
    look = {"style": "solid" if any(finding.status == "confirmed" for finding in findings) else "dashed"}
    if reaches_target:
        look["color"] = _DOT_COLOURS[findings[0].effect]
        look["label"] = "; ".join(
            f"{finding.id} {wording.spaced(finding.effect)}: {_dot_evidence(finding)}" for finding in findings
        )
    return look


def _dot_evidence(finding: Finding) -> str:
    return evidence(finding) if finding.effect == "dirty_start" else finding_wording.counts(finding)


def _dot_attributes(attributes: dict[str, str]) -> str:
    return ", ".join(f"{name}={_dot_string(value)}" for name, value in attributes.items())


def _dot_string(text: str) -> str:
    # Graphviz expands both backslash sequences and entities in a label.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    text = printable(text)
    # It also refuses a quoted string over 16 kB, but joins shorter ones.
    pieces = [text[start : start + 2000] for start in range(0, len(text), 2000)] or [""]
    return " + ".join(f'"{piece.translate(escapes)}"' for piece in pieces)
