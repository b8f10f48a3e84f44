"""Group the findings that one fix would end."""

import networkx as nx

from reports.document import Finding, LeakCause


def _marks(finding: Finding) -> list[object]:
    """Findings that have one of these in common have one cause."""
    carriers = [(resource.kind, resource.name) for resource in finding.resources if resource.kind != "memory"]
    if carriers:
        return list(carriers)
    marks: list[object] = [("sources", frozenset(finding.sources))]
    # Where several tasks do the same to one target through what no probe sees, one fault is likeliest.
    marks.append(("target", finding.target, finding.effect))
    return [*marks, "any task"] if finding.after_any else marks


def causes_of(findings: list[Finding]) -> list[LeakCause]:
    confirmed = [finding for finding in findings if finding.status == "confirmed"]
    groups: nx.utils.UnionFind[object] = nx.utils.UnionFind()
    for finding in confirmed:
        groups.union(finding.id, *_marks(finding))
    causes: dict[object, LeakCause] = {}
    for finding in confirmed:
        cause = causes.setdefault(groups[finding.id], LeakCause(findings=[], remedy=finding.remedy))
        cause.findings.append(finding.id)
    return list(causes.values())
