"""The options that the commands which run tasks share."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from auditor.model.suite import Suite

Function = TypeVar("Function", bound=Callable[..., Any])
_Shown = TypeVar("_Shown")
_POSITIVE = click.IntRange(min=1)
_FEWEST_TASKS_FOR_A_BAR = 200
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600}


def _seconds(time: str) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smh])", time.strip())
    if not match or not float(match[1]):
        raise ValueError(f"{time!r} is no time above 0. Give a number and a unit, as in 90s, 10m or 2h.")
    return float(match[1]) * _SECONDS_IN[match[2]]


def all_of(*decorators: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def apply(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


out = click.option(
    "--out", type=click.Path(), metavar="DIR", help="The run folder. Default: a new one under audit-runs/."
)
quick = click.option(
    "--quick",
    is_flag=True,
    default=None,
    help="No orders: run each task once alone, then only after the tasks whose leftovers it looks at. "
    "One attempt cannot show that a task is flaky.",
)
include_output = click.option(
    "--include-output",
    is_flag=True,
    default=None,
    help="Put task output, with secrets masked, in the report.",
)
dry_run = click.option("--dry-run", is_flag=True, help="Print what would run, and run nothing.")
accept = click.option(
    "--accept",
    "accepted",
    multiple=True,
    metavar="NAME",
    help="Run a stored run's commands on this host although this variable or file, or those matching this "
    "glob, has changed. Repeatable.",
)

suite = all_of(
    click.argument("suite", type=click.Path(), required=False),
    click.argument("harness_arguments", nargs=-1, type=click.UNPROCESSED, metavar="[-- ARGS]"),
    click.option(
        "--harness",
        type=click.Choice(["harbor", "inspect"]),
        help="Run SUITE through this real tool, which gets ARGS.",
    ),
    click.option(
        "--pytest",
        type=click.Path(),
        multiple=True,
        metavar="PATH...",
        help="Instead of SUITE: each test that pytest collects there is a task. pytest gets ARGS.",
    ),
    click.option(
        "--task",
        "tasks",
        multiple=True,
        metavar="ID",
        help="Only this task, or those matching this glob. Repeatable.",
    ),
    click.option("--image", metavar="NAME", help="Run every task on this Docker image."),
)

run = all_of(
    out,
    click.option(
        "--machine",
        type=click.Choice(["local", "docker", "command", "runtime"]),
        help="Where tasks run. Default: docker if the suite names an image, else local.",
    ),
    click.option(
        "--agent",
        metavar="AGENT",
        help="Who attempts the tasks: oracle (the reference solution, and the default), nop, a shell "
        "command, replay:RESULTS, or a file of SWE-bench predictions.",
    ),
    click.option(
        "--timeouts",
        type=click.Choice(["grade", "fail"]),
        help="Grade an agent that timed out (default), or score it 0.",
    ),
    click.option("--model", metavar="NAME", help="For the manifest."),
    click.option("--harness-commit", metavar="SHA", help="For the manifest."),
    click.option(
        "--trials", type=click.IntRange(1, 10_000), metavar="N", help="Attempts at each task in each order."
    ),
    click.option(
        "--jobs",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Machines at once. Default: the CPU count, up to 4, or as many as the cluster holds.",
    ),
    click.option("--cluster", metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT, or at auto."),
    click.option("--seed", type=int, metavar="S", help="For shuffled orders and the manifest. Default: 0."),
    click.option(
        "--cpu-price", type=click.FloatRange(min=0), metavar="PRICE", help="Of a CPU-hour, for machine cost."
    ),
    click.option(
        "--memory-price",
        type=click.FloatRange(min=0),
        metavar="PRICE",
        help="Of a GiB-hour, for machine cost.",
    ),
    include_output,
    dry_run,
)

search = all_of(
    click.option(
        "--shuffle",
        type=click.IntRange(0, 1000),
        metavar="N",
        help="Add N shuffled orders on reused machines.",
    ),
    click.option(
        "--hunt/--no-hunt", default=None, help="Look for the leaks that both orders hide. Default: on."
    ),
    click.option(
        "--sensitivity",
        type=click.FloatRange(0.01, 0.95),
        metavar="S",
        help="Go on until a change of S in a task's chance of passing would be caught. "
        "This multiplies the default budget by the tries that S takes: 5 for 0.5, 14 for 0.2. "
        "Without it, the aim is 0.5, as far as the budget goes.",
    ),
    click.option(
        "--trace/--no-trace",
        default=None,
        help="See what each task looks at, which clears most pairs of tasks without running them. "
        "Untraced, only real runs clear them, which takes more executions. Default: on.",
    ),
    click.option(
        "--budget",
        type=_POSITIVE,
        metavar="N",
        help="Spend at most N executions, canaries and proofs included. An order audit's default is 10 for "
        "each task and at least 600, or 6 and 100 with an agent that costs money. --dry-run prints it.",
    ),
    click.option(
        "--within",
        type=_seconds,
        metavar="TIME",
        help="Start no execution after this much wall time, such as 90s, 10m or 2h. "
        "Like --budget, it takes the place of the default budget.",
    ),
)


def pytest_words(given: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The paths of --pytest, and ARGS. click takes a second path for SUITE, and any further ones for ARGS."""
    if not given["pytest"]:
        return [], list(given["harness_arguments"])
    words = [*filter(None, [given["suite"]]), *given["harness_arguments"]]
    paths = list(takewhile(lambda word: not word.startswith("-"), words))
    if suite_file := next((path for path in paths if path.endswith(".toml")), None):
        raise click.UsageError(f"Name either a SUITE, such as {suite_file}, or --pytest PATH.")
    return [*given["pytest"], *paths], words[len(paths) :]


def take_suite(given: dict[str, Any]) -> "Suite":
    """Takes its options out of `given`."""
    from auditor.commands.collecting import load_suite

    pytest, arguments = pytest_words(given)
    path, image, tasks, harness = (given.pop(name) for name in ("suite", "image", "tasks", "harness"))
    del given["pytest"], given["harness_arguments"]
    if not (path or pytest):
        raise click.UsageError("Name either a SUITE or --pytest PATH.")
    if arguments and not (harness or pytest):
        raise click.UsageError(
            f"Got unexpected extra argument ({arguments[0]}). Only --pytest and --harness take ARGS."
        )
    if harness and pytest:
        raise click.UsageError("Give either --harness or --pytest.")
    return load_suite(
        pytest or path,
        pytest=bool(pytest),
        image=image,
        tasks=tasks,
        machine=given.get("machine"),
        track=_with_bar,
        harness=harness,
        harness_arguments=arguments,
    )


def _with_bar(items: Sequence[_Shown], label: str) -> Iterator[_Shown]:
    """In a log, only the label is printed."""
    if len(items) < _FEWEST_TASKS_FOR_A_BAR:
        yield from items
        return
    with click.progressbar(items, label=f"{label} ({len(items):,})", file=sys.stderr) as bar:
        yield from bar


def chosen(given: dict[str, Any]) -> dict[str, Any]:
    if given.get("agent") is not None and not given["agent"].strip():
        raise click.UsageError("--agent is empty. Give oracle, nop or a command.")
    return {name: value for name, value in given.items() if value not in (None, ())}
