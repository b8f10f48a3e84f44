"""A certificate's checks, and the channel table."""

from reports import task_verdicts
from reports.answers import topics
from reports.document import Channel, Report
from reports.terminal.lines import STYLES, Lines, indented, line, table
from reports.wording import channel_status, listed

_STATUS_STYLES = {"fail": STYLES["bad"], "unknown": STYLES["doubt"]}
_EVIDENCE_SHOWN = 5


def check_lines(report: Report) -> Lines:
    """The checks that pass are left to the page."""
    causes = {text for cause in report.causes for text in (cause.summary, cause.remedy)}
    for check in (check for check in report.checks if check.status != "pass"):
        label = "fails" if check.status == "fail" else "could not tell"
        yield line(f"The check `{check.name}` {label}: ", check.summary, _STATUS_STYLES[check.status])
        evidence = [text for text in check.evidence if text not in causes]
        yield from map(indented, evidence[:_EVIDENCE_SHOWN])
        if len(evidence) > _EVIDENCE_SHOWN:
            yield indented("The report has more evidence.")
        for remedy in [remedy for remedy in check.remedies if remedy not in causes][:_EVIDENCE_SHOWN]:
            yield line("  Remedy: ", remedy)
    if warning := [check.name for check in report.checks if check.warnings]:
        yield line("Warnings: ", f"the report has some on {topics(warning)}.")
    if report.task_verdicts:
        scores = task_verdicts.without_doubtful(report.fresh_score, report.score_without_doubtful)
        yield line("Tasks: ", f"{task_verdicts.tally(report.task_verdicts)} {scores}".strip())


def channel_lines(channels: list[Channel]) -> Lines:
    if channels:
        yield line("Channels from one task to the next:")
        rows = [
            [channel.label, channel_status(channel), f"{channel.detail} {_scope(channel)}".strip()]
            for channel in channels
        ]
        yield from table([], rows, most=None)


def _scope(channel: Channel) -> str:
    return f"(for {listed(channel.tasks, 3)})" if channel.tasks else ""
