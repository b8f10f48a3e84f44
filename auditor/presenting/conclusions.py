"""Put the conclusion of an order audit into the report, and its coded reasons into words."""

from collections.abc import Callable, Iterator

from auditor.model.history import Capabilities, History, OrderPlan
from auditor.order.following import MOST_CAUSES
from auditor.order.sensitivity import tries_if_flaky
from auditor.order.treatments import Alone
from auditor.order.verdict import Conclusion, Reason, ReasonCode, UnjudgedCode, passes_nowhere
from auditor.presenting.outside import how_to_declare, outside_blind_spots, outside_state_in_words
from reports.document import Hunt, Report, Unjudged
from reports.wording import listed, plural

_LEFTOVER_BLIND_SPOTS = (
    "What no probe sees, such as a server's memory or a folder's own time, is tried only by real orders.",
    "Single sources and pairs of sources are tried apart from the rest only as far as the budget allows. "
    "Beyond that, leftovers that cancel each other can hide a leak.",
)

_UNJUDGED: dict[UnjudgedCode, str] = {
    "never_alone": "It has no result alone on a fresh machine.",
    "only_infra": "Every attempt ended in an infrastructure failure.",
    "flaky": "Its results alone vary, and too few attempts were made to tell a leak from that noise.",
    "left_out": "Its reference had already failed, so no leak into it was looked for.",
    "passes_nowhere": "Its solution never passed, so no leak could be seen to break it.",
}


def _fault(reason: Reason) -> str:
    more = f" (and {len(reason.details) - 1} more)" * (len(reason.details) > 1)
    return (
        f"A machine, a probe or the reset failed{more}. {reason.details[0]} Mend that, and start a new run."
    )


def _names(reason: Reason) -> str:
    return listed(list(reason.tasks), 3)


def _more(reason: Reason) -> str:
    return f"about {plural(reason.executions, 'more execution')}"


_REASONS: dict[ReasonCode, Callable[[Reason], str]] = {
    "outside_state": outside_state_in_words,
    "stays_changed": lambda it: (
        f"The result of {_names(it)} changed once and then stayed changed, even alone. That is no flakiness: "
        f"something outlives the machines. {how_to_declare()}"
    ),
    "used_machines": lambda it: (
        f"A sandbox that should have been new held an earlier one's canaries, in: {', '.join(it.details)}. "
        "So no attempt can be alone. Make the provider give an unused sandbox, and start a new run."
    ),
    "unwatched_host": lambda it: (
        "The harness ran on this host untraced, so nothing shows that each start is free of the last. "
        f'Trace it, on Linux, or run it with on = "machine", or say what it keeps. {how_to_declare()}'
    ),
    "slowed": lambda it: (
        f"The result of {_names(it)} changes whenever it shares the CPU, with any task or with none. "
        f"That is no "
        "collision. Raise its time limits, or lower `concurrency`."
    ),
    "concurrent": lambda it: (
        f"The result of {_names(it)} changes as soon as the harness is told to overlap tasks, even with no "
        "other task beside it. Mend the way in which it then runs a task, or set `concurrency = 1`."
    ),
    "waiting_job": lambda it: (
        f"{_names(it)} left a job that was still waiting or working when we stopped waiting for it: "
        f"`{it.details[0]}`. What it does later was not seen. End it in the task, or in the reset."
    ),
    "untried_pairs": lambda it: (
        f"Some tasks never ran straight before {_names(it)} in one invocation, or never overlapped it. "
        f"That would take {_more(it)}: "
        f"raise --budget, or ask for a --sensitivity, which lifts the default budget."
    ),
    "drift": lambda it: " ".join(it.details),
    "fault": _fault,
    "arms_unfinished": lambda it: (
        f"The runs of the whole suite lack {plural(it.executions, 'attempt')}; raise --budget."
    ),
    "no_hunt": lambda it: "Both orders can hide a leak, and no other order was tried; run without --no-hunt.",
    "budget_ended": lambda it: "The budget ended before the hunt for hidden leaks did; raise --budget.",
    "open_flip": lambda it: (
        f"A result of {_names(it)} was unlike its results alone, and nothing explains that yet. "
        "A larger --budget or a finer --sensitivity may settle it, at about 30 executions a task."
    ),
    "untried": lambda it: (
        f"Some leftovers were never tried on {_names(it)}. That would take {_more(it)}: "
        "raise --budget, or ask for a --sensitivity, which lifts the default budget."
    ),
    "too_coarse": lambda it: (
        f"The sensitivity that was asked for is not reached for {_names(it)}. "
        f"That would take {_more(it)}; raise --budget."
    ),
    "unjudged": lambda it: (
        f"{plural(len(it.tasks), 'task')} could not be judged: {_names(it)}."
        + f" With --sensitivity 0.5, the flaky ones would take {_more(it)}." * bool(it.executions)
    ),
}


