"""A certificate's checks, and the channel table."""

from collections import defaultdict

from reports import task_verdicts
from reports.document import Channel, Check, Report
from reports.terminal.lines import ROWS_SHOWN, STYLES, Lines, indented, line, table
from reports.wording import channel_status, listed

_STATUS_STYLES = {"pass": STYLES["good"], "fail": STYLES["bad"], "unknown": STYLES["doubt"]}
_EVIDENCE_SHOWN = 5


def check_lines(checks: list[Check], shows_remedies: bool) -> Lines:
    """The evidence of a check that passes is left to the page."""
    for check in checks:
        yield line(f"{check.status:<8} {check.name:<10} ", check.summary, _STATUS_STYLES[check.status])
        details = [
            *(check.evidence if check.status != "pass" else ()),
            *(f"Warning: {warning}" for warning in check.warnings),
        ]
        yield from (indented(f"  {detail}") for detail in details[:_EVIDENCE_SHOWN])
        if len(details) > _EVIDENCE_SHOWN:
            yield indented(f"  and {len(details) - _EVIDENCE_SHOWN:,} more, listed in the report")
        for remedy in check.remedies[:_EVIDENCE_SHOWN] * shows_remedies:
            yield line("    Remedy: ", remedy, "dim")


def task_lines(report: Report) -> Lines:
    """Tasks with the very same problems share their lines."""
    if not report.task_verdicts:
        return
    scores = task_verdicts.without_doubtful(report.fresh_score, report.score_without_doubtful)
    yield line("Tasks: ", f"{task_verdicts.tally(report.task_verdicts)} {scores}".strip())
    alike = defaultdict(list)
    for verdict in task_verdicts.worst_first(report.task_verdicts):
        alike[
            verdict.status,
            tuple((problem.check, problem.reason, problem.remedy) for problem in verdict.problems),
        ].append(verdict.task)
    for (status, problems), tasks in list(alike.items())[:ROWS_SHOWN]:
        yield line(f"{status:<8} ", listed(tasks, 8), _STATUS_STYLES[status])
        for check, reason, remedy in problems[:_EVIDENCE_SHOWN]:
            yield indented(f"  {check}: {reason}")
            yield line("      Remedy: ", remedy, "dim")
    if rest := sum(map(len, list(alike.values())[ROWS_SHOWN:])):
        yield indented(f"and {rest:,} more, listed in the report")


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
