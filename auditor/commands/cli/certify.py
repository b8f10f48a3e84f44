"""`audit certify` and `audit canaries`."""

import shlex
import sys
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from auditor.commands.cli import options

if TYPE_CHECKING:
    from auditor.model.suite import Suite


def _share(text: str) -> float:
    """The sign is required, so that 0.05 is never taken for 5% or the other way round."""
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if number == 0 or (0 < number <= 100 and text.endswith("%")):
            return number / 100
    raise ValueError(f"{text!r} is not a share from 0% to 100%. Write it like 2.5%.")


@click.command()
@options.suite
@click.option(
    "--max-infra",
    type=_share,
    metavar="N%",
    help="Infra failures must stay under this share of attempts. Default: 1%.",
)
@click.option(
    "--verify",
    type=click.Path(path_type=Path),
    metavar="CARD",
    help="Run no task: tell whether this card.json or run folder still matches the suite.",
)
@click.option(
    "--skip-setup", is_flag=True, help="With --verify: do not run `setup`, nor compare what it installs."
)
@click.option(
    "--since",
    type=click.Path(),
    metavar="RUN",
    help="Run only the tasks of a dataset that have changed since this earlier certification.",
)
@options.search
@options.run
def certify(
    out: str | None,
    dry_run: bool,
    max_infra: float | None,
    verify: Path | None,
    skip_setup: bool,
    since: str | None,
    **given: Any,
) -> None:
    """Run every check on a harness, and give one verdict.

    The checks cover isolation, order, the solutions and tests, exposed answers, and the machines. Here
    --trials is how often each solution must pass: 5 by default. The run folder gets the harness card
    (card.md, card.json), and junit.xml and summary.md for CI.

    \b
    Example:
      audit certify audit.toml --trials 12
      audit certify tasks --harness harbor -- --env modal
      audit certify audit.toml --verify card.json
    """
    import auditor
    from auditor.commands.certify import DEFAULT_MAX_INFRA, describe_certify
    from auditor.commands.cli.display import echo_lines, run_and_show
    from auditor.commands.plans import describe_plan
    from auditor.commands.runnable import with_agent

    if verify and (out or dry_run or since):
        raise click.UsageError("--verify runs and writes nothing. Leave out --out, --since and --dry-run.")
    if skip_setup and not verify:
        raise click.UsageError("--skip-setup belongs to --verify. Leave it out.")
    patterns, chosen_with = given["tasks"], _choosing_words(given)
    suite = options.take_suite(given).model_copy(update={"chosen_with": chosen_with})
    suite = _only_chosen(suite, patterns) if patterns else suite
    if verify:
        sys.exit(_verify(suite, verify, options.chosen(given), max_infra, skip_setup))
    settings = auditor.Options(**options.chosen(given))
    if dry_run:
        suite, settings = with_agent(suite, settings)
        echo_lines(describe_plan(suite, settings, *describe_certify(suite, settings), "certify"))
        if since:
            echo_lines(["That is without --since, which needs the images to tell what has changed."])
        return
    share = DEFAULT_MAX_INFRA if max_infra is None else max_infra
    sys.exit(
        run_and_show(
            lambda display: auditor.certify_suite(
                suite, settings, max_infra=share, since=since, out=out, progress=display
            )
        )
    )


def _choosing_words(given: dict[str, Any]) -> tuple[str, ...]:
    from auditor.presenting.building import public_path

    tests = [f"--pytest={public_path(Path(path))}" for path in options.pytest_words(given)[0]]
    named = (f"--{name}={given[name]}" for name in ("image", "harness") if given[name])
    return (
        *(tests or [public_path(Path(given["suite"] or "."))]),
        *named,
        *(f"--task={pattern}" for pattern in given["tasks"]),
    )


def _only_chosen(suite: "Suite", patterns: tuple[str, ...]) -> "Suite":
    not_audited = {
        task: reason
        for task, reason in suite.not_audited.items()
        if any(fnmatchcase(task, pattern) for pattern in patterns)
    }
    note = f"This covers only the tasks chosen with --task: {', '.join(patterns)}."
    return suite.model_copy(update={"not_audited": not_audited, "notes": (*suite.notes, note)})


def _verify(
    suite: "Suite", card: Path, given: dict[str, Any], max_infra: float | None, skip_setup: bool
) -> int:
    from auditor.commands.cli.display import EXIT_STATUS, echo_lines
    from auditor.commands.verify import verify
    from reports.drift import not_compared
    from reports.wording import listed

    issued, differences, unseen = verify(suite, card, given, max_infra, runs_setup=not skip_setup)
    if differences:
        echo_lines([*differences, "The certificate does not match. Certify the suite again."])
        return EXIT_STATUS["refused"]
    if later := issued.later_checks:
        echo_lines([f"The card is older than these checks, and does not cover them: {listed(later)}."])
    echo_lines(not_compared(list(unseen)))
    echo_lines(
        [f"Digest: {issued.certificate.digest}", f"The certificate matches. Its verdict: {issued.verdict}."]
    )
    return EXIT_STATUS[issued.verdict]


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option(
    "--image", default="python:3.12-slim", show_default=True, metavar="NAME", help="For both tasks."
)
@click.option(
    "--mount",
    "mounts",
    multiple=True,
    metavar="PATH",
    help="Also plant here. Writable mounts are found without it. Repeatable.",
)
def canaries(folder: Path, image: str, mounts: tuple[str, ...]) -> None:
    """Write Harbor tasks that test any harness's isolation.

    One plants a canary in every channel, and one looks for them. Run them in that order through your own
    harness, with any agent, and `audit score` turns the job into the channel table.

    \b
    Example:
      audit canaries canaries --image ubuntu:24.04
    """
    from auditor.commands.canaries import write_canaries
    from auditor.commands.cli.display import echo_lines

    write_canaries(folder, image, mounts)
    run = f"harbor run {shlex.quote(f'--path={folder}')} --agent nop --n-concurrent 1 --n-attempts 2"
    echo_lines(
        [
            f"Wrote two tasks to {folder}. Run them one at a time, with your eval's provider and mounts:",
            f"  {run} --job-name canaries",
            "  audit score jobs/canaries",
        ]
    )
