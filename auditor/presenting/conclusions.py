"""Put the conclusion of an order audit into the report: its verdict, its notes and its blind spots."""

from collections.abc import Iterator

from auditor.model.history import Capabilities, History, OrderPlan
from auditor.order.following import MOST_CAUSES
from auditor.order.sensitivity import tries_if_flaky
from auditor.order.sweeps import name_in, unswept
from auditor.order.table import Table
from auditor.order.verdict import Conclusion, UnjudgedCode, passes_nowhere
from auditor.presenting.hunt import hunt_of
from auditor.presenting.outside import outside_blind_spots
from auditor.presenting.reasons import in_words
from reports.document import Report, Unjudged
from reports.wording import listed, sentences, task_name

_LEFTOVER_BLIND_SPOTS = (
    "What the audit cannot see, such as a server's memory or a folder's own time, is tried only by running "
    "the tasks in different orders.",
    "Leftovers that cancel each other can hide a leak: where three or more tasks leave them, or where a "
    "task only lists their folder and the optional experiments did not run.",
)

_UNJUDGED: dict[UnjudgedCode, str] = {
    "never_alone": "It has no result alone on a new machine.",
    "only_infra": "Every attempt ended in an infrastructure failure.",
    "flaky": "Its results alone vary, and too few attempts were made to tell a leak from that noise.",
    "left_out": "Its reference had already failed, so no leak into it was looked for.",
    "passes_nowhere": "It never passed, so no leak could be seen to break it.",
}
_FAILED_ONCE = (
    "It failed its one attempt alone, so no leak could be seen to break it. "
    "One attempt cannot show flakiness."
)


def add_conclusion(report: Report, history: History, conclusion: Conclusion) -> None:
    plan = history.plan
    assert plan is not None
    report.verdict, report.sensitivity = conclusion.verdict, conclusion.sensitivity
    report.reasons = [in_words(reason, conclusion) for reason in conclusion.reasons]
    report.reason_codes = [reason.code for reason in conclusion.reasons]
    report.flaky, report.tasks_apart, report.quick = conclusion.flaky, plan.is_apart, plan.is_quick
    report.targets = list(plan.targets)
    report.unjudged = [_unjudged(task, code, conclusion.table) for task, code in conclusion.unjudged.items()]
    report.hunt = hunt_of(conclusion.table)
    report.coverage = report.hunt.tested / report.hunt.exposures if report.hunt.exposures else 1.0
    report.notes += _notes(conclusion, plan)
    used = (plan.machines[machine] for machine in dict.fromkeys(plan.machine_of.values()))
    report.blind_spots += dict.fromkeys(spot for capabilities in used for spot in _blind_spots(capabilities))
    if plan.targets and not all(machine.is_black_box for machine in plan.machines):
        report.blind_spots.append(
            "With --target each source runs alone once, which can miss a rare leftover."
        )
    if plan.agent != "harness" and not all(machine.is_black_box for machine in plan.machines):
        report.blind_spots += _missing_traces(conclusion.table)


def _unjudged(task: str, code: UnjudgedCode, table: Table) -> Unjudged:
    if code == "passes_nowhere" and len(table.target(task).alone) == 1:
        return Unjudged(task=task, reason=_FAILED_ONCE)
    trials_needed = tries_if_flaky(table.index.plan.aim) if code == "flaky" else None
    return Unjudged(task=task, reason=_UNJUDGED[code], trials_needed=trials_needed)


def _missing_traces(table: Table) -> Iterator[str]:
    exposed = (target for target in table.targets if not target.evidence.capabilities.is_apart)
    untraced = [target.id for target in exposed if target.seen and not target.traced]
    if not untraced:
        return
    traces = (seen.attempt.trace for target in table.targets for seen in target.seen)
    why = next((trace.why_incomplete for trace in traces if trace and not trace.is_complete), "")
    whose = "No task" if len(untraced) == len(table.targets) else f"Not every task ({listed(untraced, 3)})"
    yield sentences(f"{whose} was traced, so a leftover was cleared only by running the task with it.", why)


def _blind_spots(traits: Capabilities) -> Iterator[str]:
    if traits.is_apart:
        yield "Tasks could still meet in a service outside their machines. Declare one in a [[shared]] block."
        return
    if traits.concurrency == 1:
        yield "Tasks ran one at a time. If your harness overlaps them, set `concurrency`."
    if not traits.harness:
        yield (
            "Our runner ran the tasks, so the memory of your own harness was not audited. "
            "To audit it, add a [harness] block to the suite."
        )
    yield from outside_blind_spots(traits)
    yield "A leak that changes a task's chance of passing only a little can be missed."
    if traits.harness:
        yield "In one invocation, a leak that needs several sources together is found only by chance."
    if traits.can_fork:
        yield (
            "A task whose result is the same in every order ran alone only in a fork. Of the files that "
            "earlier forks left, only those that a real order also left were put back."
        )
    if not traits.is_black_box:
        yield from _LEFTOVER_BLIND_SPOTS


def _notes(conclusion: Conclusion, plan: OrderPlan) -> Iterator[str]:
    table = conclusion.table
    if partly_explained := [
        target.id
        for target in table.targets
        if target.findings and (table.leads(target) or len(target.findings) >= MOST_CAUSES)
    ]:
        yield (
            f"Only some causes were proved for {listed(partly_explained, 3)}; more may remain. "
            "Mend these, and audit again."
        )
    for evidence in table.index.machines:
        if evidence.sweeps and (names := dict.fromkeys(map(name_in, unswept(evidence)))):
            yield (
                f"Not every value that tasks give to {listed(names, 3)} was tried straight before every "
                "task. The rest were tried only by running the tasks in different orders."
            )
    replaced = (real.task for evidence in table.index.machines for real in evidence.replacements.values())
    if tasks := [task for task in dict.fromkeys(replaced) if not table.target(task).is_flaky]:
        yield f"A fork of {listed(tasks, 3)} gave no result, or not the real one, so a real start counts."
    if varying := [target.id for target in table.targets if target.has_varying_state]:
        yield (
            f"The state of {listed(varying, 3)} varies even alone, so only rewards could show a leak there. "
            "Leave clocks and random values out of `state`, or seed them."
        )
    judged = (target for target in table.targets if target.id not in conclusion.unjudged)
    unpassed = [target for target in judged if passes_nowhere(target, plan)]
    limit = "so only a leak that makes it pass could be seen."
    if tasks := [target.id for target in unpassed if len(target.alone) > 1]:
        yield f"{listed(list(map(task_name, tasks)), 3)} never passed, {limit}"
    if tasks := [target.id for target in unpassed if len(target.alone) <= 1]:
        yield f"{listed(list(map(task_name, tasks)), 3)} failed its one attempt alone, {limit}"
