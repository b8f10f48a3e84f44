"""Whether findings of two runs have one cause.

Audits differ in which pair of tasks they prove, so a named carrier counts for more than the tasks do. In
doubt a finding is new, since a CI job would otherwise pass over a new leak.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from reports.carriers import carrier_key
from reports.document import Finding, Resource

_WHOLE_PROCESSES = ("pytest", "the harness", "Inspect", "Harbor")
"""A carrier in memory has one of these names where nothing says which part of that memory it is."""


def is_among(finding: Finding, earlier: Sequence[Finding]) -> bool:
    """Whether the remedies of the earlier findings would end this one too."""
    # A leak that has come to outlive its machine needs another remedy.
    alike = [
        other
        for other in earlier
        if other.timing == finding.timing
        and bool(other.sources) == bool(finding.sources)
        and other.survives_fresh >= finding.survives_fresh
    ]
    carriers = _named_carriers(finding)
    if carriers and all(any(_holds(other, carrier, finding) for other in alike) for carrier in carriers):
        return True
    return any(_is_same_by_tasks(finding, other) for other in alike)


def _named_carriers(finding: Finding) -> list[Resource]:
    return [
        resource
        for resource in finding.resources
        if not (resource.kind == "memory" and resource.name in _WHOLE_PROCESSES)
    ]


def _holds(other: Finding, carrier: Resource, finding: Finding) -> bool:
    theirs = _named_carriers(other)
    if carrier_key(carrier) in map(carrier_key, theirs):
        return True
    # A folder or a glob may be as wide as /tmp, so by itself it does not make a leak an old one.
    is_related = bool(other.after_any) or other.target == finding.target or _shares_sources(finding, other)
    return is_related and any(_lies_in(carrier, their) for their in theirs)


def _lies_in(inner: Resource, outer: Resource) -> bool:
    if inner.kind != outer.kind:
        return False
    folders = map(str, PurePosixPath(inner.name).parents) if inner.kind == "file" else ()
    return any(
        name == outer.name or (outer.pattern is not None and fnmatchcase(name, outer.pattern))
        for name in (inner.name, *folders)
    )


def _shares_sources(finding: Finding, other: Finding) -> bool:
    others = {*other.sources, *other.also_left_by}
    return not others.isdisjoint((*finding.sources, *finding.also_left_by))


def _is_same_by_tasks(finding: Finding, other: Finding) -> bool:
    has_same_sources = set(finding.sources) == set(other.sources)
    has_same_target = (finding.target, finding.effect) == (other.target, other.effect)
    own, theirs = _named_carriers(finding), _named_carriers(other)
    if own and theirs:  # one run may name a folder, or a port with its process, and the other a part
        overlap = any(_lies_in(their, carrier) for carrier in own for their in theirs)
        return overlap and has_same_sources and has_same_target
    if finding.resources and other.resources and _is_in_memory(finding) != _is_in_memory(other):
        return False
    suspected, their_suspected = (
        {carrier_key(carrier) for carrier in (*_named_carriers(each), *each.likely_carriers)}
        for each in (finding, other)
    )
    if suspected and their_suspected and suspected.isdisjoint(their_suspected):
        return False
    if finding.after_any and other.after_any:
        return True
    if own or theirs:
        return has_same_sources and (has_same_target or bool(suspected & their_suspected))
    if not finding.sources:
        return has_same_target
    are_examples = not (finding.is_least or other.is_least)
    return has_same_sources or (has_same_target and are_examples)


def _is_in_memory(finding: Finding) -> bool:
    return finding.resources[0].kind == "memory"
