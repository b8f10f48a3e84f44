"""What --dry-run prints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from auditor.commands.host_commands import describe_host_scripts
from auditor.commands.ignored_keys import ignored_keys
from auditor.commands.runnable import obstacles_of, with_agent
from auditor.machines.choice import kind_of
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.scoring.cost import MachineUse, Prices, machine_cost
from reports.wording import listed, plural

_MOST_TASKS_LISTED = 50


def describe_plan(
    suite: Suite, options: Options, lines: list[str], executions: int | None, command: str = "order"
) -> list[str]:
    """`executions` is the most that the run may spend, or None if only its time is limited."""
    suite, options = with_agent(suite, options)
    kinds = sorted({kind_of(options.machine, spec) for spec in suite.machines})
    where = "this host" if kinds == ["host"] else f"{' and '.join(kinds)} machines"
    ids = [task.id for task in suite.tasks]
    more = f" and {len(ids) - _MOST_TASKS_LISTED:,} more" if len(ids) > _MOST_TASKS_LISTED else ""
    return [
        f"{suite.name}: {plural(len(ids), 'task')} on {where}. Nothing was run.",
        f"Tasks: {', '.join(ids[:_MOST_TASKS_LISTED])}{more}",
        *(f"Not audited: {task}. {reason}" for task, reason in suite.not_audited.items()),
        *_through_harbor(suite),
        *(
            f"Left out until you mend this: {listed(tasks, 5)}. {why}"
            for why, tasks in _by_reason(obstacles_of(suite, options, command)).items()
        ),
        *(f"Excluded: {task}. {reason}" for task, reason in suite.excluded.items()),
        *(f"Note: {note}" for note in (*suite.notes, *ignored_keys(suite, command))),
        *describe_host_scripts(suite, options),
        *lines,
        *_cost(suite, options, executions, is_even=command == "rerun"),
    ]


def _by_reason(reasons: dict[str, str]) -> dict[str, list[str]]:
    tasks = defaultdict(list)
    for task, why in reasons.items():
        tasks[why].append(task)
    return tasks


def _through_harbor(suite: Suite) -> Iterator[str]:
    if suite.harbor:
        for why, tasks in _by_reason(
            {task.id: task.why_harbor for task in suite.tasks if task.harbor_folder}
        ).items():
            yield f"Through real Harbor: {listed(tasks, 5)}. {why}".strip()


def _cost(suite: Suite, options: Options, executions: int | None, is_even: bool) -> list[str]:
    """Nothing has been timed yet, so this is the most that those executions can cost.

    Unless every task gets an even share of them, they may all go to the dearest.
    """
    if options.cpu_price is None and options.memory_price is None:
        return []
    if executions is None:
        return ["Machine cost is bounded only by the time. For a figure, give a --budget too."]
    uses = []
    for task in suite.tasks:
        limits = suite.machines[task.machine].limits
        acts = options.agent != "nop" and (options.agent != "oracle" or task.solution.script)
        phases = [task.test]
        if task.setup.script:
            phases.append(task.setup)
        if acts:
            phases.append(task.solution)
        if limits.cpus is None or limits.memory is None or any(phase.timeout is None for phase in phases):
            return ["Machine cost has no bound until the suite sets cpus, memory and timeouts."]
        seconds = sum(phase.timeout or 0 for phase in phases)
        uses.append(MachineUse(seconds, seconds * limits.cpus, limits.memory / (1 << 30)))
    prices = Prices(options.cpu_price or 0, options.memory_price or 0)
    costs = [machine_cost([use], prices) for use in uses]
    most = executions * (fmean(costs) if is_even else max(costs))
    return [f"Machine cost: at most ${most:,.2f}, if every phase used all its time and CPUs."]


def describe_fresh(suite: Suite, options: Options, levels: Sequence[str] = ()) -> list[str]:
    executions = len(suite.tasks) * (options.trials or 1) * max(len(levels), 1)
    at = f" at each of {', '.join(levels)}" if levels else ""
    line = f"{executions:,} executions: {plural(options.trials or 1, 'trial')} of each task{at}."
    return describe_plan(suite, options, [line], executions, "rerun")
