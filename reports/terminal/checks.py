"""A certificate's checks, and the channel table."""

from reports.document import Channel, Check
from reports.terminal.lines import STYLES, Lines, indented, line, table
from reports.wording import listed

_STATUS_STYLES = {"pass": STYLES["good"], "fail": STYLES["bad"], "unknown": STYLES["doubt"]}
_EVIDENCE_SHOWN = 5


def check_lines(checks: list[Check]) -> Lines:
    """The evidence of a check that passes is left to the page."""
    for check in checks:
        yield line(f"{check.status:<8} {check.name:<10} ", check.summary, _STATUS_STYLES[check.status])
        details = [
            *(check.evidence if check.status != "pass" else ()),
            *(f"Warning: {it}" for it in check.warnings),
        ]
        yield from (indented(f"  {detail}") for detail in details[:_EVIDENCE_SHOWN])
        if len(details) > _EVIDENCE_SHOWN:
            yield indented(f"  and {len(details) - _EVIDENCE_SHOWN:,} more, listed in the report")


def channel_lines(channels: list[Channel]) -> Lines:
    if channels:
        yield line("Channels from one task to the next:")
        rows = [
            [it.label, it.status + " (waived)" * it.waived, f"{it.detail} {_scope(it)}".strip()]
            for it in channels
        ]
        yield from table([], rows, most=None)


def _scope(channel: Channel) -> str:
    return f"(for {listed(channel.tasks, 3)})" if channel.tasks else ""
