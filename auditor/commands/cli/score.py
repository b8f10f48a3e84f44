"""`audit score` and `audit compare`. Imports wait until a command runs, to keep `audit --help` fast."""

from pathlib import Path
from typing import Any

import click

from auditor.commands.cli.options import all_of
from auditor.errors import AuditError


def _columns(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> tuple[tuple[str, str], ...]:
    from auditor.scoring.readers.columns import ROLES, role_named

    pairs = tuple(
        (role_named(role) or "", name.strip()) for role, _, name in (pair.partition("=") for pair in given)
    )
    if not all(role in ROLES and name for role, name in pairs):
        raise click.BadParameter(f"write ROLE=NAME, where ROLE is one of {', '.join(ROLES)}.")
    return pairs


def _planned(
    context: click.Context, option: click.Parameter, given: str | None
) -> int | tuple[str, ...] | None:
    from auditor.scoring.planned import read_planned

    return None if given is None else read_planned(given)


arm = click.option(
    "--arm",
    metavar="NAME",
    help="Which agent, order or level to take, if there are several. Default for a run: fresh.",
)
selection = all_of(
    click.option(
        "--scorer", metavar="NAME", help="The Inspect scorer, Harbor reward or table column to score by."
    ),
    click.option(
        "--rows",
        metavar="PATH",
        help="Where the rows lie in a JSON document, as a JMESPath such as run.cases.",
    ),
    click.option(
        "--column",
        "columns",
        multiple=True,
        callback=_columns,
        metavar="ROLE=NAME",
        help="A column's name or JMESPath for a role, such as task=meta.id or result=runs[0].ok. Repeatable.",
    ),
    click.option(
        "--planned",
        callback=_planned,
        metavar="TASKS",
        help="The tasks that were meant to run: their number, ids with commas between, or a file of ids.",
    ),
)
planned_trials = click.option(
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
@click.argument("results", type=click.Path(), nargs=-1, required=True)
@arm
@selection
@planned_trials
@_json
@_html
def score(results: tuple[str, ...], as_json: bool, page: Path | None, **given: Any) -> None:
    """Score results strictly, with infra failures as 0, and say where the points went.

    RESULTS is a run folder, a Harbor job, an Inspect log or eval set, the results of SWE-bench,
    Terminal-Bench 1, tau2-bench, promptfoo, EvalPlus, lm-eval, verifiers or Aider, a JUnit report, or any
    CSV, JSON or JSON Lines table. Several are scored as one run.

    \b
    Example:
      audit score jobs/nightly
      audit score results.csv --html score.html
      audit score out.json --rows run.cases --column task=name --column result=grade.ok
    """
    from rich.console import Console

    from auditor.commands.scores import public_score
    from reports.terminal import print_score

    report = public_score(list(map(Path, results)), **given)
    if page:
        from reports.html import render_score

        _write_page(page, render_score(report), *results)
    if as_json:
        click.echo(report.model_dump_json(indent=2))
    else:
        print_score(report, Console(), page)


@click.command()
@click.argument("a", type=click.Path())
@click.argument("b", type=click.Path())
@arm
@click.option("--arm-a", metavar="NAME", help="The same, for A alone.")
@click.option("--arm-b", metavar="NAME", help="The same, for B alone.")
@click.option("--name-a", default="A", metavar="NAME", help="What the report calls A.")
@click.option("--name-b", default="B", metavar="NAME", help="What the report calls B.")
@selection
@planned_trials
@_json
@_html
def compare(
    a: str,
    b: str,
    arm: str | None,
    arm_a: str | None,
    arm_b: str | None,
    name_a: str,
    name_b: str,
    as_json: bool,
    page: Path | None,
    **given: Any,
) -> None:
    """Say whether A or B is better, paired by task, or how two audits' causes differ.

    A and B are anything that `audit score` reads. Of two order audits or certifications, it lists the causes
    that are new in B, mended and unchanged. The exit status is 0 whatever the verdict.

    \b
    Example:
      audit compare agent-a.csv agent-b.csv --html comparison.html
      audit compare audit-runs/before audit-runs/after
    """
    from rich.console import Console

    from auditor.commands.scores import public_comparison
    from reports.terminal import print_comparison

    if name_a.strip() == name_b.strip() or not (name_a.strip() and name_b.strip()):
        raise click.UsageError("Give the two sides two different names.")
    comparison = public_comparison(
        (Path(a), Path(b)), (arm_a or arm, arm_b or arm), (name_a, name_b), **given
    )
    if page:
        from reports.html import render_comparison

        _write_page(page, render_comparison(comparison), a, b)
    if as_json:
        click.echo(comparison.model_dump_json(indent=2))
    else:
        print_comparison(comparison, Console(), page)
