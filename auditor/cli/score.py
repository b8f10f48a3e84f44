"""`audit score` and `audit compare`. Imports wait until a command runs, to keep `audit --help` fast."""

from pathlib import Path

import click

from auditor.errors import AuditError

_scorer = click.option(
    "--scorer", metavar="NAME", help="The Inspect scorer, Harbor reward or table column to score by."
)
_trials = click.option(
    "--trials",
    type=click.IntRange(min=1),
    metavar="N",
    help="Trials planned for each task, where the results do not say. Absent ones count as 0.",
)
_json = click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
_html = click.option(
    "--html",
    "page",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also write the report as one web page.",
)


def _write_page(page: Path, html: str, *inputs: str) -> None:
    try:
        if page.exists() and any(map(page.samefile, inputs)):
            raise AuditError(f"--html {page} would overwrite the results. Name another file.")
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(html, encoding="utf-8")
    except OSError as error:
        raise AuditError(f"--html {page} cannot be written: {error.strerror}. Name another file.") from None


@click.command()
@click.argument("results", type=click.Path())
@click.option(
    "--arm", metavar="NAME", help="The arm or agent to score, if there are several. Default for a run: fresh."
)
@_scorer
@_trials
@_json
@_html
def score(
    results: str, arm: str | None, scorer: str | None, trials: int | None, as_json: bool, page: Path | None
) -> None:
    """Score results strictly, with infra failures as 0.

    RESULTS is a run folder, a Harbor job folder, an Inspect log, a SWE-bench report, or a CSV,
    JSON or JSON Lines table with task, trial and pass.

    \b
    Example:
      audit score jobs/nightly
      audit score results.csv --html score.html
    """
    from rich.console import Console

    from auditor.scoring.summary import score_results
    from reports.terminal import print_score

    report = score_results(results, arm=arm, scorer=scorer, trials=trials)
    if page:
        from reports.html import render_score

        _write_page(page, render_score(report), results)
    if as_json:
        click.echo(report.model_dump_json(indent=2))
    else:
        print_score(report, Console(), page)


@click.command()
@click.argument("a", type=click.Path())
@click.argument("b", type=click.Path())
@click.option("--arm", metavar="NAME", help="The arm or agent to take from both. Default for a run: fresh.")
@click.option("--arm-a", metavar="NAME", help="The same, for A alone.")
@click.option("--arm-b", metavar="NAME", help="The same, for B alone.")
@_scorer
@_trials
@_json
@_html
def compare(
    a: str,
    b: str,
    arm: str | None,
    arm_a: str | None,
    arm_b: str | None,
    scorer: str | None,
    trials: int | None,
    as_json: bool,
    page: Path | None,
) -> None:
    """Say whether A or B is better, paired by task.

    A and B are anything that `audit score` reads. The exit status is 0 whatever the verdict.

    \b
    Example:
      audit compare agent-a.csv agent-b.csv --html comparison.html
    """
    from rich.console import Console

    from auditor.scoring.comparison import compare_results
    from reports.terminal import print_comparison

    comparison = compare_results(a, b, arm_a=arm_a or arm, arm_b=arm_b or arm, scorer=scorer, trials=trials)
    if page:
        from reports.html import render_comparison

        _write_page(page, render_comparison(comparison), a, b)
    if as_json:
        click.echo(comparison.model_dump_json(indent=2))
    else:
        print_comparison(comparison, Console(), page)
