"""The commands about this host."""

import sys

import click


@click.command()
@click.option("--image", metavar="NAME", help="Try Docker with this image.")
def doctor(image: str | None) -> None:
    """Say what this host can isolate, enforce and trace.

    Exits with 2 if no kind of machine works.

    \b
    Example:
      audit doctor
      audit doctor --image python:3.12-slim
    """
    from auditor.commands.doctor import diagnose
    from reports.text import printable_lines

    usable = False
    for subject, works, detail, is_machine in diagnose(image):
        usable |= works and is_machine
        click.echo(f"{'yes' if works else 'no ':<4} {subject}: {printable_lines(detail)}")
    sys.exit(0 if usable else 2)


@click.command()
@click.option("--builds", is_flag=True, help="Also remove unused images that audits built from Dockerfiles.")
def clean(builds: bool) -> None:
    """Remove the machines that killed audits left.

    It touches nothing that is not ours, no run folder, and nothing of an audit that is still running.
    Exits with 2 if something could not be removed.

    \b
    Example:
      audit clean
    """
    from auditor.commands.clean import remove_orphans
    from reports.text import printable_lines

    def warn(text: str) -> None:
        click.echo(printable_lines(text), err=True)

    failures = []
    for name, failure in remove_orphans(builds, warn):
        failures.append(failure)
        if failure:
            warn(f"Could not remove {name}: {failure}")
        else:
            click.echo(printable_lines(f"Removed {name}"))
    if not failures:
        click.echo("Found nothing to remove.")
    sys.exit(2 if any(failures) else 0)


COMMANDS = (doctor, clean)
