"""The phrases that renderers share, so that a figure reads the same wherever it appears."""

import math

from reports.document import Count, Finding, Report, Score


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def percent(share: float) -> str:
    """Never rounds to none or to all: 99.96% coverage is not 100%."""
    shown = min(max(share, 0.001), 0.999) if 1e-9 < share < 1 - 1e-9 else abs(share)
    return f"{shown * 100:.1f}".removesuffix(".0") + "%"


def points(value: float) -> str:
    return "under 0.1" if 0 < value < 0.05 else f"{value:.1f}".removesuffix(".0")


def signed_points(share: float) -> str:
    return "0" if abs(share) < 0.0005 else f"{share * 100:+.1f}"


def interval(score: Score) -> str:
    low, high = score.interval
    return f"{percent(low)} to {percent(high)}"


def spaced(identifier: str) -> str:
    return identifier.replace("_", " ")


def passes(count: Count) -> str:
    if not count.trials:
        return "not run"
    tally = f"{count.passes} of {count.trials}"
    # A leak may move a partial reward while neither side passes.
    if math.isclose(count.mean_reward, count.passes / count.trials, abs_tol=0.005):
        return tally
    return f"{tally} (mean reward {count.mean_reward:.2f})"


def missing_source(finding: Finding) -> str:
    """What stands in for the sources of a finding that has none."""
    return "the reset alone" if finding.status == "confirmed" else "no source found"


def condition(finding: Finding) -> str:
    """What `after_sources` was measured under."""
    if finding.sources:
        return "after the source" if len(finding.sources) == 1 else "after the sources"
    return "after the reset" if finding.status == "confirmed" else "on a used machine"


def counts(finding: Finding) -> str:
    return f"{condition(finding)} {passes(finding.after_sources)}, alone {passes(finding.alone)}"


def answer(report: Report) -> str:
    """The verdict in one sentence."""
    if report.verdict == "contaminated":
        targets = {finding.target for finding in report.findings if finding.status == "confirmed"}
        return f"What ran before changes the result of {plural(len(targets), 'task')}."
    if report.verdict == "clean":
        return "No result was found to depend on what ran before it."
    if report.verdict == "inconclusive":
        return "No leak is confirmed, but the audit could not rule one out."
    return "This run reached no verdict."


def local_hosts(report: Report) -> list[str]:
    """The hosts that the result is tied to, because a local machine is a view of its host."""
    machines = report.manifest.machines if report.manifest else []
    return sorted({machine.host or machine.pinned_to for machine in machines if machine.kind == "local"})
