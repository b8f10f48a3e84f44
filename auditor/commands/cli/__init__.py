"""The `audit` command. Modules here import only click at the top, so that --help stays fast."""

import gc
import io
import sys
from typing import Any

import click

from auditor import machines
from auditor.commands.cli import certify, host, init, running, score, stored, watch
from auditor.commands.cli.signals import echo_if_heard, interrupt_on_signals
from auditor.errors import AuditError

USAGE_ERROR, INTERRUPTED = 2, 130


class _Audit(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        interrupt_on_signals()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # an id may be beyond the terminal's encoding
        machines.process_is_ours = True
        gc.set_threshold(50_000)  # at the default, collecting takes a fifth of the imports' time
        try:
            return super().invoke(ctx)
        except AuditError as error:
            from reports.text import printable_lines

            click.echo(f"Error: {printable_lines(str(error))}", err=True)
            ctx.exit(USAGE_ERROR)
        except KeyboardInterrupt:
            echo_if_heard("Interrupted.")
            ctx.exit(INTERRUPTED)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Audit, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="eval-auditor")
def main() -> None:
    """Find out whether an agent eval's results depend on what ran before them.

    Exit status: 0 clean, certified or done; 1 contaminated or refused; 2 bad usage or input, or no usable
    machine; 3 inconclusive.

    \b
    Example:
      audit demo
      audit order audit.toml --reverse
    """


for command in (
    *(running.demo, running.order, stored.explain, stored.replay, running.rerun, running.sweep),
    *(watch.watch, score.score, score.compare, certify.certify, certify.canaries),
    *(stored.report, stored.resume, init.init, init.schema, *host.COMMANDS),
):
    main.add_command(command)
