"""The commands that run tasks."""

import sys
from typing import Any

import click

from auditor.commands.cli import options


@click.command()
@options.suite
@click.option(
    "--reverse", is_flag=True, expose_value=False, help="Run forward and reversed. This is the default."
)
@options.quick
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="ID",
    help="Start from this known victim, and look only for its sources. Repeatable.",
)
@click.option(
    "--known",
    type=click.Path(),
    metavar="RUN",
    help="List this run's causes as known, and exit with 1 only for new ones. A folder or its report.json.",
)
@options.search
@options.run
def order(out: str | None, dry_run: bool, **given: Any) -> None:
    """Find results that depend on what ran before them.

    The tasks run in both orders, on reused and on new machines, and then each runs straight after those
    whose leftovers it looks at. A result that differs from the task's results alone is proved by new runs.

    SUITE is a TOML file, a folder holding audit.toml, a folder of Harbor tasks, a file of SWE-bench
    instances, a dataset's .audit.toml, or a JSON or JSON Lines task list.

    \b
    Example:
      audit order audit.toml --reverse
      audit order audit.toml --quick --within 10m
      audit order audit.toml --known accepted/report.json
      audit order --pytest tests/unit tests/db -- -m "not slow"
    """
    import auditor
    from auditor.commands.audits import known_findings
    from auditor.commands.cli.display import echo_lines, run_and_show
    from auditor.commands.order import describe_dry_run
    from reports.wording import plural

    suite = options.take_suite(given)
    settings = auditor.Options(**options.chosen(given))
    if dry_run:
        known = None if settings.known is None else known_findings(settings.known, suite)
        echo_lines(describe_dry_run(suite, settings))
        if known:
            echo_lines(
                [f"Known from the run of {known.date[:10]}: {plural(len(known.findings), 'finding')}."]
            )
        return
    sys.exit(run_and_show(lambda display: auditor.order(suite, settings, out=out, progress=display)))


@click.command()
@options.out
@options.include_output
@options.quick
def demo(out: str | None, **given: Any) -> None:
    """Audit a bundled leaky suite. Needs no Docker, network, key or root.

    It exits with 1, as for any contaminated suite.

    \b
    Example:
      audit demo
    """
    import auditor
    from auditor.commands.cli.display import run_and_show
    from auditor.commands.demo import demo_suite

    settings = auditor.Options(jobs=4, **options.chosen(given))
    sys.exit(run_and_show(lambda display: auditor.order(demo_suite(), settings, out=out, progress=display)))


@click.command()
@options.suite
@options.run
@options.accept
def rerun(out: str | None, dry_run: bool, accepted: tuple[str, ...], **given: Any) -> None:
    """Score a suite with a new machine for every attempt.

    SUITE may also be a run folder: that run is repeated from its record, and the report says what has
    drifted and shows the old score beside the new. The default is 3 trials.

    \b
    Example:
      audit rerun audit.toml --trials 5 --agent ./agent.sh
      audit rerun tasks --agent replay:jobs/nightly
      audit rerun audit-runs/nightly
    """
    import auditor
    from auditor.commands.cli.display import echo_lines, run_and_show
    from auditor.commands.plans import describe_fresh
    from auditor.commands.rerun import DEFAULT_TRIALS, Repeat, repeat_of
    from auditor.commands.runnable import with_agent
    from auditor.suites.folders import is_run_folder

    if given["suite"] and is_run_folder(given["suite"]):
        run, image, tasks, _ = (given.pop(name) for name in ("suite", "image", "tasks", "pytest"))
        if any([given.pop("harness"), given.pop("harness_arguments")]):
            raise click.UsageError(
                "A run is repeated with the harness that it had. Leave out --harness and ARGS."
            )
        job = repeat_of(run, options.chosen(given), image, tasks, accepted, echo_lines if dry_run else None)
    elif accepted:
        raise click.UsageError("Only a run folder has anything to compare with. Leave out --accept.")
    else:
        suite = options.take_suite(given)
        suite, settings = with_agent(suite, auditor.Options(**options.chosen(given)), is_scored=True)
        job = Repeat(suite, settings.with_default_trials(DEFAULT_TRIALS))
        if dry_run:
            echo_lines(describe_fresh(job.suite, job.options))
    if not dry_run:
        sys.exit(run_and_show(lambda display: job.start(out, display)))


@click.command()
@options.suite
@click.option(
    "--at",
    multiple=True,
    metavar="LEVEL",
    help="A level, such as 3x, uncapped, 4G or 2cpu+4G. Repeatable. Default: 1x, 3x and uncapped.",
)
@options.run
def sweep(out: str | None, dry_run: bool, **given: Any) -> None:
    """Score a suite at several resource limits.

    \b
    Example:
      audit sweep audit.toml --at 1G --at 4G --at uncapped
    """
    import auditor
    from auditor.commands import sweep
    from auditor.commands.cli.display import echo_lines, run_and_show
    from auditor.commands.plans import describe_fresh
    from auditor.commands.rerun import DEFAULT_TRIALS

    suite = options.take_suite(given)
    given["at"] = tuple(level.strip() for levels in given["at"] for level in levels.split(","))
    settings = auditor.Options(**options.chosen(given)).with_default_trials(DEFAULT_TRIALS)
    if dry_run:
        sweep.at_each_level(suite, settings)
        echo_lines(describe_fresh(suite, settings, settings.at))
        return
    sys.exit(run_and_show(lambda display: sweep.sweep(suite, settings, out=out, progress=display)))
