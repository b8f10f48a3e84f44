"""The verdict of an order audit, from the table and the proofs. What is unknown is never a pass.

Nothing here trusts the scheduler: a suspect counts only by its trials, and a row only by the attempts that
tried it. Reasons are codes, and auditor/presenting puts them into words.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from auditor.model.history import History, OrderPlan
from auditor.order import outside
from auditor.order.evidence import Index
from auditor.order.proofs import Proof
from auditor.order.rows import AfterItself, InOrders, InSweep, Row
from auditor.order.sensitivity import if_steady, tries_for, tries_if_flaky
from auditor.order.table import Table
from auditor.order.target import Lead, Target
from auditor.order.treatments import After, Alone, During

MOST_UNPASSED_SHARE = 0.2
"""Where more references than this pass nowhere, the suite is more likely set up wrongly than steady."""

ReasonCode = Literal[
    "drift", "fault", "arms_unfinished", "no_hunt", "budget_ended", "open_flip", "untried", "too_coarse",
    "unjudged", "untried_pairs", "outside_state", "stays_changed", "used_machines", "unwatched_host",
    "slowed", "concurrent", "waiting_job",
]  # fmt: skip
UnjudgedCode = Literal["never_alone", "only_infra", "flaky", "passes_nowhere", "left_out"]


class Reason(NamedTuple):
    """Why an audit cannot be clean."""

    code: ReasonCode
    tasks: Sequence[str] = ()
    details: Sequence[str] = ()
    executions: int = 0
    """About how many more would settle it, where that can be said."""


class Conclusion(NamedTuple):
    verdict: Literal["clean", "contaminated", "inconclusive"]
    findings: list[Proof]
    open_flips: list[Lead]
    """For each target and direction, the simplest attempt that shows a flip which nothing explains."""
    sensitivity: float | None
    reasons: list[Reason]
    unjudged: dict[str, UnjudgedCode]
    flaky: list[str]
    table: Table


def check(history: History) -> Conclusion:
    table = Table(Index(history))
    plan = table.index.plan
    places = {task: place for place, task in enumerate(plan.machine_of)}
    findings = sorted(table.findings, key=lambda proof: places[proof.suspect.target])
    stay_changed = [
        target.id
        for target in table.targets
        if outside.attempts_since_only_change(target) >= outside.STEADY_AFTER_A_CHANGE
    ]
    outside_reasons = list(_outside_state(history, plan, stay_changed))
    targets = [target for target in table.targets if target.id not in stay_changed]
    open_flips = [lead for target in targets for lead in _open_flips(target, table)]
    unjudged = _unjudged(targets, table, plan)
    # Results that outside state may have moved are not called flaky.
    flaky = [] if outside_reasons else [task for task in plan.machine_of if table.target(task).is_flaky]
    unjudged = {task: code for task, code in unjudged.items() if code != "flaky" or flaky}
    reasons = [*outside_reasons, *_mishaps(history, plan), *_loads_and_jobs(targets)]
    unsettled = [proof.suspect.target for proof in findings if proof.survives_fresh is None]
    if tasks := list(dict.fromkeys([*(lead.seen.task for lead in open_flips), *unsettled])):
        reasons.append(Reason("open_flip", tasks))
    if plan.with_hunt:
        judged = (target for target in targets if target.id not in unjudged)
        reasons += _gaps([target for target in judged if not (plan.targets and target.findings)], table, plan)
    if unjudged:
        noisy = sum(code == "flaky" for code in unjudged.values())
        reasons.append(Reason("unjudged", list(unjudged), executions=2 * noisy * tries_if_flaky(plan.aim)))
    if reasons and history.budget_ended:
        reasons.insert(len(outside_reasons), Reason("budget_ended"))
    figures = [sensitivity_of(target, table) for target in table.targets]
    return Conclusion(
        "contaminated" if findings else "inconclusive" if reasons else "clean",
        findings,
        open_flips,
        None if None in figures else max(filter(None, figures), default=None),
        reasons,
        unjudged,
        flaky,
        table,
    )


def sensitivity_of(target: Target, table: Table) -> float | None:
    """That of its least tried row, or None if one has had no try."""
    rows = table.rows[target.id]
    if not (target.alone and target.probed) or any(row.status == "untried" and not row.tries for row in rows):
        return None
    if target.evidence.capabilities.is_apart:
        # The tasks share no machine, so a leak could only lie outside. Every attempt is a try of that.
        return if_steady(len(target.seen))
    return max(row.bound for row in rows)


def _outside_state(history: History, plan: OrderPlan, stay_changed: list[str]) -> Iterator[Reason]:
    if history.used_channels:
        yield Reason("used_machines", details=history.used_channels)
    if names := outside.undeclared(history):
        yield Reason("outside_state", details=names)
    if stay_changed:
        yield Reason("stays_changed", stay_changed)
    if any(machine.is_unwatched and not (machine.shared or machine.covered) for machine in plan.machines):
        yield Reason("unwatched_host")


def _mishaps(history: History, plan: OrderPlan) -> Iterator[Reason]:
    """Faults count even in lanes that were cut off and run again, so resuming cannot improve a verdict."""
    lanes = [recorded for recorded in history.lanes if recorded.lane.purpose != "other"]
    attempts = [attempt for lane in lanes for attempt in lane.attempts]
    if history.drift:
        yield Reason("drift", details=history.drift)
    faults = [fault for lane in lanes for fault in lane.faults]
    if faults := faults or [attempt.evidence or "" for attempt in attempts if attempt.is_lost]:
        yield Reason("fault", details=list(dict.fromkeys(faults)))
    missing = set(plan.arms) - {(attempt.task, attempt.arm, attempt.trial) for attempt in attempts}
    if missing and not history.used_channels:
        yield Reason("arms_unfinished", executions=len(missing))
    if not plan.with_hunt:
        yield Reason("no_hunt")


def _loads_and_jobs(targets: Sequence[Target]) -> Iterator[Reason]:
    loads = {target.id: target.fails_under for target in targets}
    if tasks := [task for task, load in loads.items() if load and load.busy_loops]:
        yield Reason("slowed", tasks)
    if tasks := [task for task, load in loads.items() if load and not load.busy_loops]:
        yield Reason("concurrent", tasks)
    exposing = (target for target in targets if not target.evidence.capabilities.is_apart)
    jobs = {
        target.id: job for target in exposing for seen in target.seen for job in seen.attempt.waiting_jobs
    }
    if jobs:
        yield Reason("waiting_job", list(jobs), list(jobs.values()))


def _open_flips(target: Target, table: Table) -> Iterator[Lead]:
    # A further cause of a proved flip changes nothing, unless it would also outlive a change of machine.
    proved = {proof.suspect.flip.effect for proof in target.findings}
    listed = set()
    for lead in sorted(table.leads(target), key=lambda lead: lead.seen.position or len(lead.seen.company)):
        if lead.flip.effect not in listed and (lead.seen.is_fresh or lead.flip.effect not in proved):
            listed.add(lead.flip.effect)
            yield lead


def _unjudged(targets: Sequence[Target], table: Table, plan: OrderPlan) -> dict[str, UnjudgedCode]:
    found: dict[str, UnjudgedCode] = dict.fromkeys(table.left_out, "left_out")
    for target in (target for target in targets if not target.findings):
        is_too_noisy = any(row.samples and row.bound > plan.aim for row in table.rows[target.id])
        if not target.alone:
            found[target.id] = "never_alone"
        elif all(seen.attempt.outcome == "infra" for seen in target.seen):
            found[target.id] = "only_infra"
        elif target.is_flaky and (is_too_noisy or outside.attempts_since_only_change(target)):
            found[target.id] = "flaky"
    unpassed = [target.id for target in targets if passes_nowhere(target, plan)]
    if plan.agent == "harness" and not any(seen.reward for target in targets for seen in target.seen):
        unpassed = [target.id for target in targets]
    unpassed = [task for task in unpassed if task not in found]
    if len(unpassed) > MOST_UNPASSED_SHARE * len(targets):
        found |= dict.fromkeys(unpassed, "passes_nowhere")
    return {task: found[task] for task in plan.machine_of if task in found}


def passes_nowhere(target: Target, plan: OrderPlan) -> bool:
    return plan.agent == "oracle" and bool(target.seen) and all(seen.reward < 1 for seen in target.seen)


def _gaps(targets: Sequence[Target], table: Table, plan: OrderPlan) -> Iterator[Reason]:
    untried = [row for target in targets for row in table.rows[target.id] if row.status == "untried"]
    in_pairs = [row for row in untried if _is_in_list_or_overlap(row)]
    others = [row for row in untried if not _is_in_list_or_overlap(row)]
    by_code: dict[ReasonCode, list[Row]] = {"untried_pairs": in_pairs, "untried": others}
    for code, rows in by_code.items():
        if rows:
            tasks = list(dict.fromkeys(row.target for row in rows))
            yield Reason(code, tasks, executions=sum(map(_cost_of_a_try, rows)))
    if plan.sensitivity and not untried:
        figures = {target.id: sensitivity_of(target, table) or 1 for target in targets}
        if coarse := [task for task, figure in figures.items() if figure > plan.sensitivity + 1e-9]:
            yield Reason("too_coarse", coarse, executions=2 * len(coarse) * tries_for(plan.sensitivity))


def _is_in_list_or_overlap(row: Row) -> bool:
    request = row.request
    if isinstance(request, InSweep | AfterItself):
        return True
    return request.by_harness if isinstance(request, After | InOrders) else isinstance(request, During)


def _cost_of_a_try(row: Row) -> int:
    """Orders serve all their targets at once, so each row bears only its own target's runs."""
    if isinstance(row.request, After | During):
        return len(row.request.tasks) + 1
    return 1 if isinstance(row.request, Alone) else 2
