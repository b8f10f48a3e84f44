"""The report in a terminal. The answer comes last, where the reader's eye is."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from reports import wording
from reports.document import Finding, Report, Score
from reports.text import printable

_VERDICT_STYLES = {"clean": "bold green", "contaminated": "bold red", "inconclusive": "bold yellow"}
_NAMES_SHOWN = 20


def print_report(report: Report, console: Console) -> None:
    blocks = [_scores(report), _limits(report), _verdict(report), *map(_finding, report.findings)]
    paragraphs = [Text("\n").join(lines) for block in blocks if (lines := list(block))]
    console.print(Text("\n\n").join(paragraphs), soft_wrap=True)


def _line(label: str, text: str = "", style: str = "bold") -> Text:
    """Every line is built here: a Text is never parsed as markup."""
    return Text.assemble((printable(label), style), printable(text))


def _scores(report: Report) -> Iterator[Text]:
    size = f"{wording.plural(len(report.tasks), 'task')}, {wording.plural(report.executions, 'execution')}"
    yield _line(report.name, f": {size}")
    rows = list(report.scores.items())
    if report.fresh_score:
        rows.append(("honest score", report.fresh_score))
    width = max((len(arm) for arm, _ in rows), default=0)
    for arm, score in rows:
        yield _line(f"  {arm:<{width}}  ", _rates(score), style="")
    if gap := report.reused_minus_fresh:
        low, high = map(wording.signed_points, gap.interval)
        difference = wording.signed_points(gap.difference)
        yield _line("", f"  reused minus fresh: {difference} points ({low} to {high})")


def _rates(score: Score) -> str:
    strict = f"{wording.percent(score.pass_rate):>5}  ({wording.interval(score)})"
    if not score.infra:
        return strict
    dropping = score.pass_rate_dropping_infra
    flattering = "undefined" if dropping is None else wording.percent(dropping)
    infra = wording.plural(score.infra, "infra failure")
    return f"{strict}  {infra} counted as 0; flattering rate, dropping infra: {flattering}"


def _limits(report: Report) -> Iterator[Text]:
    if report.coverage is not None:
        yield _line("Coverage: ", f"{wording.percent(report.coverage)} of (leftover, task) exposures tested")
    if report.flaky:
        yield _line("Flaky, whatever the order: ", _names(report.flaky))
    if report.unjudged:
        yield _line("Could not be judged: ", _names([unjudged.task for unjudged in report.unjudged]))
    if report.manifest and report.manifest.not_audited:
        yield _line("Not audited: ", _names(list(report.manifest.not_audited)))
    if report.blind_spots:
        yield _line("Blind spots: ", f"{len(report.blind_spots)}, listed in the report")
    for host in wording.local_hosts(report):
        yield _line("Local machine: ", f"the result holds for this host ({host})")
    for note in report.notes:
        yield _line("Note: ", note)


def _names(tasks: list[str]) -> str:
    shown = ", ".join(tasks[:_NAMES_SHOWN])
    return f"{shown} and {len(tasks) - _NAMES_SHOWN:,} more" if len(tasks) > _NAMES_SHOWN else shown


def _verdict(report: Report) -> Iterator[Text]:
    if not report.complete:
        yield _line("Incomplete: ", "the run was interrupted, so these results are partial.", "bold yellow")
    for reason in report.reasons:
        yield _line("Open: ", reason)
    answer = wording.answer(report)
    if report.points_at_stake:
        answer += f" Points at stake: {wording.points(report.points_at_stake)}."
    style = _VERDICT_STYLES.get(report.verdict or "", "bold")
    yield _line(f"Verdict: {report.verdict or 'none'}. ", answer, style)


def _finding(finding: Finding) -> Iterator[Text]:
    label = f"{finding.id} ({finding.status} {wording.spaced(finding.effect)}): "
    yield _line(label, finding.summary, "bold red" if finding.status == "confirmed" else "bold yellow")
    yield _line("  Passes: ", wording.counts(finding), "dim")
    if finding.survives_fresh:
        yield _line("  Survives fresh: ", "a new machine does not stop it", "dim")
    yield _line("  Remedy: ", finding.remedy, "dim")
    yield _line("  Replay: ", finding.replay, "dim")
