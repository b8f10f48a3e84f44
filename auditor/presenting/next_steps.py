"""What a user can do to settle what an order audit left open, with real figures."""

from math import ceil

from auditor.order import betting
from auditor.order.table import KEPT_FOR_PROOFS
from auditor.order.target import Lead
from auditor.order.treatments import sources_of
from auditor.order.verdict import Conclusion
from reports.wording import plural

_ROUNDS_OF_A_PROOF = betting.rounds_to_win([], betting.level(0))
"""For a leak that always bites."""
_BUDGET_STEP = 50


def executions_to_prove(lead: Lead) -> int:
    """A round runs the sources and the target, and then the target alone. Finding the sources and the
    carrier takes about as many executions again."""
    return 2 * _ROUNDS_OF_A_PROOF * (len(sources_of(lead.seen.treatment)) + 2)


def sufficient_budget(conclusion: Conclusion) -> int:
    """A --budget for a new run, with room for all that this one spent and all that it left open."""
    history, plan = conclusion.table.index.history, conclusion.table.index.plan
    spent = sum(len(recorded.attempts) for recorded in history.lanes)
    # A certification's other checks draw on the same budget.
    for_others = sum(len(recorded.attempts) for recorded in history.lanes if recorded.lane.purpose == "other")
    lacking = sum(reason.executions for reason in conclusion.reasons)
    lacking += sum(map(executions_to_prove, conclusion.open_flips))
    # A run that was cut off early has not yet seen all its questions, so the plan's own figure is the least.
    budget = max((spent + lacking) / (1 - KEPT_FOR_PROOFS), plan.allowance + for_others)
    return ceil(budget / _BUDGET_STEP) * _BUDGET_STEP


def with_larger_budget(conclusion: Conclusion) -> str:
    return f"Run again with `--budget {sufficient_budget(conclusion)}`."


def for_open_flips(conclusion: Conclusion) -> str:
    """Where the budget did not end, the flips were followed up and came too seldom to be proved."""
    index = conclusion.table.index
    if index.history.budget_ended:
        return with_larger_budget(conclusion)
    return f"Run again with `--sensitivity {index.plan.aim / 2:g}`, which gives a rare leak more tries."


def what_would_prove(lead: Lead, step: str) -> str:
    """`step` is that for all open flips."""
    return (
        f"It has to come again in at least {_ROUNDS_OF_A_PROOF} new runs, each held against a run of "
        f"{lead.seen.task} alone: about {plural(executions_to_prove(lead), 'execution')} in all. {step}"
    )
