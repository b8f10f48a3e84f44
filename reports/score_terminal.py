"""A score or a comparison in a terminal. Long lists are cut short; the JSON holds them whole."""

from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from reports.document import Score
from reports.scores import Comparison, InfraTrial, ScoreReport, Settling, Side
from reports.text import printable, shorten
from reports.wording import percent, plural, signed_points

_ROWS_SHOWN = 12
_NAME_COLUMNS = 48
_VERDICTS = {
    "a_better": "A is better.",
    "b_better": "B is better.",
    "not_distinguishable": "Not distinguishable.",
}


def print_score(report: ScoreReport, console: Console) -> None:
    blocks = [_rates(report), _infra(report), _repeats(report), _spending(report), _warnings(report.warnings)]
    _print(blocks, console)


def print_comparison(comparison: Comparison, console: Console) -> None:
    sides = [*_side("A", comparison.a), *_side("B", comparison.b)]
    blocks = [sides, _moved(comparison), _setups(comparison), _warnings(comparison.warnings)]
    _print([*blocks, _verdict(comparison)], console)


def _print(blocks: Iterable[Iterable[Text]], console: Console) -> None:
    paragraphs = [Text("\n").join(lines) for block in blocks if (lines := list(block))]
    console.print(Text("\n\n").join(paragraphs), soft_wrap=True)


def _line(label: str, text: str = "", style: str = "bold") -> Text:
    """Every line is built here: a Text is never parsed as markup."""
    return Text.assemble((printable(label), style), printable(text))


def _table(rows: Sequence[Sequence[str]], left_out: int = 0) -> Iterator[Text]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield _line("", f"  {'  '.join(padded)}".rstrip())
    if left_out > 0:
        yield _line("", f"  and {left_out:,} more, listed by --json")


def _name(text: str) -> str:
    return shorten(printable(text), _NAME_COLUMNS)


def _points(rate: float) -> str:
    return f"{rate * 100:.1f}"


def _size(score: Score, arms: list[str]) -> str:
    size = f"{plural(score.tasks, 'task')}, {plural(score.trials, 'planned trial')}"
    return f"{size}; {' and '.join(arms)}" if arms else size


def _interval(score: Score) -> str:
    return f"95% interval {percent(score.interval[0])} to {percent(score.interval[1])}"


def _rates(report: ScoreReport) -> Iterator[Text]:
    yield _line(report.source, f": {report.format}, {_size(report, report.arms)}")
    yield _line(f"Strict pass rate: {percent(report.pass_rate)}", f" ({_interval(report)})")
    reward = f"{report.reward_sum:,.2f}".rstrip("0").rstrip(".")
    yield _line("", f"  reward {reward} of {report.trials:,}, with infra failures as 0")
    if report.tasks > 1:
        by_task, naive = _points(report.half_width), _points(report.naive_half_width)
        yield _line(
            "", f"  normal approximation: ±{by_task} points by task; ±{naive} if trials were independent"
        )
    if report.infra and report.pass_rate_dropping_infra is not None:
        kept = plural(report.trials - report.infra, "trial")
        yield _line("Dropping infra (flattering): ", f"{percent(report.pass_rate_dropping_infra)} of {kept}")
    if report.pass_rate_after_retries is not None:
        retries = "1 retry" if report.retries == 1 else f"{report.retries:,} retries"
        yield _line(f"After {retries}: ", percent(report.pass_rate_after_retries))
    if harness := report.harness:
        stated = "none stated"
        if harness.rate is not None:
            stated = f"{percent(harness.rate)} of {plural(harness.trials, 'trial')}"
        others = [f"{percent(rate)} of {name}" for name, rate in harness.other_rates.items()]
        yield _line("The harness's figure: ", "; ".join([stated, *others]))
        if report.infra or harness.rate is None:
            yield _line("", f"  {harness.rule}")


def _infra(report: ScoreReport) -> Iterator[Text]:
    if not report.infra:
        return
    causes = ", ".join(f"{count:,} {cause}" for cause, count in report.infra_by_cause.items())
    yield _line(f"{plural(report.infra, 'infra failure')}: ", causes)
    # What the harness scored above 0 is what a reader most needs to see.
    shown = sorted(report.infra_trials, key=lambda trial: -(trial.harness_reward or 0))[:_ROWS_SHOWN]
    columns: dict[str, list[str]] = {
        "task": [_name(trial.task) for trial in shown],
        "trial": [_name(trial.trial.removeprefix(f"{trial.task}__")) for trial in shown],
        "cause": [trial.cause for trial in shown],
        "retried": [_retried(trial) for trial in shown],
        "harness": [_counted_as(trial) for trial in shown] if report.harness else [],
        "evidence": [trial.evidence for trial in shown],
    }
    filled = [[heading, *cells] for heading, cells in columns.items() if any(cells)]
    yield from _table(list(zip(*filled, strict=True)), report.infra - len(shown))


