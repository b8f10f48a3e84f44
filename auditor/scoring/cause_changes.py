"""How the causes of two audits differ. A is the earlier one."""

from collections.abc import Iterator

from reports.causes import group_by_cause
from reports.document import Finding, Report
from reports.finding_wording import cause_summary
from reports.same_cause import is_among
from reports.scores import CauseChanges, ChangedCause
from reports.wording import sensitivity

_ABOUT_SINGLE_TASKS = ("unjudged", "open_flip")
"""The codes of the reasons whose tasks a report lists, as unjudged or in suspected findings."""


def cause_changes(a: Report, b: Report, names: tuple[str, str]) -> CauseChanges:
    # Older reports have findings and no causes.
    causes_a, causes_b = group_by_cause(a.findings), group_by_cause(b.findings)
    in_a, in_b = ([finding for cause in causes for finding in cause] for causes in (causes_a, causes_b))
    changes = CauseChanges()
    for cause in causes_b:
        if new := [finding for finding in cause if not is_among(finding, in_a)]:
            why = next(_blind_spots(new[0], b, a, names[0]), "")
            changes.new.append(_changed(cause, [], cause, f"It may be older: {why}." if why else ""))
    for cause in causes_a:
        again = [
            later
            for later in in_b
            if is_among(later, cause) or any(is_among(finding, [later]) for finding in cause)
        ]
        if again:
            changes.unchanged.append(_changed(again, cause, again, _change_of_reach(cause, again)))
        elif whys := [why for finding in cause for why in _blind_spots(finding, a, b, names[1])]:
            changes.unknown.append(_changed(cause, cause, [], f"It may still be there: {whys[0]}."))
        else:
            changes.mended.append(_changed(cause, cause, []))
    return changes


def _change_of_reach(before: list[Finding], after: list[Finding]) -> str:
    survived, survives = (any(finding.survives_fresh for finding in side) for side in (before, after))
    if survived == survives:
        return ""
    return "A new machine no longer stops it." if survives else "A new machine now stops it."


def _changed(shown: list[Finding], in_a: list[Finding], in_b: list[Finding], note: str = "") -> ChangedCause:
    return ChangedCause(
        summary=cause_summary(shown),
        remedy=" ".join(dict.fromkeys(finding.remedy for finding in shown)),
        findings_a=[finding.id for finding in in_a],
        findings_b=[finding.id for finding in in_b],
        note=note,
    )


def _blind_spots(finding: Finding, own: Report, other: Report, name: str) -> Iterator[str]:
    """Why the audit `other`, which is called `name`, might not have shown a finding of `own`."""
    yield from _untried_tasks(finding, own, other, name)
    yield from _other_setup(finding, own, other, name)
    target = finding.target
    for found in other.findings:
        is_alike = found.status == "suspected" or not set(found.sources).isdisjoint(finding.sources)
        if found.target == target and is_alike:
            yield f"{name} has another finding for {target}, {found.id}"
    if not other.complete:
        yield f"{name} was interrupted"
    if _is_open(other):
        yield f"{name} leaves questions open"
    is_by_chance = bool(other.manifest and other.manifest.harness and not finding.after_any)
    if len(finding.sequence) > 1 and (other.quick or is_by_chance):
        yield f"it takes several sources, which {name} need not have run together"
    if other.sensitivity is not None and other.sensitivity > _size(finding):
        yield f"{name}'s sensitivity of {sensitivity(other)} is too coarse for it"


def _untried_tasks(finding: Finding, own: Report, other: Report, name: str) -> Iterator[str]:
    target = finding.target
    for task in dict.fromkeys((target, *finding.sources)):
        is_file = task not in own.tasks and any(test.startswith(f"{task}::") for test in other.tasks)
        if task not in other.tasks and not is_file:
            yield f"{name} did not run {task}"
        before, now = _rewards_alone(own, task), _rewards_alone(other, task)
        if before and now and max(now) < min(before):
            yield f"{task} fails even alone in {name}"
    if other.targets and target not in other.targets:
        yield f"{target} was not among the targets of {name}"
    if any(unjudged.task == target for unjudged in other.unjudged):
        yield f"{name} could not judge {target}"


def _rewards_alone(report: Report, task: str) -> list[float]:
    """Where machines share something, the fresh arms are not alone, and an arm of that name is."""
    attempts = [attempt for attempt in report.attempts if attempt.task == task]
    alone = [attempt.reward for attempt in attempts if attempt.arm == "alone"]
    return alone or [attempt.reward for attempt in attempts if attempt.arm.startswith("fresh")]


def _other_setup(finding: Finding, own: Report, other: Report, name: str) -> Iterator[str]:
    if not (own.manifest and other.manifest):
        yield f"nothing says how {name} was run"
        return
    if own.manifest.agent != other.manifest.agent:
        yield f"{name} had another agent"
    if own.manifest.harness != other.manifest.harness:
        yield f"{name} had another harness"
    # Where the suite has changed to new machines, those are the remedy.
    if other.tasks_apart and own.manifest.protocol == "fresh" and not own.tasks_apart:
        if not (finding.survives_fresh or own.manifest.harness):
            yield f"{name} tried no reused machine"
    elif other.manifest.harness != "harbor":
        tasks = {finding.target, *finding.sources}
        if sum(not tasks.isdisjoint(machine.tasks) for machine in other.manifest.machines) > 1:
            yield f"its tasks shared no machine in {name}"


def _is_open(report: Report) -> bool:
    if report.reason_codes:
        return any(code not in _ABOUT_SINGLE_TASKS for code in report.reason_codes)
    if report.kind == "certify":  # its reasons are about all its checks
        return any(check.name == "order" and check.status == "unknown" for check in report.checks)
    return bool(report.reasons)


def _size(finding: Finding) -> float:
    """How far it moves the target's chance of passing or, where it passes on neither side, its reward."""
    if finding.effect == "dirty_start":
        return 1
    after, alone = finding.after_sources, finding.alone
    moved = abs(after.passes / max(after.trials, 1) - alone.passes / max(alone.trials, 1))
    return max(moved, abs(after.mean_reward - alone.mean_reward))
