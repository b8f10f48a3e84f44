"""`audit watch`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from auditor.commands.cli import options, score
from auditor.commands.cli.signals import echo_if_heard
from auditor.errors import AuditError

_INCONCLUSIVE = 3


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
@click.option(
    "--results",
    type=click.Path(),
    metavar="PATH",
    help="Where the command writes its results. Those of Harbor, SWE-bench and Inspect are found unasked.",
)
@score.arm
@score.selection
@score.planned_trials
@options.out
def watch(command: tuple[str, ...], results: str | None, out: str | None, **given: Any) -> None:
    """Audit one ordinary run of your harness, with no extra attempt.

    It runs COMMAND unchanged, and watches its Docker containers: what they share, and what is killed for
    memory. With a harness other than Harbor, SWE-bench or Inspect, label each container audit.task=ID.

    A command that fails keeps its exit status. Otherwise it is 0 for clean, and 3 for inconclusive.

    \b
    Example:
      audit watch -- harbor run -p tasks -a terminus-2 -m openai/gpt-5
      audit watch --results results.csv -- python my_harness.py
    """
    from auditor.commands.watch import watch

    folder, status = watch(command, results, out, given, echo_if_heard)
    try:
        is_clean = show_watch(folder, is_after_command=True)
    except AuditError as error:
        if not status:
            raise
        echo_if_heard(f"Error: {error}")
    sys.exit(status or (0 if is_clean else _INCONCLUSIVE))


def show_watch(
    folder: Path, results: Path | None = None, is_after_command: bool = False, **given: Any
) -> bool:
    """Returns whether the run is clean. The standard output is the command's, if there was one."""
    from rich.console import Console

    from auditor.commands.watch_report import print_watch, report_on_watch

    report = report_on_watch(folder, results, given)
    with suppress(OSError):  # the terminal may have closed
        print_watch(report, Console(stderr=is_after_command), folder / "report.html")
    return report.verdict == "clean"
