"""The report of a run."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console

from reports import contacts, drift, evidence, finding_wording, infra, known, replays, wording
from reports.answers import enough, run_answer
from reports.causes import ShownCause, causes_with_findings, suspected_findings
from reports.cautions import cautions
from reports.document import Finding, Report, Score
from reports.publishable import publishable
from reports.terminal.checks import channel_lines, check_lines, task_lines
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
        _scores(report),
        _sweep(report),
        _earlier(report),
        _replays(report),
        _infra(report),
        _limits(report),
        _readings(report),
        *_causes(report),
        channel_lines(report.channels),
        check_lines(report.checks, shows_remedies=not report.task_verdicts),
        task_lines(report),
    ]
    print_blocks([*blocks, page_line(page), _answer(report)], console)


def _scores(report: Report) -> Lines:
    yield line(
        report.name, f": {plural(len(report.tasks), 'task')}, {plural(report.executions, 'execution')}"
    )
    scores = dict(report.scores)
    if report.fresh_score and report.kind != "rerun":
        scores["strict pass rate"] = report.fresh_score
    yield from table([], [_rates(arm, score) for arm, score in scores.items()], most=None)
    if report.reused_minus_fresh:
        yield indented(f"reused minus fresh: {wording.gap(report.reused_minus_fresh)}")


def _rates(arm: str, score: Score) -> list[str]:
    strict = [arm, f"{percent(score.pass_rate):>5}", f"({wording.interval(score)})"]
    if not score.infra:
        return [*strict, ""]
    dropping = score.pass_rate_dropping_infra
    flattering = "undefined" if dropping is None else percent(dropping)
    counted = f"{plural(score.infra, 'infra failure')} counted as 0"
    return [*strict, f"{counted}; flattering rate, dropping infra: {flattering}"]


def _sweep(report: Report) -> Lines:
    if not (sweep := report.sweep):
        return
    rows = [
        [
            level.arm,
            percent(level.infra_rate),
            wording.gap(level.minus_first) if level.minus_first else "",
            wording.limits(level.limits),
        ]
        for level in sweep.levels
    ]
    yield line("Levels:")
    yield from table(["level", "infra", f"score minus {sweep.levels[0].arm}", "limits"], rows, most=None)
    if sweep.flips:
        yield line("Tasks whose result changes:")
        rows = [[flip.task, *map(percent, flip.pass_rates.values())] for flip in sweep.flips]
        yield from table(["task", *sweep.flips[0].pass_rates], rows)


def _earlier(report: Report) -> Lines:
    if earlier := report.earlier:
        yield line("The earlier run", f", {earlier.run} of {earlier.date[:10]}:")
        yield from table([], [_rates(arm, score) for arm, score in earlier.scores.items()], most=None)
        yield indented(f"now minus then ({earlier.compared_arm}): {wording.gap(earlier.fresh_minus_earlier)}")
        yield from map(indented, drift.since(earlier))


def _replays(report: Report) -> Lines:
    if differing := replays.differing(report.replays):
        yield line("Recorded trials that went otherwise on a new machine:")
        yield from table(["task", "trial", "then", "now", ""], list(map(replays.cells, differing)))


def _infra(report: Report) -> Lines:
    if failures := infra.failures(report):
        yield line("Infra failures:", f" {wording.INFRA_MEANS}")
        rows = [
            [failed.task, failed.cause, f"{sum(failed.count_by_arm.values()):,}", failed.evidence]
            for failed in failures
        ]
        yield from table(["task", "cause", "times", "evidence"], rows)


def _limits(report: Report) -> Lines:
    if report.coverage is not None and not report.tasks_apart:
        yield line("Coverage: ", f"{percent(report.coverage)}. {wording.COVERAGE_MEANS}")
    if report.sensitivity is not None:
        figure = f"{wording.sensitivity(report)}. {wording.SENSITIVITY_MEANS}"
        yield line("Sensitivity: ", wording.sentences(figure, wording.finer_sensitivity(report)))
    if report.hunt and report.hunt.extras:
        yield line("Extras: ", wording.extras(report.hunt))
    if report.contacts:
        telling = sum(map(contacts.is_telling, report.contacts))
        minor = len(report.contacts) - telling
        yield line(
            "Contacts: ",
            f"{telling:,} with another task's leftover and {minor:,} minor, listed in the report",
        )
    if report.flaky:
        yield line("Flaky, whatever the order: ", listed(report.flaky))
    for reason in list(dict.fromkeys(unjudged.reason for unjudged in report.unjudged))[:ROWS_SHOWN]:
        tasks = listed([unjudged.task for unjudged in report.unjudged if unjudged.reason == reason])
        yield line("Could not be judged: ", f"{tasks}. {reason}")
    for caution in cautions(report):
        yield line(f"{caution.label}: ", caution.text, STYLES["doubt"])
    if report.blind_spots:
        yield line("Blind spots: ", f"{len(report.blind_spots)}, listed in the report")
    for host in wording.local_hosts(report):
        yield line("Local machine: ", f"the result holds for this host ({host})")
    if report.machine_cost:
        yield line("Machine cost: ", wording.money(report.machine_cost.total))
    if report.certificate:
        yield line("Digest: ", report.certificate.digest)
    if report.verify:
        yield line("To check it later: ", report.verify)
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


def _more_in_the_report(number: int, noun: str, indent: str = "") -> Lines:
    if number > 0:
        yield line("", f"{indent}The report has {plural(number, noun)}.")


def _cause(shown: ShownCause, label: str) -> Lines:
    cause, findings = shown
    yield line(
        f"{label} of {listed(cause.findings, _FINDINGS_SHOWN_OF_A_CAUSE)}: ",
        cause.summary,
        STYLES["doubt" if cause.known else "bad"],
    )
    yield line("  Remedy: ", cause.remedy)
    for finding in findings[:_FINDINGS_SHOWN_OF_A_CAUSE]:
        yield line(f"  {_heading(finding)}: ", finding_wording.chain(finding))
        if finding.summary != cause.summary:
            yield indented(f"  {finding.summary}")
        yield line(f"    {evidence.heading(finding)}: ", evidence.measured(finding), "dim")
        if finding.survives_fresh:
            yield line("    Survives fresh: ", "a new machine does not stop it", "dim")
        yield from _commands(finding, "    ")
    yield from _more_in_the_report(len(findings) - _FINDINGS_SHOWN_OF_A_CAUSE, "more such finding", "  ")
    if cause.also_seen_in:
        yield line("  Also seen, unproved: ", listed(cause.also_seen_in, ROWS_SHOWN), "dim")


def _suspected(finding: Finding) -> Lines:
    yield line(f"{_heading(finding)}: ", finding.summary, STYLES["doubt"])
    yield line(f"  {evidence.heading(finding)}: ", evidence.measured(finding), "dim")
    yield line("  To prove it: ", finding.remedy, "dim")
    yield from _commands(finding, "  ")


def _commands(finding: Finding, indent: str) -> Lines:
    yield line(f"{indent}Replay: ", finding.replay, "dim")
    if finding.plain_command:
        yield line(f"{indent}With pytest alone: ", finding.plain_command, "dim")


def _heading(finding: Finding) -> str:
    return f"{finding.id} ({finding.status} {wording.spaced(finding.effect)})"


def _answer(report: Report) -> Lines:
    if not report.complete:
        yield line("Incomplete: ", "the run was interrupted, so these results are partial.", STYLES["doubt"])
    for reason in report.reasons:
        yield line("Open: ", reason)
    for label, text in (
        ("For a task's attempts and output: ", report.explain),
        ("May be published: ", publishable(report)),
        ("How much is enough: ", enough(report)),
    ):
        if text:
            yield line(label, text)
    answer = run_answer(report)
    if at_risk := report.certificate.points_at_risk if report.certificate else report.points_at_stake:
        answer = answer._replace(
            sentence=f"{answer.sentence} Points at risk: {wording.points(at_risk)} of 100."
        )
    yield answer_line(answer, "Verdict" if report.verdict else "")
