"""What a certification usually runs, and the most that it may spend."""

from auditor.certify.certification import Parameters, count_runs
from auditor.certify.definition import registered
from auditor.model.lanes import Lane
from auditor.order import arms
from auditor.order.plan import default_budget
from auditor.runners.capabilities import is_paid


def usual_lanes(parameters: Parameters) -> list[Lane]:
    """What the checks run for a suite that passes them, beyond the order audit. Some lanes serve two."""
    lanes = (lane for check in registered().values() for lane in check.usual_lanes(parameters))
    return list(dict.fromkeys(lanes))


def most_executions(parameters: Parameters, sensitivity: float | None) -> int:
    """The order audit's default budget, and all that the checks can plan, canaries and searches included."""
    suite = parameters.suite
    in_arms = count_runs(arms.lanes(suite, parameters.orders))
    for_order = default_budget(len(suite.tasks), in_arms, is_paid(suite, parameters.agent), sensitivity)
    further = sum(check.most_further(parameters) for check in registered().values())
    return for_order + count_runs(usual_lanes(parameters)) + further
