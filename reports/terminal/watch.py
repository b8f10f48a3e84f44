"""The report of a watch."""

from pathlib import Path

from rich.console import Console

from reports import contacts, infra, watching, wording
from reports.answers import run_answer
from reports.document import WATCHED_ARM, Report, Watch
from reports.endings import LABELS, REMEDIES
from reports.terminal.lines import Lines, answer_line, indented, line, page_line, print_blocks
from reports.wording import listed, percent, task_name

_SHOWN = 5


def print_watch(report: Report, console: Console, page: Path | None = None) -> None:
    assert report.watch
    ending = [*page_line(page), answer_line(run_answer(report), "Verdict")]
    print_blocks([_score(report), _sharing(report, report.watch), _open(report), ending], console)


def _score(report: Report) -> Lines:
    if not (score := report.scores.get(WATCHED_ARM)):
        return
    details = f" (95% interval {wording.interval(score)}; {wording.size(score)})"
    yield line(f"Strict pass rate: {percent(score.pass_rate)}", details)
    for cause, _ in infra.by_cause(score):
        tasks = dict.fromkeys(attempt.task for attempt in report.attempts if attempt.cause == cause)
        yield indented(f"{LABELS[cause]}, counted as 0: {listed(tasks, _SHOWN)}. {REMEDIES[cause]}")


def _sharing(report: Report, watch: Watch) -> Lines:
    harmful = [shared for shared in watch.shared if shared.exposed]
    for shared in harmful[:_SHOWN]:
        exposed = listed(list(map(task_name, watching.tasks_of(report, shared.exposed))), _SHOWN)
        yield line(watching.sharing(shared), f" Another trial could have reached {exposed}.")
    if len(harmful) > _SHOWN:
        yield indented(f"and {len(harmful) - _SHOWN:,} more, in the report")
    direct = [contact for contact in report.contacts if not contact.indirect]
    for contact in sorted(direct, key=lambda contact: not contacts.is_read(contact))[:_SHOWN]:
        yield indented(f"The task {task_name(contact.task)} {contacts.clause(contact)}.")
    for step in watch.before_rerun[:_SHOWN]:
        yield line("To do: ", step)
    if watch.rerun:
        yield line("Run those again, with nothing shared: ", watch.rerun)


def _open(report: Report) -> Lines:
    for code, reason in zip(report.reason_codes, report.reasons, strict=True):
        if code != "shared" or not (report.watch and report.watch.exposed):
            yield line("", reason)