def _retried(trial: InfraTrial) -> str:
    if not trial.retries:
        return ""
    ending = "infra" if trial.reward_after_retries is None else f"reward {trial.reward_after_retries:g}"
    return f"{trial.retries}×, {ending}"


def _counted_as(trial: InfraTrial) -> str:
    return "drops it" if trial.harness_reward is None else f"counts {trial.harness_reward:g}"


def _repeats(report: ScoreReport) -> Iterator[Text]:
    if len(report.repeats) > 1:
        yield _line("Of k trials of a task, any passes (pass@k) and all pass (pass^k):")
        rows = [[str(row.k), percent(row.pass_at_k), percent(row.pass_hat_k)] for row in report.repeats]
        yield from _table([["k", "pass@k", "pass^k"], *rows])


def _spending(report: ScoreReport) -> Iterator[Text]:
    for label, spending, digits in (("Mean tokens: ", report.tokens, 0), ("Mean cost: ", report.cost, 4)):
        if spending:
            over = f"over {plural(spending.trials, 'trial')} with a figure and no infra failure"
            yield _line(label, f"{spending.mean:,.{digits}f}, {over}")
    if report.successes_per_million_tokens is not None:
        yield _line("Successes per million tokens: ", f"{report.successes_per_million_tokens:,.2f}")


def _warnings(warnings: list[str]) -> Iterator[Text]:
    return (_line("Warning: ", warning, "bold yellow") for warning in warnings)


def _side(name: str, side: Side) -> Iterator[Text]:
    yield _line(f"{name}: {side.source}", f": {_size(side, side.arms)}")
    infra = f", with {plural(side.infra, 'infra failure')} as 0" if side.infra else ""
    yield _line("", f"  {percent(side.pass_rate)} ({_interval(side)}){infra}")


def _moved(comparison: Comparison) -> Iterator[Text]:
    moved = comparison.moved
    if moved:
        for_a = sum(task.a > task.b for task in moved)
        yield _line(f"{plural(len(moved), 'task')} moved: ", f"{for_a:,} for A, {len(moved) - for_a:,} for B")
        rows = [[_name(task.task), percent(task.a), percent(task.b)] for task in moved[:_ROWS_SHOWN]]
        yield from _table([["task", "A", "B"], *rows], len(moved) - len(rows))


def _setups(comparison: Comparison) -> Iterator[Text]:
    if differences := comparison.setup_differences:
        yield _line("Where the manifests differ:")
        rows = [
            [_name(row.name), row.a or "(unset)", row.b or "(unset)"] for row in differences[:_ROWS_SHOWN]
        ]
        yield from _table([["setting", "A", "B"], *rows], len(differences) - len(rows))


def _verdict(comparison: Comparison) -> Iterator[Text]:
    low, high = map(signed_points, comparison.interval)
    yield _line(
        f"{_VERDICTS[comparison.verdict]} ",
        f"A minus B is {signed_points(comparison.difference)} points (95% interval {low} to {high}), "
        f"paired over {plural(comparison.tasks, 'task')}.",
    )
    if comparison.tasks > 1:
        yield _line("", f"  normal approximation: ±{_points(comparison.half_width)} points")
    if comparison.smallest_detectable is None:
        yield _line("", "  smallest detectable difference: none, with so few tasks")
    else:
        detectable = _points(comparison.smallest_detectable)
        yield _line("", f"  smallest detectable difference: {detectable} points, found 80% of the time")
    if comparison.to_settle:
        yield _line("", f"  {_settling(comparison.to_settle)}")


def _settling(settling: Settling) -> str:
    goal = f"to settle a gap of {_points(settling.gap)} points"
    tasks = plural(settling.tasks, "task")
    if settling.trials_per_task is None:
        return f"{goal}: about {tasks}; more trials of these tasks would not be enough"
    trials = plural(settling.trials_per_task, "trial")
    return f"{goal}: at least {trials} per task on each side, or about {tasks}"
