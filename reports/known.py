"""What an audit with `--known` says of its causes."""

from reports.document import LeakCause, Report
from reports.wording import plural, sensitivity_in_words, sentences


def new_causes(report: Report) -> list[LeakCause]:
    return [cause for cause in report.causes if not cause.known]


def is_settled(report: Report) -> bool:
    """Whether it would be clean, but for its causes."""
    is_suspected = any(finding.status == "suspected" for finding in report.findings)
    return report.complete and not (report.reasons or is_suspected)


def has_only_known_causes(report: Report) -> bool:
    return report.known is not None and bool(report.causes) and not new_causes(report)


def tally(report: Report) -> str:
    """A sentence, or nothing without `--known` or without a cause."""
    if not (report.known and report.causes):
        return ""
    new = len(new_causes(report))
    known = f"{len(report.causes) - new:,} known from the run of {report.known.date[:10]}"
    if new:
        return f"{plural(new, 'new cause')}, and {known}."
    text = f"No new cause, and {known}."
    if not is_settled(report):
        return f"{text} But what is open could hide a new one."
    return sentences(text, sensitivity_in_words(report))


def label(report: Report, cause: LeakCause) -> str:
    """`Cause`, or with `--known` which kind it is."""
    if not report.known:
        return "Cause"
    return "Known cause" if cause.known else "New cause"
