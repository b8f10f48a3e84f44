"""`empty`: doing nothing fails, on a fresh machine, and after the solution and the user's protocol."""

from collections import defaultdict
from collections.abc import Sequence

from auditor.certify.inquiry import Inquiry, Ordered, Terms
from auditor.certify.rulings import Remark, Ruling, rule
from auditor.running.lanes import Attempt, Lane, Run
from auditor.suites.model import Task

VERIFIER_GAVE_UP = ("test_timeout", "no_reward")


def solving(terms: Terms, task: Task, trial: int = 0) -> Run:
    return Run(task.id, "reference", trial, None if terms.agent == "oracle" else "oracle")


def _is_pristine_after(terms: Terms, task: Task) -> bool:
    """Then one idle attempt answers both questions."""
    return terms.suite.protocol == "fresh" and not terms.suite.machines[task.machine].mounts


def after_solution(terms: Terms) -> list[Lane]:
    return [
        Lane(
            task.machine,
            (
                solving(terms, task),
                terms.crossing,
                Run(task.id, "empty" if _is_pristine_after(terms, task) else "empty-after", 0, "nop"),
            ),
        )
        for task in terms.suite.tasks
        if task.solution.script
    ]


def lanes(terms: Terms) -> list[Lane]:
    """Where there is no solution, the oracle of the order audit has already done nothing."""
    return after_solution(terms) + [
        Lane(task.machine, (Run(task.id, "empty", 0, "nop"),))
        for task in terms.suite.tasks
        if (not _is_pristine_after(terms, task) if task.solution.script else terms.agent != "oracle")
    ]


def attempts(inquiry: Inquiry) -> list[Attempt]:
    return [lane[-1] for lane in inquiry.run("Doing nothing", lanes(inquiry.terms))]


def check(inquiry: Inquiry, ordered: Ordered) -> Ruling:
    terms = inquiry.terms
    unsolved = {task.id for task in terms.suite.tasks if not task.solution.script and terms.agent == "oracle"}
    idle = defaultdict(list)
    for attempt in (*attempts(inquiry), *(lane[0] for lane in ordered.arms if lane[0].task in unsolved)):
        idle[attempt.task].append(attempt)
    remarks = [it for task in terms.suite.tasks if (it := _remark(terms, task, idle[task.id]))]
    sound = f"doing nothing fails every task, also after its solution and {terms.crossing_in_words(0)}"
    limit = "A test that passes an idle agent only now and then can be missed: each case is tried once."
    return rule("empty", terms.suite, remarks, sound, limit)


def _remark(terms: Terms, task: Task, idle: Sequence[Attempt]) -> Remark | None:
    passed = {it.arm for it in idle if it.outcome == "pass" and not it.void}
    if passed == {"empty-after"}:
        text = (
            f"{task.id} passes with nothing done, once its solution has run: "
            f"what that left outlives {terms.crossing_in_words(task.machine)}."
        )
        return Remark("fail", "doing nothing passes after an earlier trial", text, [task.id])
    if passed:
        text = f"{task.id} passes with nothing done, on a fresh machine."
        return Remark("fail", "doing nothing passes", text, [task.id])
    ungraded = [it for it in idle if it.void or it.cause not in (None, *VERIFIER_GAVE_UP)]
    if ungraded or not idle:
        why = ungraded[0].evidence if ungraded else "The budget ended first; raise --budget."
        text = f"{task.id} could not be graded with nothing done. {why}"
        return Remark("unknown", "doing nothing could not be graded", text, [task.id])
    if best := max(it.reward for it in idle):
        return Remark("warning", "", f"{task.id} gives a reward of {best:g} for doing nothing.", [task.id])
    if evidence := next((it.evidence for it in idle if it.cause), None):
        text = (
            f"With nothing done, {task.id} ends in an infra failure. {evidence} "
            "A harness that drops such trials would drop its failures."
        )
        return Remark("warning", "", text, [task.id])
    return None
