"""Progress on stderr, and the answer on stdout."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from auditor.commands.cli.signals import echo_if_heard
from auditor.model.lanes import Attempt
from auditor.presenting.building import quoted_folder
from reports.document import Report
from reports.known import has_only_known_causes, is_settled
from reports.terminal import print_report
from reports.text import printable, shorten
from reports.wording import plural

EXIT_STATUS = {None: 0, "clean": 0, "certified": 0, "contaminated": 1, "refused": 1, "inconclusive": 3}
_SECONDS_BETWEEN_LINES = 15
_BAR_COLUMNS = 20


@dataclass
class PhaseProgress:
    name: str
    total: int | None
    started: float
    done: int = 0
    latest_at: float = 0
    latest_task: str = ""

    def go_on(self, executions: int | None, pause: float) -> None:
        """With this many more executions, after `pause` seconds that were spent in other phases."""
        self.total = None if executions is None else self.done + executions
        self.started += pause
        self.latest_at += pause

    def describe(self, now: float) -> str:
        if not self.done:
            return f"{self.name}: {plural(self.total, 'execution')}" if self.total else self.name
        if not self.total or self.done > self.total:
            return f"{self.name}: {plural(self.done, 'execution')} in {_duration(now - self.started)}"
        counts = f"{self.name}: {self.done:,} of {self.total:,}"
        # The pace of the whole phase: an agent's attempts are too far apart for a recent window.
        left = (self.latest_at - self.started) / self.done * self.total - (now - self.started)
        return f"{counts}, about {_duration(left)} left" if left >= 1 else counts


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


class Display:
    """A live line on a terminal; plain lines in a log."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.folder: Path | None = None
        self._clock, self._console, self._spinner = clock, Console(stderr=True), Spinner("dots")
        # A CI service may give its log a terminal, or force colour. Redrawing would still litter it.
        self._is_live = self._console.is_interactive and sys.stderr.isatty() and not os.environ.get("CI")
        self._lock = threading.Lock()
        self._last_line = clock()
        self._phase = PhaseProgress("Starting", None, clock())
        self._left_phases: dict[str, tuple[PhaseProgress, float]] = {}
        """By name, each earlier phase and when it was left."""

    @contextmanager
    def showing(self) -> Iterator[None]:
        if not self._is_live:
            yield
            return
        live = Live(console=self._console, get_renderable=self._row, transient=True)
        live.start()
        try:
            yield
        finally:
            with suppress(OSError):  # the terminal may have closed
                live.stop()

    def opened(self, folder: Path) -> None:
        self.folder = folder

    def phase(self, name: str, executions: int | None) -> None:
        """An audit goes back and forth between trying and proving. Only a phase's first start is news."""
        with self._lock:
            now = self._clock()
            self._left_phases[self._phase.name] = self._phase, now
            if name in self._left_phases:
                self._phase, left_at = self._left_phases[name]
                self._phase.go_on(executions, pause=now - left_at)
            else:
                self._phase = PhaseProgress(name, executions, now)
                self._log()

    def attempted(self, attempt: Attempt) -> None:
        with self._lock:
            self._phase.latest_at, self._phase.latest_task = self._clock(), attempt.task
            self._phase.done += 1
            if self._clock() - self._last_line >= _SECONDS_BETWEEN_LINES:
                self._log()

    def tell(self, line: str) -> None:
        self._console.print(Text(printable(line)), soft_wrap=True)

    def _log(self) -> None:
        self._last_line = self._clock()
        if not self._is_live:
            echo_if_heard(printable(self._phase.describe(self._last_line)))

    def _row(self) -> Table:
        phase, row = self._phase, Table.grid(padding=(0, 1))
        words = Text(printable(phase.describe(self._clock())), no_wrap=True)
        room = self._console.width - words.cell_len - _BAR_COLUMNS - 5
        bar = ProgressBar(phase.total, phase.done, width=_BAR_COLUMNS) if phase.total and room >= 0 else ""
        task = shorten(printable(phase.latest_task), room) if room >= 10 else ""
        row.add_row(self._spinner, bar, words, Text(task, style="dim", no_wrap=True))
        return row


def run_and_show(job: Callable[[Display], Report]) -> int:
    """Returns the exit status."""
    display = Display()
    try:
        with display.showing():
            report = job(display)
    except KeyboardInterrupt:
        if display.folder:
            resume = f"The results so far are kept. Go on with: audit resume {quoted_folder(display.folder)}"
            echo_if_heard(printable(resume))
        raise
    assert display.folder is not None
    return show(report, display.folder)


def show(report: Report, folder: Path) -> int:
    print_report(report, Console(), folder / "report.html")
    if has_only_known_causes(report):
        return EXIT_STATUS["clean" if is_settled(report) else "inconclusive"]
    return EXIT_STATUS[report.verdict]


def echo_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))
