"""The commands that start from a run folder."""

import sys
from pathlib import Path
from typing import Any

import click

from auditor.agents.wrong import WRONG_ANSWERS_OF
from auditor.commands.cli import options, score, watch

_run = click.argument("run", type=click.Path(path_type=Path))
_ENDINGS = {"gone": ("Gone", 0), "there": ("Not gone", 1), "unknown": ("Inconclusive", 3)}


@click.command()
@_run
@options.include_output
@click.option(
    "--results",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="For a watch: judge it by these results.",
)
@score.arm
@score.selection
def report(run: Path, include_output: bool | None, results: Path | None, **given: Any) -> None:
    """Render a run's report again, from its record.

    The options that choose results are for the folder of an `audit watch`.

    \b
    Example:
      audit report audit-runs/nightly --include-output
    """
    from auditor.commands.cli.display import show
    from auditor.commands.stored import render_again
    from auditor.watch.journal import is_watch_folder

    folder = run.parent if run.is_file() else run
    if is_watch_folder(folder):
        watch.show_watch(folder, results, **given)
    elif results or any(given.values()):
        raise click.UsageError(f"{folder} is not the folder of a watch, so it has no results to choose.")
    else:
        show(render_again(run, include_output=include_output), folder)


@click.command()
@click.argument("run", type=click.Path(path_type=Path), metavar="RESULTS")
@click.argument("task", required=False)
@score.arm
@score.selection
def explain(run: Path, task: str | None, **given: Any) -> None:
    """Tell why a task scored as it did.

    RESULTS is a run folder, or anything that `audit score` reads. Resource kills come first, then inherited
    state, then noise. Without TASK, it accounts for every lost point.

    \b
    Example:
      audit explain audit-runs/nightly binds-8000
      audit explain jobs/nightly
    """
    from auditor.commands import explain
    from auditor.commands.explain_results import explain_results
    from auditor.scoring.results import Selection
    from auditor.suites.folders import RECORD_FILE, is_run_folder
    from reports.text import printable

    is_ours = is_run_folder(run) or (
        run.name in ("report.json", "report.html", "manifest.json", RECORD_FILE) and is_run_folder(run.parent)
    )
    if is_ours and not any(given.values()):
        sections = explain.explain(run, task)
    else:
        sections = explain_results(run, task, Selection(**given))
    for title, lines in sections:
        click.secho(printable(title), bold=True)
        click.echo("".join(f"  {printable(line.expandtabs())}\n" for line in lines))


@click.command()
@_run
@click.argument("finding")
@click.argument("harness_arguments", nargs=-1, type=click.UNPROCESSED, metavar="[-- ARGS]")
@click.option(
    "--on",
    "mended",
    type=click.Path(),
    metavar="SUITE",
    help="Try it on this mended suite, with the run's agent and harness. ARGS replace the harness's.",
)
@click.option("--image", metavar="NAME", help="With --on: run the tasks on this Docker image.")
@click.option("--shell", is_flag=True, help="Open a shell on a machine in the state that the target met.")
@options.dry_run
@options.accept
def replay(
    run: Path,
    finding: str,
    harness_arguments: tuple[str, ...],
    mended: str | None,
    image: str | None,
    shell: bool,
    dry_run: bool,
    accepted: tuple[str, ...],
) -> None:
    """Reproduce a finding, or show that it is gone from a mended suite.

    Exits with 1 if it reproduces, as the audit did, and with 0 if it does not. With --on, 0 means that it is
    gone, and 3 that the tries could not tell.

    \b
    Example:
      audit replay audit-runs/nightly F1 --shell
      audit replay audit-runs/nightly F1 --on audit.toml
      audit replay certification grader:TASK
    """
    if finding.startswith(WRONG_ANSWERS_OF):
        if mended is not None or harness_arguments or image or shell:
            raise click.UsageError(
                "A wrong answer is replayed as it ran, so give only --dry-run or --accept. "
                "To try a mended suite, run `audit certify SUITE --task TASK`."
            )
        sys.exit(_replay_wrong_answers(run, finding.removeprefix(WRONG_ANSWERS_OF), dry_run, accepted))
    if mended is not None:
        if shell or accepted:
            raise click.UsageError("--on runs the suite that it names. Leave out --shell and --accept.")
        sys.exit(_replay_on(run, finding, mended, image, harness_arguments, dry_run))
    if harness_arguments:
        raise click.UsageError(
            f"Got unexpected extra argument ({harness_arguments[0]}). Put --on before a mended suite."
        )
    if image:
        raise click.UsageError(
            "A finding is replayed on the run's own image. Leave out --image, or add --on."
        )
    from auditor.commands.cli.relay import relay
    from auditor.commands.replay import describe_replay, reproduction
    from reports.text import printable

    def tell(line: str) -> None:
        click.echo(printable(line), err=shell)

    if dry_run:
        for line in describe_replay(run, finding, accepted):
            tell(line)
        return
    with reproduction(run, finding, tell, accepted) as found:
        tell(f"{found.finding.id}: {found.finding.summary}")
        if shell:
            tell(
                f"Opening a shell as {found.finding.target} would find the machine. It is discarded on exit."
            )
            found.shell(sys.stdin.isatty(), relay)
        elif found.compare(tell):
            tell("Reproduced.")
            sys.exit(1)
        else:
            tell("Not reproduced.")


def _replay_wrong_answers(run: Path, task: str, dry_run: bool, accepted: tuple[str, ...]) -> int:
    """Returns the exit status."""
    from auditor.commands.cli.display import echo_lines
    from auditor.commands.replay_wrong_answers import describe_wrong_answers, replay_wrong_answers

    if dry_run:
        echo_lines(describe_wrong_answers(run, task, accepted))
        return 0
    is_reproduced = replay_wrong_answers(run, task, lambda line: echo_lines([line]), accepted)
    echo_lines(["Reproduced." if is_reproduced else "Not reproduced."])
    return int(is_reproduced)


def _replay_on(
    run: Path, finding: str, path: str, image: str | None, arguments: tuple[str, ...], dry_run: bool
) -> int:
    """Returns the exit status."""
    from auditor.commands.cli.display import echo_lines
    from auditor.commands.mending.suite import MendedSuite
    from auditor.commands.mending.trying import describe_retrial, try_on

    mended = MendedSuite(path, image, arguments)
    if dry_run:
        echo_lines(describe_retrial(run, finding, mended))
        return 0
    judgement = try_on(run, finding, mended, lambda line: echo_lines([line]))
    word, status = _ENDINGS[judgement.status]
    echo_lines([f"{word}. {judgement.why}"])
    return status


@click.command()
@_run
@options.dry_run
@options.accept
def resume(run: Path, dry_run: bool, accepted: tuple[str, ...]) -> None:
    """Continue an interrupted run.

    Finished fresh attempts are not repeated. An interrupted reused machine is built up again.

    \b
    Example:
      audit resume audit-runs/nightly
    """
    from auditor.commands import resume
    from auditor.commands.cli.display import echo_lines, run_and_show

    if dry_run:
        echo_lines(resume.describe_resume(run, accepted))
        return
    sys.exit(run_and_show(lambda display: resume.resume(run, display, accepted)))
