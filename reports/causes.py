"""Causes: the findings that one fix would end. Every renderer shows findings in these groups."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

from reports.document import Finding, LeakCause, Report, Resource


class ShownCause(NamedTuple):
    cause: LeakCause
    findings: list[Finding]


def group_by_cause(findings: Sequence[Finding]) -> list[list[Finding]]:
    """The confirmed findings in groups. Those that a new machine does not stop lead, and then the largest."""
    # Importing networkx is slow, and the terminal uses only the rest of this module.
    from networkx.utils import UnionFind

    confirmed = [finding for finding in findings if finding.status == "confirmed"]
    resources = [resource for finding in confirmed for resource in finding.resources]
    carriers = {resource.key for resource in resources}
    patterns = {f"{resource.kind}:{resource.pattern}" for resource in resources if resource.pattern}
    joined: UnionFind[object] = UnionFind()
    for finding in confirmed:
        # Clearing up between tasks does nothing for tasks that overlap, so those are another cause.
        traits = [(finding.timing, trait) for trait in _traits(finding, carriers, patterns)]
        joined.union(finding.id, *traits)
    groups: dict[object, list[Finding]] = {}
    for finding in confirmed:
        groups.setdefault(joined[finding.id], []).append(finding)
    return sorted(groups.values(), key=_urgency, reverse=True)


def _traits(finding: Finding, carriers: set[str], patterns: set[str]) -> list[object]:
    """Findings that have one of these in common have one cause."""
    if not finding.sources:
        return ["the reset"]
    if seen := [resource for resource in finding.resources if resource.kind != "memory"]:
        return [key for resource in seen for key in _carriers_that_hold(resource, carriers, patterns)]
    # Where several tasks do the same to one target through what no probe sees, one fault is likeliest.
    traits: list[object] = [("sources", frozenset(finding.sources)), (finding.target, finding.effect)]
    if finding.after_any:
        traits.append("any task")
    # Memory has a remedy of its own, which would not end a leak that is carried elsewhere.
    is_in_memory = bool(finding.resources)
    traits += [resource.key for resource in finding.resources if resource.is_variable]
    return [(is_in_memory, trait) for trait in traits]


def _carriers_that_hold(resource: Resource, carriers: set[str], patterns: set[str]) -> Iterator[str]:
    """Itself, and each carrier that is a folder above it or a pattern for it. Clearing that clears it too."""
    folders = PurePosixPath(resource.name).parents if resource.kind == "file" else ()
    for key in (resource.key, *(f"file:{folder}" for folder in folders)):
        if key in carriers:
            yield key
        yield from (pattern for pattern in patterns if fnmatchcase(key, pattern))


def _urgency(group: list[Finding]) -> tuple[bool, int]:
    return any(finding.survives_fresh for finding in group), len(group)


def causes_with_findings(report: Report) -> list[ShownCause]:
    by_id = {finding.id: finding for finding in report.findings}
    return [ShownCause(cause, [by_id[name] for name in cause.findings]) for cause in report.causes]


def suspected_findings(report: Report) -> list[Finding]:
    """They belong to no cause, since nothing is known of what would end them."""
    return [finding for finding in report.findings if finding.status == "suspected"]
