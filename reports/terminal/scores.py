"""A score or a comparison."""

from pathlib import Path

from rich.console import Console

from reports import endings, infra, score_wording, wording
from reports.answers import comparison_answer, score_answer
from reports.document import Score
from reports.scores import Comparison, ScoreReport, Side
from reports.terminal.checks import channel_lines
from reports.terminal.lines import STYLES, Lines, answer_line, indented, line, page_line, print_blocks, table
from reports.wording import percent, plural, points

_TONES = {"new": "bad", "mended": "good"}


def print_score(report: ScoreReport, console: Console, page: Path | None = None) -> None:
    spending = (line(f"{label}: ", text) for label, text in score_wording.spending(report))
    blocks = [
        _rates(report),
        _losses(report),
        _infra(report),
        _suspected(report),
        _leads(report),
        _repeats(report),
        spending,
        channel_lines(report.channels),
    ]
    ending = [_warnings(report.warnings), _next_step(report), page_line(page)]
    print_blocks([*blocks, *ending, [answer_line(score_answer(report))]], console)


def print_comparison(comparison: Comparison, console: Console, page: Path | None = None) -> None:
    sides = [*_side(comparison.a), *_side(comparison.b)]
    blocks = [_moved(comparison), _setups(comparison), _power(comparison), _warnings(comparison.warnings)]
    if score_wording.is_about_causes(comparison):
        step = iter([line("Next: ", score_wording.next_step(comparison))])
        blocks = [
            _moved(comparison),
            _setups(comparison),
            _warnings(comparison.warnings),
            _causes(comparison),
            step,
        ]
    print_blocks([sides, *blocks, page_line(page), [answer_line(comparison_answer(comparison))]], console)


def _size(score: Score, arms: list[str]) -> str:
    return f"{wording.size(score)}; {' and '.join(arms)}" if arms else wording.size(score)


def _rates(report: ScoreReport) -> Lines:
    yield line(report.source, f": {report.format}, {_size(report, report.arms)}")
    if report.channels:  # the rewards of a canary job are no score of an agent
        return
    yield line(
        f"Strict pass rate: {percent(report.pass_rate)}", f" (95% interval {wording.interval(report)})"
    )
    yield indented(score_wording.reward(report))
    if report.infra and report.pass_rate_dropping_infra is not None:
        kept = plural(report.trials - report.infra, "trial")
        yield line(
            "With infra failures left out (do not publish this): ",
            f"{percent(report.pass_rate_dropping_infra)} of {kept}",
        )
    if report.pass_rate_after_retries is not None:
        yield line(f"After {score_wording.retries(report)}: ", percent(report.pass_rate_after_retries))
    if harness := report.harness:
        yield line("The harness's figure: ", score_wording.stated(harness))
        if report.infra or harness.rate is None:
            yield indented(harness.rule)


def _losses(report: ScoreReport) -> Lines:
    if report.losses and not report.channels:
        yield line("Where the points went:")
        rows = [
            [endings.label(loss), f"{loss.trials:,}", points(loss.points), wording.listed(loss.tasks, 2)]
            for loss in report.losses
        ]
        yield from table(["why", "trials", "points", "tasks"], rows, most=None)


def _next_step(report: ScoreReport) -> Lines:
    if report.channels or not report.losses:
        return
    if fix := endings.first_fix(report.losses):
        yield line("Fix first: ", " ".join(fix))
    yield line("To see why a trial did not pass: ", score_wording.explain_command(report, report.source))


def _suspected(report: ScoreReport) -> Lines:
    if trials := report.suspected_infra_trials:
        yield line(
            f"{plural(len(trials), 'suspected infra failure')}, ", "which the harness took for wrong answers:"
        )
        yield from table(
            ["task", "cause", "evidence"],
            [[trial.task, endings.LABELS[trial.cause], trial.evidence] for trial in trials],
        )


def _leads(report: ScoreReport) -> Lines:
    for lead in report.leads:
        yield line("Lead: ", lead.summary, STYLES["doubt"])
        yield indented(f"To test it: {lead.command}")
        if advice := score_wording.to_fill_in(lead):
            yield indented(advice)


def _infra(report: ScoreReport) -> Lines:
    if report.infra:
        causes = "; ".join(f"{endings.LABELS[cause]}: {count:,}" for cause, count in infra.by_cause(report))
        yield line(f"{plural(report.infra, 'infra failure')}. ", f"{causes}.")
        yield indented(wording.INFRA_MEANS)
        columns = score_wording.infra_columns(report.infra_trials, report.harness is not None)
        yield from table(list(columns), list(zip(*columns.values(), strict=True)))


def _repeats(report: ScoreReport) -> Lines:
    if len(report.repeats) > 1:
        yield line("Of k trials of a task, any passes (pass@k) and all pass (pass^k):")
        rows = [[str(row.k), percent(row.pass_at_k), percent(row.pass_hat_k)] for row in report.repeats]
        yield from table(["k", "pass@k", "pass^k"], rows)


def _warnings(warnings: list[str]) -> Lines:
    return (line("Warning: ", warning, STYLES["doubt"]) for warning in warnings)


def _side(side: Side) -> Lines:
    yield line(f"{side.name}: {side.source}", f": {_size(side, side.arms)}")
    zeros = f", with {plural(side.infra, 'infra failure')} as 0" if side.infra else ""
    yield indented(f"{percent(side.pass_rate)} (95% interval {wording.interval(side)}){zeros}")


def _causes(comparison: Comparison) -> Lines:
    changed = score_wording.changed_causes(comparison.causes) if comparison.causes else []
    for change, cause in changed:
        sides = ((comparison.a.name, cause.findings_a), (comparison.b.name, cause.findings_b))
        ids = "; ".join(f"{wording.listed(findings, 3)} in {name}" for name, findings in sides if findings)
        yield line(f"{change.capitalize()} ({ids}): ", cause.summary, STYLES[_TONES.get(change, "doubt")])
        if cause.note:
            yield indented(cause.note)
        if cause.findings_b:
            yield line("  Remedy: ", cause.remedy, "dim")


def _moved(comparison: Comparison) -> Lines:
    if moved := comparison.moved:
        yield line("", score_wording.moves(comparison))
        rows = [
            [move.task, percent(move.a), percent(move.b), "infra failure" if move.is_infra else ""]
            for move in moved
        ]
        yield from table(["task", comparison.a.name, comparison.b.name, ""], rows)


def _setups(comparison: Comparison) -> Lines:
    if comparison.drift:
        yield line(f"Drift from {comparison.a.name} to {comparison.b.name}:")
        yield from map(indented, comparison.drift)
    if differences := comparison.setup_differences:
        yield line("Where the manifests differ:")
        rows = [[row.name, row.a or "(unset)", row.b or "(unset)"] for row in differences]
        yield from table(["setting", comparison.a.name, comparison.b.name], rows)


def _power(comparison: Comparison) -> Lines:
    yield line("", score_wording.smallest_gap(comparison))
    yield line("Next: ", score_wording.next_step(comparison))
