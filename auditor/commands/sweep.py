"""`audit sweep`: the fixed protocol at several resource limits."""

import os
import re
from pathlib import Path

from auditor.commands.rerun import DEFAULT_TRIALS, fresh_lanes, run_fresh
from auditor.commands.runnable import runnable
from auditor.commands.runs import OpenRun, start_run
from auditor.errors import InputError
from auditor.execution.executor import Progress
from auditor.model.options import Options
from auditor.model.suite import Limits, Suite
from auditor.suites.values import parse_size
from reports.document import Report


def limits_at(level: str, own: Limits) -> Limits:
    """The guarantee stays as it is, so that only the headroom above it changes."""
    if level == "uncapped":
        return Limits(memory_guaranteed=own.memory_guaranteed)
    changes: dict[str, float] = {}
    for part in level.lower().split("+"):
        number, unit = re.findall(r"^(\d+(?:\.\d+)?)?(.*)", part.strip(), re.DOTALL)[0]
        if number and float(number) and unit in ("x", "×"):
            scaled = own.model_dump(exclude={"memory_guaranteed"}, exclude_none=True)
            if not scaled:
                raise InputError(
                    f"The suite sets no limit for {level} to multiply. Set one, or use --at 1G --at 4G."
                )
            changes |= {name: max(round(limit * float(number)), 1) for name, limit in scaled.items()}
            if own.cpus:  # Docker refuses more CPUs than there are
                changes["cpus"] = min(own.cpus * float(number), max(os.cpu_count() or 1, own.cpus))
        elif number and float(number) and unit in ("cpu", "cpus"):
            changes["cpus"] = float(number)
        else:
            try:
                changes["memory"] = parse_size(part)
            except ValueError:
                raise InputError(
                    f"--at {level} is not a level. Write 3x, uncapped, 4G, 2cpu or 2cpu+4G."
                ) from None
    if own.memory_guaranteed and "memory" in changes:
        changes["memory_guaranteed"] = min(own.memory_guaranteed, changes["memory"])
    return own.model_copy(update=changes)


def at_each_level(suite: Suite, options: Options) -> Suite:
    """The suite with its machines repeated for each level, in order."""
    if len(set(options.at)) < max(len(options.at), 2):
        raise InputError("A sweep needs two or more different levels, such as --at 1x --at 3x.")
    machines = [
        spec.model_copy(
            update={
                "limits": limits_at(level, spec.limits),
                "harbor": spec.harbor and spec.harbor.model_copy(update={"forces_limits": True}),
            }
        )
        for level in options.at
        for spec in suite.machines
    ]
    return suite.model_copy(update={"machines": tuple(machines)})


def sweep(
    suite: Suite, options: Options, *, out: str | Path | None = None, progress: Progress | None = None
) -> Report:
    options = options.with_default_trials(DEFAULT_TRIALS)
    suite, options = runnable(suite, options, "sweep")
    return start_run("sweep", at_each_level(suite, options), options, out, progress, run_sweep)


def run_sweep(run: OpenRun) -> None:
    levels, trials = run.options.at, run.options.trials or DEFAULT_TRIALS
    per_level = len(run.suite.machines) // len(levels)
    by_level = [fresh_lanes(run.suite, trials, level, n * per_level) for n, level in enumerate(levels)]
    # Interleaved, so that a change in the host's load falls on every level alike.
    run_fresh(run, [lane for lanes in zip(*by_level, strict=True) for lane in lanes])
