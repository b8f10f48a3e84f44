"""Groups findings by what would fix them, so that the reader starts with the fix that is worth most."""

from collections import defaultdict

from reports.carriers import carrier_key
from reports.document import Finding


def rank_fixes(findings: list[Finding]) -> list[list[Finding]]:
    """Findings with the same sources and carriers, together.

    Confirmed ones lead; then those that a new machine does not stop; then those with most targets.
    """
    groups: dict[object, list[Finding]] = defaultdict(list)
    for finding in findings:
        carriers = frozenset(map(carrier_key, finding.resources))
        groups[finding.status, frozenset(finding.sources), carriers].append(finding)
    return sorted(groups.values(), key=_urgency, reverse=True)


def _urgency(group: list[Finding]) -> tuple[bool, bool, int]:
    return group[0].status == "confirmed", any(finding.survives_fresh for finding in group), len(group)
