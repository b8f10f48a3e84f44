"""From what a check has to say about tasks and machines to its status. Waivers are applied here alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from auditor.model.suite import Suite, Task
from reports.document import Channel, Check, CheckName, WaiverName
from reports.wording import plural

_MOST_LINES = 50
_REMEDIES: dict[CheckName, str] = {
    "isolation": "Give every attempt a new machine, with mounts and shared state of its own.",
    "order": "Mend what the finding names, or give every attempt a new machine.",
    "reference": "Mend the solution or the test until it passes every time.",
    "empty": "Make the test ask for something that only a solution does.",
    "exposure": "Take it out of the agent's machine, and let the verifier bring what it needs.",
    "infra": "Raise the limit that was hit, or mend what failed.",
    "pinning": "Set what is missing in the suite.",
}
_IF_FAILED = "Mend what the evidence names, and certify again."
_IF_UNKNOWN = "Settle what kept it from being measured, and certify again."


class Remark(NamedTuple):
    severity: Literal["fail", "unknown", "warning"]
    headline: str
    """A clause for the check's summary."""
    text: str
    tasks: Sequence[str]
    is_machine_fault: bool = False
    """The tasks suffer from it, but none is its cause."""
    remedy: str = ""
    """Default: its check's for a failure, and for an unknown to settle what its text names."""
    waiver: WaiverName | None = None
    """One that excuses it, and is narrower than its check."""


class CheckResult(NamedTuple):
    check: Check
    at_risk: set[str]
    channels: Sequence[Channel] = ()
    remaining: Sequence[Remark] = ()
    """The failures and unknowns that no waiver covers."""
    excused: Sequence[tuple[str, str, str]] = ()
    """The task, name and reason of each waiver that covered one."""


def ids(tasks: Iterable[Task]) -> list[str]:
    return [task.id for task in tasks]


def waivers(suite: Suite, name: CheckName) -> dict[str, str]:
    return {task.id: task.waivers[name] for task in suite.tasks if name in task.waivers}


def summarise(
    name: CheckName, suite: Suite, remarks: Sequence[Remark], if_sound: str, *facts: str
) -> CheckResult:
    waived, given = waivers(suite, name), {task.id: task.waivers for task in suite.tasks if task.waivers}
    warnings = [it.text for it in remarks if it.severity == "warning"]
    remaining, covered, excused = [], [], dict[tuple[str, str], str]()
    for remark in (it for it in remarks if it.severity != "warning"):
        used = {
            task: it
            for it in (name, remark.waiver)
            if it and given
            for task in remark.tasks
            if it in given.get(task, ())
        }
        excused |= {(task, it): given[task][it] for task, it in used.items()}
        if tasks := [task for task in remark.tasks if task not in used]:
            remedy = remark.remedy or (
                _REMEDIES.get(name, _IF_FAILED) if remark.severity == "fail" else _IF_UNKNOWN
            )
            remaining.append(remark._replace(tasks=tasks, remedy=remedy))
        else:
            covered.append(remark)
    remaining.sort(key=lambda it: it.severity != "fail")
    deciding = [it for it in remaining if it.severity == remaining[0].severity]
    at_fault = {task for it in deciding if not it.is_machine_fault for task in it.tasks}
    if deciding:
        summary = _clauses(deciding)
    else:
        summary = f"passes only by waiver: {_clauses(covered)}" if covered else if_sound
    check = Check(
        name=name,
        status="pass" if not deciding else "fail" if deciding[0].severity == "fail" else "unknown",
        tasks=[task for task in (*ids(suite.tasks), *suite.not_audited) if task in at_fault],
        summary=f"{summary[0].upper()}{summary[1:]}.",
        evidence=[*_capped([it.text for it in remaining]), *facts],
        warnings=_capped([*(f"Waived: {it.text}" for it in covered), *warnings]),
        waived={task: reason for (task, _), reason in excused.items()} | waived,
        remedies=list(dict.fromkeys(it.remedy for it in deciding))[:_MOST_LINES],
    )
    at_risk = {task for it in remaining for task in it.tasks}
    return CheckResult(check, at_risk, (), remaining, [(*key, reason) for key, reason in excused.items()])


def _clauses(remarks: Sequence[Remark]) -> str:
    at_fault: dict[str, set[str]] = defaultdict(set)
    for remark in remarks:
        at_fault[remark.headline].update(() if remark.is_machine_fault else remark.tasks)
    return "; ".join(
        headline + f" ({plural(len(tasks), 'task')})" * bool(tasks) for headline, tasks in at_fault.items()
    )


def _capped(lines: list[str]) -> list[str]:
    lines = list(dict.fromkeys(lines))
    return lines[:_MOST_LINES] + [f"And {len(lines) - _MOST_LINES:,} more."] * (len(lines) > _MOST_LINES)
