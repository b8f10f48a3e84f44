"""Which conditions a task leaves unpinned, and the values that are tried for them."""

import math
from itertools import cycle

from auditor.certify.certification import Parameters
from auditor.model.conditions import EAST, UTC, WEST, Conditions
from auditor.model.suite import Task
from reports.document import ConditionName

DAYS_ON, MOST_CPUS, SLOW = 400, 64, 0.5
_DAYS_BACK = (3, 14, 45, 90, 180, 300, 450, 700, 1200, 2500)


def unpinned(parameters: Parameters, task: Task) -> list[ConditionName]:
    """An image always fixes the time zone, if only to UTC. A pinned hash seed is kept inside the machine."""
    spec, traits = parameters.suite.machines[task.machine], parameters.traits(task.machine)
    names: list[ConditionName] = ["clock", "cpu_count", "cpu_speed", "hash_seed"]
    has_zone = any("TZ" in env for env in (spec.env, task.env, task.solution.env, task.test.env))
    if (traits.is_view_of_host or not traits.can_be_replaced) and not has_zone:
        names.append("time_zone")
    needs_model = parameters.runner(task.machine).may_call_models
    if spec.network == "open" and not needs_model and "network" not in task.waivers:
        names.append("network")
    return names


def why_out_of_reach(parameters: Parameters, task: Task, name: ConditionName) -> str:
    """Empty if we may try to change it."""
    if name not in parameters.runner(task.machine).can_change:
        return f"{parameters.suite.machines[task.machine].harness_name} makes the task's machine"
    # A program that sees a later date may delete real data as too old.
    if not parameters.traits(task.machine).can_be_replaced and name not in ("time_zone", "hash_seed"):
        return "the harness runs on the host, where we change only environment variables"
    return ""


def variable(parameters: Parameters, task: Task) -> list[ConditionName]:
    return [name for name in unpinned(parameters, task) if not why_out_of_reach(parameters, task, name)]


def _fewest_cpus(parameters: Parameters, task: Task) -> int:
    return math.ceil(parameters.suite.machines[task.machine].limits.cpus or 1)


def screens(parameters: Parameters, task: Task) -> list[Conditions]:
    """Between them they hold every value that a sound solution must pass with."""
    fewest = _fewest_cpus(parameters, task)
    both = (
        Conditions(DAYS_ON, WEST, fewest, SLOW, hash_seed=1, network="none"),
        Conditions(time_zone=EAST, cpu_count=max(MOST_CPUS, fewest), hash_seed=2),
    )
    first, second = (screen.only(*variable(parameters, task)) for screen in both)
    # The solution's own trials have each had a random hash seed, so one more is not worth an execution.
    return [first] if second.names == ["hash_seed"] else [first, second]


def guesses(parameters: Parameters, task: Task) -> list[Conditions]:
    """Days and hosts on which a solution that fails here may have been written."""
    zones = cycle([None, UTC, WEST, EAST])
    counts = cycle([None, 8, _fewest_cpus(parameters, task)])
    return [
        Conditions(-days, next(zones), next(counts), hash_seed=seed).only(*variable(parameters, task))
        for seed, days in enumerate(_DAYS_BACK)
    ]
