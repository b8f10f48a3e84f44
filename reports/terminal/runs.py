"""The end of a run: each cause with its remedy, whatever qualifies the verdict, and the verdict."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console

from reports import contacts, drift, infra, known, replays, wording
from reports.answers import enough, run_answer
from reports.causes import ShownCause, causes_with_findings, suspected_findings
from reports.cautions import cautions
from reports.document import Finding, Report
from reports.endings import LABELS, REMEDIES
from reports.publishable import publishable
from reports.terminal.checks import check_lines
from reports.terminal.lines import (
    ROWS_SHOWN,
    STYLES,
    Lines,
    answer_line,
    indented,
    line,
    page_line,
    print_blocks,
    table,
)
from reports.wording import listed, percent, plural

_FINDINGS_SHOWN_OF_A_CAUSE = 3


def print_report(report: Report, console: Console, page: Path | None = None) -> None:
    """`page` is where the HTML report lies."""
    blocks = [
        _size(report),
        _sweep(report),
        _earlier(report),
        _replays(report),
        _infra(report),
        _cautions(report),
        _readings(report),
        *_causes(report),
        check_lines(report),
    ]
    print_blocks([*blocks, _answer(report, page)], console)


def _size(report: Report) -> Lines:
    cost = f", machine cost {wording.money(report.machine_cost.total)}" if report.machine_cost else ""
    sizes = f"{plural(len(report.tasks), 'task')}, {plural(report.executions, 'execution')}"
    yield line(report.name, f": {sizes}{cost}")


def _sweep(report: Report) -> Lines:
    if not (sweep := report.sweep):
        return
    rows = [
        [
            level.arm,
            percent(report.scores[level.arm].pass_rate) if level.arm in report.scores else "",
            percent(level.infra_rate),
            wording.gap(level.minus_first) if level.minus_first else "",
            wording.limits(level.limits),
        ]
        for level in sweep.levels
    ]
    yield line("Levels:")
    yield from table(
        ["level", "score", "infra failures", f"against {sweep.levels[0].arm}", "limits"], rows, most=None
    )
    if sweep.flips:
        yield line("Tasks whose result changes:")
        rows = [[flip.task, *map(percent, flip.pass_rates.values())] for flip in sweep.flips]
        yield from table(["task", *sweep.flips[0].pass_rates], rows)


def _earlier(report: Report) -> Lines:
    if earlier := report.earlier:
        yield line("Since the earlier run", f", {earlier.run} of {earlier.date[:10]}:")
        yield from map(indented, drift.since(earlier))


def _replays(report: Report) -> Lines:
    if differing := replays.differing(report.replays):
        yield line("Recorded trials whose reward or output differs on a new machine:")
        yield from table(["task", "trial", "then", "now", ""], list(map(replays.cells, differing)))


def _infra(report: Report) -> Lines:
    if failures := infra.failures(report):
        yield line("Infra failures:", f" {wording.INFRA_MEANS}")
        rows = [
            [failed.task, LABELS[failed.cause], f"{sum(failed.count_by_arm.values()):,}", failed.evidence]
            for failed in failures
        ]
        yield from table(["task", "cause", "times", "evidence"], rows)
        if not (report.checks or report.sweep):  # those end with a remedy of their own
            for cause in dict.fromkeys(failed.cause for failed in failures):
                yield line("  Remedy: ", REMEDIES[cause])


def _cautions(report: Report) -> Lines:
    if report.flaky:
        yield line("Flaky, whatever the order: ", listed(report.flaky))
    for reason in list(dict.fromkeys(unjudged.reason for unjudged in report.unjudged))[:ROWS_SHOWN]:
        tasks = listed([unjudged.task for unjudged in report.unjudged if unjudged.reason == reason])
        yield line("Could not be judged: ", f"{tasks}. {reason}")
    for caution in cautions(report):
        yield line(f"{caution.label}: ", caution.text, STYLES["doubt"])
    for note in report.notes:
        yield line("Note: ", note)


def _readings(report: Report) -> Lines:
    """The hunt repeats itself, so its like attempts share a row."""
    rows = Counter(
        (
            attempt.task,
            "hunt" if attempt.arm == "hunt" else f"{attempt.arm}, trial {attempt.trial}",
            attempt.outcome,
            listed(list(map(contacts.clause, read)), 1),
        )
        for attempt, read in contacts.readings(report)
    )
    if rows:
        yield line("Attempts that read another task's leftover:")
        counted = [
            [task, f"{arm}, {times} times" if times > 1 else arm, *rest]
            for (task, arm, *rest), times in rows.items()
        ]
        yield from table([], counted)


def _causes(report: Report) -> Iterator[Lines]:
    """A block for each cause, and then one for each suspected finding."""
    causes, suspected = causes_with_findings(report), suspected_findings(report)
    yield from (_cause(shown, known.label(report, shown.cause)) for shown in causes[:ROWS_SHOWN])
    yield _more_in_the_report(len(causes) - ROWS_SHOWN, "more cause")
    yield from map(_suspected, suspected[:ROWS_SHOWN])
    yield _more_in_the_report(len(suspected) - ROWS_SHOWN, "more suspected finding")


def _more_in_the_report(number: int, noun: str) -> Lines:
    if number > 0:
        yield line("", f"The report has {plural(number, noun)}.")


def _cause(shown: ShownCause, label: str) -> Lines:
    cause, findings = shown
    yield line(
        f"{label} of {listed(cause.findings, _FINDINGS_SHOWN_OF_A_CAUSE)}: ",
        cause.summary,
        STYLES["doubt" if cause.known else "bad"],
    )
    if len(findings) > 1 or cause.also_seen_in:
        targets = dict.fromkeys(finding.target for finding in findings)
        unproved = f"; probably also {listed(cause.also_seen_in, 5)}" if cause.also_seen_in else ""
        yield line("  It changes: ", f"{listed(targets, 5)}{unproved}")
    yield line("  Remedy: ", cause.remedy)
    yield from _commands(findings)


def _suspected(finding: Finding) -> Lines:
    yield line(f"Suspected, not proved ({finding.id}): ", finding.summary, STYLES["doubt"])
    yield line("  To prove it: ", finding.remedy)
    yield from _commands([finding])


def _commands(findings: Sequence[Finding]) -> Lines:
    plain = [finding.plain_command for finding in findings if finding.plain_command]
    for command in plain[:_FINDINGS_SHOWN_OF_A_CAUSE] or [findings[0].replay]:
        yield line("  To see it: ", command, "dim")


def _answer(report: Report, page: Path | None) -> Lines:
    if not report.complete:
        yield line("Incomplete: ", "the run was interrupted, so these results are partial.", STYLES["doubt"])
    for reason in report.reasons:
        yield line("Not settled: ", reason)
    for label, text in (
        ("For a task's attempts and output: ", report.explain),
        ("To check the certificate later: ", report.verify),
        ("", publishable(report)),
        ("How much is enough: ", enough(report)),
    ):
        if text:
            yield line(label, text)
    yield from page_line(page)
    answer = run_answer(report)
    if report.verdict == "contaminated":  # what was not audited takes nothing away from a proved leak
        answer = answer._replace(sentence=answer.sentence.removesuffix(wording.scope(report)).strip())
    if report.sweep and report.complete:  # its answer is a yes or a no
        yield line("", answer.question)
    yield answer_line(answer, "Verdict" if report.verdict else "")
