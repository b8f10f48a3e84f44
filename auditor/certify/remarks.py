"""From what a check has to say about tasks and machines to its status. Waivers are applied here alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from auditor.model.suite import Suite, Task
from reports.document import Channel, Check, CheckName, ConditionRow, WaiverName
from reports.wording import plural

_MOST_LINES = 50


class Remark(NamedTuple):
    severity: Literal["fail", "unknown", "warning"]
    headline: str
    """A clause for the check's summary."""
    text: str
    tasks: Sequence[str]
    is_machine_fault: bool = False
    """The tasks suffer from it, but none is its cause."""
    remedy: str = ""
    """An action that ends it. Only a warning goes without, which tests/certify/test_remedies.py enforces."""
    waiver: WaiverName | None = None
    """One that excuses it, and is narrower than its check."""
    is_consequence: bool = False
    """It follows from another check's failure, so the verdicts of its tasks do not repeat it."""
    own_texts: Mapping[str, str] | None = None
    """By task, for its verdict, where `text` sums up several."""


class CheckResult(NamedTuple):
    check: Check
    at_risk: set[str]
    channels: Sequence[Channel] = ()
    remaining: Sequence[Remark] = ()
    """The failures and unknowns that no waiver covers."""
    excused: Sequence[tuple[str, str, str]] = ()
    """The task, name and reason of each waiver that covered one."""
    conditions: Sequence[ConditionRow] = ()


def ids(tasks: Iterable[Task]) -> list[str]:
    return [task.id for task in tasks]


def waivers(suite: Suite, name: CheckName) -> dict[str, str]:
    return {task.id: task.waivers[name] for task in suite.tasks if name in task.waivers}


def summarise(
    name: CheckName, suite: Suite, remarks: Sequence[Remark], if_sound: str, *facts: str
) -> CheckResult:
    remaining, covered, excused = _apply_waivers(name, suite, remarks)
    remaining.sort(key=lambda remark: remark.severity != "fail")
    deciding = [remark for remark in remaining if remark.severity == remaining[0].severity]
    at_fault = {task for remark in deciding if not remark.is_machine_fault for task in remark.tasks}
    status: Literal["pass", "fail", "unknown"] = "pass"
    if deciding:
        status = "fail" if deciding[0].severity == "fail" else "unknown"
        summary = _clauses(deciding)
    else:
        summary = f"passes only by waiver: {_clauses(covered)}" if covered else if_sound
    warnings = [f"Waived: {remark.text}" for remark in covered]
    warnings += [remark.text for remark in remarks if remark.severity == "warning"]
    check = Check(
        name=name,
        status=status,
        tasks=[task for task in (*ids(suite.tasks), *suite.not_audited) if task in at_fault],
        summary=f"{summary[0].upper()}{summary[1:]}.",
        evidence=[*_capped([remark.text for remark in remaining]), *facts],
        warnings=_capped(warnings),
        waived={task: reason for (task, _), reason in excused.items()} | waivers(suite, name),
        remedies=list(dict.fromkeys(remark.remedy for remark in deciding))[:_MOST_LINES],
    )
    at_risk = {task for remark in remaining for task in remark.tasks}
    return CheckResult(check, at_risk, (), remaining, [(*key, reason) for key, reason in excused.items()])


def _apply_waivers(
    name: CheckName, suite: Suite, remarks: Sequence[Remark]
) -> tuple[list[Remark], list[Remark], dict[tuple[str, str], str]]:
    """The remarks that remain, those that waivers cover whole, and the reasons by task and waiver."""
    given = {task.id: task.waivers for task in suite.tasks}
    remaining, covered = [], []
    excused: dict[tuple[str, str], str] = {}
    for remark in remarks:
        if remark.severity == "warning":
            continue
        tasks = []
        for task in remark.tasks:
            own = given.get(task, {})
            waiver = remark.waiver if remark.waiver and remark.waiver in own else name
            if waiver in own:
                excused[task, waiver] = own[waiver]
            else:
                tasks.append(task)
        if tasks:
            remaining.append(remark._replace(tasks=tasks))
        else:
            covered.append(remark)
    return remaining, covered, excused


def _clauses(remarks: Sequence[Remark]) -> str:
    at_fault: dict[str, set[str]] = defaultdict(set)
    for remark in remarks:
        at_fault[remark.headline].update(() if remark.is_machine_fault else remark.tasks)
    return "; ".join(
        f"{headline} ({plural(len(tasks), 'task')})" if tasks else headline
        for headline, tasks in at_fault.items()
    )


def _capped(lines: list[str]) -> list[str]:
    lines = list(dict.fromkeys(lines))
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[:_MOST_LINES], f"And {len(lines) - _MOST_LINES:,} more."]
