"""The commands that run tasks."""

import sys
from typing import Any

import click

from auditor.cli import options


@click.command()
@options.suite
@click.option(
    "--reverse", is_flag=True, expose_value=False, help="Run forward and reversed. This is the default."
)
@options.search
@options.run
def order(out: str | None, dry_run: bool, **given: Any) -> None:
    """Find results that depend on what ran before them.

    SUITE is a TOML file, a folder holding audit.toml, a folder of Harbor tasks, or a JSON or JSON Lines
    task list.

    \b
    Example:
      audit order audit.toml --reverse
      audit order --pytest tests/test_db.py
    """
    import auditor
    from auditor.cli.display import echo_lines, run_and_show
    from auditor.jobs.order import describe_order
    from auditor.jobs.plans import describe_plan

    suite = options.take_suite(given)
    settings = auditor.Options(**options.chosen(given))
    if dry_run:
        echo_lines(describe_plan(suite, settings, *describe_order(suite, settings)))
        return
    sys.exit(run_and_show(lambda display: auditor.order(suite, settings, out=out, progress=display)))


@click.command()
@options.out
@options.include_output
def demo(out: str | None, **given: Any) -> None:
    """Audit a bundled leaky suite. Needs no Docker, network, key or root.

    It exits with 1, as for any contaminated suite.

    \b
    Example:
      audit demo
    """
    import auditor
    from auditor.cli.display import run_and_show
    from auditor.jobs.demo import demo_suite

    settings = auditor.Options(**options.chosen(given))
    sys.exit(run_and_show(lambda display: auditor.order(demo_suite(), settings, out=out, progress=display)))
