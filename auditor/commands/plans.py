"""What --dry-run prints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from auditor.commands.host_commands import describe_host_scripts
from auditor.commands.runnable import obstacles_of, with_agent
from auditor.machines.choice import kind_of
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.scoring.cost import MachineUse, Prices, machine_cost
from reports.wording import listed, plural

_MOST_TASKS_LISTED = 50


def describe_plan(
    suite: Suite, options: Options, lines: list[str], executions: int, command: str = "order"
) -> list[str]:
    suite, options = with_agent(suite, options)
    kinds = sorted({kind_of(options.machine, spec) for spec in suite.machines})
    where = "this host" if kinds == ["host"] else f"{' and '.join(kinds)} machines"
    ids = [task.id for task in suite.tasks]
    more = f" and {len(ids) - _MOST_TASKS_LISTED:,} more" * (len(ids) > _MOST_TASKS_LISTED)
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
        *(f"Note: {note}" for note in suite.notes),
        *describe_host_scripts(suite, options),
        *lines,
        *_cost(suite, options, executions),
    ]


def _by_reason(reasons: dict[str, str]) -> dict[str, list[str]]:
    tasks = defaultdict(list)
    for task, why in reasons.items():
        tasks[why].append(task)
    return tasks


def _through_harbor(suite: Suite) -> Iterator[str]:
    if suite.harbor:
        for why, tasks in _by_reason(
            {it.id: it.why_harbor for it in suite.tasks if it.harbor_folder}
        ).items():
            yield f"Through real Harbor: {listed(tasks, 5)}. {why}".strip()


def _cost(suite: Suite, options: Options, executions: int) -> list[str]:
    """Nothing has been timed yet, so this is the most that those executions can cost."""
    if options.cpu_price is None and options.memory_price is None:
        return []
    uses = []
    for task in suite.tasks:
        limits = suite.machines[task.machine].limits
        acts = options.agent != "nop" and (options.agent != "oracle" or task.solution.script)
        phases = [task.test, *[task.setup] * bool(task.setup.script), *[task.solution] * bool(acts)]
        if limits.cpus is None or limits.memory is None or any(it.timeout is None for it in phases):
            return ["Machine cost has no bound until the suite sets cpus, memory and timeouts."]
        seconds = sum(phase.timeout or 0 for phase in phases)
        uses.append(MachineUse(seconds, seconds * limits.cpus, limits.memory / (1 << 30)))
    once_each = machine_cost(uses, Prices(options.cpu_price or 0, options.memory_price or 0))
    return [
        f"Machine cost: at most ${once_each * executions / len(uses):,.2f}, "
        "if every phase used all its time and CPUs."
    ]


def describe_fresh(suite: Suite, options: Options, levels: Sequence[str] = ()) -> list[str]:
    executions = len(suite.tasks) * (options.trials or 1) * max(len(levels), 1)
    at = f" at each of {', '.join(levels)}" * bool(levels)
    line = f"{executions:,} executions: {plural(options.trials or 1, 'trial')} of each task{at}."
    return describe_plan(suite, options, [line], executions)
