"""What a finding's counts show, in the words that every renderer uses."""

from reports import finding_wording
from reports.document import Finding


def heading(finding: Finding) -> str:
    return "State" if finding.effect == "dirty_start" else "Passes"


def measured(finding: Finding) -> str:
    """Follows the heading. Passes say nothing about a dirty start, so only its tries are counted."""
    if finding.effect != "dirty_start":
        return finding_wording.counts(finding)
    tries = f"tried {finding.after_sources.trials} times, and {finding.alone.trials} alone"
    return f"at its start differs {finding_wording.condition(finding)} ({tries})"


def evidence(finding: Finding) -> str:
    return f"{heading(finding)} {measured(finding)}"
