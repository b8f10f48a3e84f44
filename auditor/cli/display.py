"""Progress on stderr, and the answer on stdout."""

import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import click
from rich import progress as bars
from rich.console import Console

from auditor.presenting.building import quoted_folder
from auditor.running.lanes import Attempt
from reports.document import Report
from reports.terminal import print_report
from reports.text import printable

EXIT_STATUS = {None: 0, "clean": 0, "certified": 0, "contaminated": 1, "refused": 1, "inconclusive": 3}
_SECONDS_BETWEEN_LINES = 15


class Display:
    """A live bar on a terminal; plain lines in a log."""

    def __init__(self) -> None:
        self.console = Console(stderr=True)
        self.folder: Path | None = None
        self.bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("{task.fields[latest]}", markup=False, style="dim"),
            console=self.console,
            transient=True,
            disable=not self.console.is_interactive,
        )
        self._row = self.bar.add_task("", total=None, latest="")
        self._lock = threading.Lock()
        self._last_line = time.monotonic()

    def opened(self, folder: Path) -> None:
        self.folder = folder

    def phase(self, name: str, executions: int | None) -> None:
        with self._lock:
            self.bar.remove_task(self._row)
            self._row = self.bar.add_task(name, total=executions, latest="")
            self._log(name + (f": {executions:,} executions" if executions else ""))

    def attempted(self, attempt: Attempt) -> None:
        with self._lock:
            self.bar.update(self._row, advance=1, latest=printable(attempt.task)[-40:])
            (row,) = self.bar.tasks
            if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
                total = f" of {row.total:,.0f}" if row.total else ""
                left = f", about {row.time_remaining:,.0f} s left" if row.time_remaining else ""
                self._log(f"{row.description}: {row.completed:,.0f}{total}{left}")

    def _log(self, line: str) -> None:
        self._last_line = time.monotonic()
        if self.bar.disable:
            click.echo(line, err=True)


def run_and_show(job: Callable[[Display], Report]) -> int:
    """Returns the exit status."""
    display = Display()
    try:
        if display.bar.disable:
            report = job(display)
        else:
            with display.bar:
                report = job(display)
    except KeyboardInterrupt:
        if display.folder:
            click.echo(f"Nothing is lost. Go on with: audit resume {quoted_folder(display.folder)}", err=True)
        raise
    assert display.folder is not None
    return show(report, display.folder)


def show(report: Report, folder: Path) -> int:
    echo_lines([f"Report: {folder / 'report.html'}"])
    print_report(report, Console(highlight=False))
    return EXIT_STATUS[report.verdict]


def echo_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))