def in_words(reason: Reason) -> str:
    return _REASONS[reason.code](reason)


def add_conclusion(report: Report, history: History, conclusion: Conclusion) -> None:
    plan = history.plan
    assert plan is not None
    report.verdict, report.sensitivity = conclusion.verdict, conclusion.sensitivity
    report.reasons = list(map(in_words, conclusion.reasons))
    report.reason_codes = [it.code for it in conclusion.reasons]
    report.flaky, report.tasks_apart = conclusion.flaky, plan.is_apart
    report.unjudged = [
        Unjudged(
            task=task,
            reason=_UNJUDGED[code],
            trials_needed=tries_if_flaky(plan.aim) if code == "flaky" else None,
        )
        for task, code in conclusion.unjudged.items()
    ]
    report.hunt = _hunt(conclusion, plan)
    report.coverage = report.hunt.tested / report.hunt.exposures if report.hunt.exposures else 1.0
    report.notes += _notes(conclusion, plan)
    used = (plan.machines[it] for it in dict.fromkeys(plan.machine_of.values()))
    report.blind_spots += dict.fromkeys(it for traits in used for it in _blind_spots(traits))
    exposed = (it for it in conclusion.table.targets if not plan.machines[plan.machine_of[it.id]].is_apart)
    untraced = [it.id for it in exposed if it.seen and not it.traced]
    if untraced and plan.agent != "harness":
        attempts = (seen.attempt for it in conclusion.table.targets for seen in it.seen)
        why = next((it.trace.why_incomplete for it in attempts if it.trace and not it.trace.is_complete), "")
        whose = (
            "No task"
            if len(untraced) == len(conclusion.table.targets)
            else f"Not every task ({listed(untraced, 3)})"
        )
        report.blind_spots.append(
            f"{whose} was traced, so a leftover was cleared only by running the task with it. {why}".strip()
        )


def _blind_spots(traits: Capabilities) -> Iterator[str]:
    if traits.is_apart:
        yield "Tasks could still meet in a service outside their machines. Declare one in a [[shared]] block."
        return
    if traits.concurrency == 1:
        yield "Tasks ran one at a time. If your harness overlaps them, set `concurrency`."
    if not traits.harness:
        yield (
            "Our runner ran the tasks, so the memory of your own harness was not audited. "
            "A [harness] would be."
        )
    yield from outside_blind_spots(traits)
    yield "A leak that changes a task's chance of passing by less than the sensitivity can pass unseen."
    if traits.harness:
        yield "In one invocation, a leak that needs several sources together is found only by chance."
    yield from () if traits.is_black_box else _LEFTOVER_BLIND_SPOTS


def _hunt(conclusion: Conclusion, plan: OrderPlan) -> Hunt:
    table = conclusion.table
    rows = [row for own in table.rows.values() for row in own if row.request != Alone()]
    needed = [row for row in rows if row.depth != "extra"]
    untried = [row for row in needed if row.status == "untried"]
    hunted = {target.id: sum(seen.lane.purpose == "hunt" for seen in target.seen) for target in table.targets}
    if untried:
        opening = "The hunt ended" if plan.with_hunt else "There was no hunt, so this rests on the two orders"
        stopped = f"{opening}: {len(untried):,} of {len(needed):,} exposures are untried."
    else:
        stopped = "Every exposure was tried, cleared by traces, or explained by a finding."
    return Hunt(
        exposures=len(needed),
        tested=len(needed) - len(untried),
        rounds=max(hunted.values(), default=0),
        awaiting_first_round=list(dict.fromkeys(row.target for row in untried if not hunted[row.target])),
        stopped=stopped,
    )


def _notes(conclusion: Conclusion, plan: OrderPlan) -> list[str]:
    targets = conclusion.table.targets
    tasks_by_note = {
        "Only some causes were proved for {}; more may remain.": [
            it.id
            for it in targets
            if it.findings and (conclusion.table.leads(it) or len(it.findings) >= MOST_CAUSES)
        ],
        "The solution of {} never passed, so only a leak that makes it pass could be seen.": [
            it.id for it in targets if it.id not in conclusion.unjudged and passes_nowhere(it, plan)
        ],
    }
    return [note.format(listed(tasks, 3)) for note, tasks in tasks_by_note.items() if tasks]
