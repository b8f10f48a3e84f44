"""What an order audit sets out to do, and the one budget that it has for that."""

from collections.abc import Sequence

from auditor.model.history import AgentKind, Capabilities, OrderPlan
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.order import arms
from auditor.order.sensitivity import tries_for

_FOR_EACH_TASK, _LEAST = 6, 600
"""The default budget beyond the arms, which take four executions a task; and the least that it is in all."""
_FOR_EACH_TASK_IF_PAID, _LEAST_IF_PAID = 2, 100
_ARMS_FOR_EACH_TASK = 4
_TIMES_WITH_FORKS = 3
"""Such an audit spends many cheap executions to save starts: each scan runs a whole order."""


def default_budget(tasks: int, in_arms: int, is_paid: bool, sensitivity: float | None) -> int:
    """A sensitivity that is asked for multiplies it by the tries that each row then takes."""
    for_each, least = (_FOR_EACH_TASK_IF_PAID, _LEAST_IF_PAID) if is_paid else (_FOR_EACH_TASK, _LEAST)
    budget = max(least, max(in_arms, _ARMS_FOR_EACH_TASK * tasks) + for_each * tasks)
    return budget * tries_for(sensitivity) if sensitivity else budget


def plan_for(
    suite: Suite,
    orders: arms.Orders,
    options: Options,
    machines: Sequence[Capabilities],
    agent: AgentKind,
    is_paid: bool,
) -> OrderPlan:
    runs = (run for lane in arms.lanes(suite, orders) for run in lane.runs)
    scored = tuple((run.task, run.arm, run.trial) for run in runs if run.arm not in arms.PROOF_ARMS)
    budget = default_budget(len(suite.tasks), len(scored), is_paid, options.sensitivity)
    budget *= _TIMES_WITH_FORKS if any(machine.can_fork for machine in machines) else 1
    return OrderPlan(
        {task.id: task.machine for task in suite.tasks},
        tuple(machines),
        scored,
        agent,
        options.sensitivity,
        options.hunt,
        orders.is_quick,
        # A smaller budget of the user's does not shorten the plan. It cuts it off, and the verdict says so.
        allowance=max(budget, options.budget or 0),
        has_given_budget=bool(options.budget or options.within),
        is_paid=is_paid,
        seed=orders.seed,
        targets=orders.targets,
        has_known_causes=options.known is not None,
    )
