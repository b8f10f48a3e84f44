"""Whether each task of the user's own harness starts clean, where no canary can be put between two tasks."""

from collections.abc import Iterator

from auditor.certify import idle_lists
from auditor.certify.certification import BUDGET_ENDED, Certification
from auditor.certify.remarks import Remark, ids
from auditor.model.lanes import Lane
from reports.wording import listed

OUTLIVES = "state outlives its task"
_UNSEEN = "a dirty start could not have been seen"
_TO_SEE_IT = (
    "Have the harness report a `state` that is the same at every clean start, or give it an `idle` agent. "
    "Or check its reset yourself, and waive `isolation`."
)


def _has_finding(certification: Certification) -> bool:
    return any(finding.status == "confirmed" for finding in certification.ordered.report.findings)


def plan(certification: Certification) -> list[Lane]:
    """After a finding of the order audit, a proof could change nothing."""
    return [] if _has_finding(certification) else idle_lists.proof_lanes(certification)


def remarks(certification: Certification) -> Iterator[Remark]:
    tasks = ids(certification.parameters.suite.tasks)
    if _has_finding(certification):
        return
    if change := idle_lists.proved(certification):
        yield Remark("fail", OUTLIVES, change.text, tasks, True, idle_lists.REMEDY)
        return
    for change in idle_lists.changes(certification)[:1]:
        text = f"{change.text} That was not seen again in every repeat, so it is not proved."
        yield Remark("unknown", "a suspected leak is still open", text, tasks, True, remedy=idle_lists.REMEDY)
    by_state, by_idling = _watched(certification)
    unseen = [task for task in tasks if task not in by_state and task not in by_idling]
    if not unseen:
        return
    text = (
        f"A reference passes on a dirty start too, so nothing would show one for {listed(unseen, 5)}. "
        f"{_why_no_state(certification, unseen[0])}, and {_why_no_idling(certification, unseen[0])}"
    )
    # The other tasks go through the same reset, and `empty` already fails these.
    if by_idling and _passing_idle(certification).issuperset(unseen):
        yield Remark("warning", "", text, unseen)
    else:
        yield Remark("unknown", _UNSEEN, text, unseen, True, _TO_SEE_IT)


def _watched(certification: Certification) -> tuple[set[str], set[str]]:
    """The tasks whose state, and those whose idle agent, would have shown a dirty start."""
    by_idling = idle_lists.on_fresh_machines(certification).keys() - _passing_idle(certification)
    by_idling -= _ungraded(certification).keys()
    states = certification.ordered.states_alone
    return {task for task, own in states.items() if len(own) == 1 and None not in own}, by_idling


def _ungraded(certification: Certification) -> dict[str, str | None]:
    """By task that was not graded in some list: why."""
    attempts = (attempt for _, _, attempt in idle_lists.in_company(certification))
    return {attempt.task: attempt.evidence for attempt in attempts if not idle_lists.is_graded(attempt)}


def _passing_idle(certification: Certification) -> set[str]:
    fresh = idle_lists.on_fresh_machines(certification)
    return {task for task, own in fresh.items() if any(attempt.outcome == "pass" for attempt in own)}


def _why_no_state(certification: Certification, task: str) -> str:
    if certification.ordered.states_alone[task] - {None}:
        return "Its state varies even alone"
    return "The harness reports no state"


def _why_no_idling(certification: Certification, task: str) -> str:
    if not certification.parameters.runner(0).can_idle:
        return "there is no idle agent."
    if task in _passing_idle(certification):
        return "doing nothing passes even on a new machine."
    why = _ungraded(certification).get(task)
    return f"doing nothing could not be graded. {why or BUDGET_ENDED}"


def basis(certification: Certification) -> str:
    """What the check rests on."""
    by_state, by_idling = _watched(certification) if certification.order_audit else ((), ())
    parts = ["its results"]
    if by_state:
        parts.append("its state")
    if by_idling:
        parts.append("its idle agent")
    if certification.parameters.suite.machines[0].shared_with_state:
        parts.append("the dumps")
    return f"No canary can be put between a harness's tasks, so this rests on {listed(parts, len(parts))}."
