"""What a finding's counts show, in the words that every renderer uses."""

from reports import finding_wording
from reports.document import Finding


def heading(finding: Finding) -> str:
    return "Dirty starts" if finding.effect == "dirty_start" else "Passes"


def measured(finding: Finding) -> str:
    """Follows the heading. Passes say nothing about a dirty start, so the starts are counted."""
    if finding.effect != "dirty_start":
        return finding_wording.counts(finding)
    after, alone = (
        f"{count.dirty_starts:,} of {count.trials:,}" for count in (finding.after_sources, finding.alone)
    )
    return f"{finding_wording.condition(finding)} {after}, alone {alone}"


def evidence(finding: Finding) -> str:
    return f"{heading(finding)} {measured(finding)}"
