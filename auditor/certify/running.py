"""The one loop that runs plans. Nothing else in this package touches the executor.

A resumed run goes through the same plans from the start, and the record answers for each lane that it holds.
So every plan sees the history as it stood the first time.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from auditor.certify import isolation, reference, separation
from auditor.certify.canary_lanes import groups
from auditor.certify.certification import (
    BUDGET_ENDED,
    Certification,
    Ordered,
    Separation,
    count_runs,
    missing_attempt,
)
from auditor.certify.definition import CheckDefinition, registered
from auditor.execution.executor import Executor
from auditor.model.lanes import Attempt, BudgetSpent, Inspect, Lane

Plan = Callable[[Certification], Sequence[Lane]]

_SEPARATION_PHASE = "Checking that new sandboxes are new"


def run_plan(certification: Certification, executor: Executor, phase: str, plan: Plan) -> Certification:
    """Returns the certification with all that the plan asked for in its history."""
    while lanes := certification.pending(plan(certification)):
        executor.announce(phase, count_runs(lanes))
        executor.expect(lanes)
        attempts = executor.each(partial(attempts_of, executor), lanes)
        results = {**certification.results, **dict(zip(lanes, attempts, strict=True))}
        certification = replace(certification, results=results)
    return certification


def run_checks(
    certification: Certification, executor: Executor, audit_order: Callable[[Sequence[str]], Ordered]
) -> Certification:
    """`audit_order` is given the tasks into which no leak need be looked for."""
    checks = list(registered().values())
    certification = _run_each(
        certification, executor, (check for check in checks if not check.needs_new_machines)
    )
    if not isolation.has_new_machines(certification):
        return certification
    certification = _run_each(certification, executor, checks)
    certification = replace(certification, order_audit=audit_order(reference.refused(certification)))
    for check in checks:
        # The order audit may rightly use all the time that it is given, and these lanes need its results.
        with executor.without_time_limit():
            certification = run_plan(certification, executor, check.phase, partial(_inspections, check.plan))
        certification = run_plan(certification, executor, check.phase, check.plan)
    return certification


def _inspections(plan: Plan, certification: Certification) -> list[Lane]:
    """Those of the plan's next lanes that run no solution and no test."""
    return [lane for lane in plan(certification) if all(isinstance(run, Inspect) for run in lane.runs)]


def _run_each(
    certification: Certification, executor: Executor, checks: Iterable[CheckDefinition]
) -> Certification:
    for check in checks:
        certification = run_plan(certification, executor, check.phase, check.plan)
    return certification


def examine_trials(
    certification: Certification, executor: Executor, most_tasks: int | None = None
) -> tuple[Certification, Separation]:
    """Whether trials can meet, where the runner makes their machines."""
    plan = partial(separation.plan, most_tasks=most_tasks)
    certification = run_plan(certification, executor, _SEPARATION_PHASE, plan)
    return certification, separation.judge(certification, most_tasks)


def examine_sandboxes(
    certification: Certification, executor: Executor, is_late: bool
) -> tuple[Certification, list[str]]:
    """Also returns where one of the user's sandboxes, which should have been new, held an earlier canary."""
    own = [group for group in groups(certification.parameters) if group.is_in_users_sandbox]
    lanes = [lane for group in own for lane in group.on_new_sandboxes(is_late)]
    # A provider with a single sandbox could not serve two lanes at a time.
    certification = run_plan(certification, executor, _SEPARATION_PHASE, lambda now: now.pending(lanes)[:1])
    leaks = (
        label for group in own for label in group.leaks(group.seen_on_new_sandboxes(certification, is_late))
    )
    return certification, list(dict.fromkeys(leaks))


def record_unmeasured(certification: Certification, executor: Executor) -> None:
    """For an order audit by itself, which has no `isolation` to be unknown.

    Its attempts count as alone only because canaries showed that new machines are new. So a canary that
    could not be measured goes into the history as a failed lane of the audit, which bars a clean verdict.
    """
    record = executor.record
    known = {fault for recorded in record.history.lanes for fault in recorded.faults}
    for lane, why in islice(separation.unmeasured(certification), 1):
        if (fault := f"Canaries could not show that new sandboxes are new. {why}") not in known:
            recorded = record.begin_lane(replace(lane, purpose="hunt"))
            record.add_fault(recorded, fault)
            record.end_lane(recorded)


def attempts_of(executor: Executor, lane: Lane) -> list[Attempt]:
    """Runs the lane. Returns an attempt for each of its runs, void where there was none."""
    attempts, why = [], BUDGET_ENDED
    with suppress(BudgetSpent):
        result = executor.run(lane)
        attempts, why = list(result.attempts), next(iter(result.problems), why)
    attempts += [missing_attempt(run, why) for run in lane.runs[len(attempts) :]]
    # A lane runs again after its machine died or its run was interrupted, and only the last try comes back.
    # What went wrong in an earlier try stands, or a retry could turn a failure into a pass.
    for tried in executor.record.tries(lane.key, 0):
        for place, earlier in enumerate(tried.attempts):
            if _went_wrong(earlier) and not _went_wrong(attempts[place]):
                attempts[place] = earlier
    for attempt in attempts:
        if attempt.void:
            attempt.evidence = attempt.evidence or why
    return attempts


def _went_wrong(attempt: Attempt) -> bool:
    if attempt.stand_in == "inspector":  # It only gathers evidence, and the last try has the most.
        return False
    if attempt.void:
        return attempt.cause == "machine_died"
    if attempt.stand_in in ("nop", "forger", "wrong"):
        return attempt.reward > 0 or attempt.outcome == "infra"
    return attempt.outcome != "pass"
