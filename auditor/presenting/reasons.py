"""Why an order audit is not clean, in words. Each reason names its sign, and a step that would settle it."""

from collections.abc import Callable

from auditor.order.verdict import Conclusion, Reason, ReasonCode
from auditor.presenting.next_steps import for_open_flips, sufficient_budget, with_larger_budget
from auditor.presenting.outside import how_to_declare, outside_state_in_words
from reports.wording import listed, plural, sentences


def in_words(reason: Reason, conclusion: Conclusion) -> str:
    if reason.code in _SETTLED_BY_MORE_RUNS:
        return sentences(_SETTLED_BY_MORE_RUNS[reason.code](reason), _step_to_more_runs(conclusion))
    if reason.code == "open_flip":
        sign = f"A result of {_tasks(reason)} was unlike its results alone, and nothing explains that yet."
        return sentences(sign, for_open_flips(conclusion))
    if reason.code == "unjudged":
        return _unjudged(reason, conclusion)
    return _SETTLED_BY_A_CHANGE[reason.code](reason)


def _tasks(reason: Reason) -> str:
    return listed(reason.tasks, 3)


def _cost(reason: Reason) -> str:
    return f"That would take about {plural(reason.executions, 'more execution')}."


def _step_to_more_runs(conclusion: Conclusion) -> str:
    """The search also stops where machines keep failing, and no budget helps with that."""
    has_fault = any(reason.code == "fault" for reason in conclusion.reasons)
    if has_fault and not conclusion.table.index.history.budget_ended:
        return "Mend the failure, and start a new run."
    return with_larger_budget(conclusion)


def _fault(reason: Reason) -> str:
    first, *others = reason.details
    more = f" (and {len(others)} more)" if others else ""
    return (
        f"A machine, a probe or the reset failed{more}. {first.rstrip('.')}. Mend that, and start a new run."
    )


def _unjudged(reason: Reason, conclusion: Conclusion) -> str:
    codes = set(conclusion.unjudged.values())
    parts = [f"{plural(len(reason.tasks), 'task')} could not be judged: {_tasks(reason)}."]
    if not codes.isdisjoint(("flaky", "never_alone")):
        parts.append(
            f"More attempts alone may settle that: run again with `--budget {sufficient_budget(conclusion)}`."
        )
    if not codes.isdisjoint(("only_infra", "passes_nowhere", "left_out")):
        parts.append("Mend or exclude those that do not pass; `audit explain` shows their output.")
    return sentences(*parts)


_SETTLED_BY_MORE_RUNS: dict[ReasonCode, Callable[[Reason], str]] = {
    "budget_ended": lambda reason: "The budget ended with questions still open.",
    "arms_unfinished": lambda reason: (
        f"The runs of the whole suite lack {plural(reason.executions, 'attempt')}."
    ),
    "untried": lambda reason: (
        f"{_tasks(reason)} never ran after some of the tasks whose leftovers could reach it. {_cost(reason)}"
    ),
    "untried_pairs": lambda reason: (
        f"Some tasks ran too seldom before {_tasks(reason)} in one invocation, or never overlapped it. "
        f"{_cost(reason)}"
    ),
    "too_coarse": lambda reason: (
        f"{_tasks(reason)} ran too seldom to catch leaks as small as --sensitivity asks for. {_cost(reason)}"
    ),
}

_SETTLED_BY_A_CHANGE: dict[ReasonCode, Callable[[Reason], str]] = {
    "outside_state": outside_state_in_words,
    "stays_changed": lambda reason: (
        f"The result of {_tasks(reason)} changed once and then stayed changed, even alone. "
        f"That is no flakiness: something outlives the machines. {how_to_declare()}"
    ),
    "used_machines": lambda reason: (
        "A sandbox that should have been new held an earlier one's canaries, in: "
        f"{', '.join(reason.details)}. "
        "So no attempt can be alone. Make the provider give an unused sandbox, and start a new run."
    ),
    "unwatched_host": lambda reason: (
        "The harness ran on this host untraced, so nothing shows that each start is free of the last. "
        f'Trace it, on Linux, or run it with on = "machine", or say what it keeps. {how_to_declare()}'
    ),
    "slowed": lambda reason: (
        f"The result of {_tasks(reason)} changes whenever it shares the CPU, with any task or with none. "
        "That is no collision. Raise its time limits, or lower `concurrency`."
    ),
    "concurrent": lambda reason: (
        f"The result of {_tasks(reason)} changes as soon as the harness is told to overlap tasks, even with "
        "no other task beside it. Mend the way in which it then runs a task, or set `concurrency = 1`."
    ),
    "waiting_job": lambda reason: (
        f"{_tasks(reason)} left a job that was still waiting or working when we stopped waiting for it: "
        f"`{reason.details[0]}`. What it does later was not seen. End it in the task, or in the reset."
    ),
    "drift": lambda reason: sentences(
        *reason.details, "Start a new run, and change nothing while it goes on."
    ),
    "fault": _fault,
    "no_hunt": lambda reason: (
        "Both orders can hide a leak, and no other order was tried; run without --no-hunt."
    ),
}
