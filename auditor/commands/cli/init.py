"""`audit init` and `audit schema`: help in writing a suite file and in reading a report."""

import click


@click.command()
@click.argument("path", type=click.Path(), default="audit.toml")
@click.option("--harness", is_flag=True, help="For your own runner, in the place of [[task]] tables.")
@click.option("--python", is_flag=True, help="For a harness that is a Python class. Also writes harness.py.")
def init(path: str, harness: bool, python: bool) -> None:
    """Write a commented suite file that runs, or a dataset's settings.

    PATH is a new .toml file, or a folder to put audit.toml in. If it is a folder of Harbor tasks or a file of
    SWE-bench instances, a settings file is drafted beside it. Nothing is overwritten.

    \b
    Example:
      audit init
      audit init tasks
      audit init --python
    """
    import shlex
    from pathlib import Path

    from auditor.suites.starter import is_dataset, write_python_starter, write_settings, write_starter
    from reports.text import printable_lines

    if python:
        suite, code = write_python_starter(path)
        line = f"Wrote {suite} and {code}. Run them with: audit order {shlex.quote(str(suite))}"
    elif not harness and is_dataset(Path(path)):
        line = f"Wrote {write_settings(Path(path))}. Edit it, and run: audit certify {shlex.quote(path)}"
    else:
        written = str(write_starter(path, harness))
        line = f"Wrote {written}. Run it with: audit order {shlex.quote(written)}"
    click.echo(printable_lines(line))


@click.command()
@click.argument("name", type=click.Choice(["suite", "settings", "report"]))
def schema(name: str) -> None:
    """Print the JSON Schema of audit.toml, a dataset's settings or report.json.

    \b
    Example:
      audit schema suite > suite.schema.json
    """
    from auditor.commands.schemas import schema_text

    click.echo(schema_text(name))
