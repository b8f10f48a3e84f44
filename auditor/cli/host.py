"""The commands about this host."""

import sys

import click


@click.command()
def doctor() -> None:
    """Say what this host can isolate and enforce.

    Exits with 2 if no kind of machine works.

    \b
    Example:
      audit doctor
    """
    from auditor.jobs.doctor import diagnose
    from reports.text import printable_lines

    usable = False
    for subject, works, detail, is_machine in diagnose():
        usable |= works and is_machine
        click.echo(f"{'yes' if works else 'no ':<4} {subject}: {printable_lines(detail)}")
    sys.exit(0 if usable else 2)


COMMANDS = (doctor,)
