"""From what a check has to say about tasks and machines to its status. Waivers are applied here alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from auditor.suites.model import Suite, Task
from reports.document import Channel, Check, CheckName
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


class CheckResult(NamedTuple):
    check: Check
    at_risk: set[str]
    channels: Sequence[Channel] = ()


def ids(tasks: Iterable[Task]) -> list[str]:
    return [task.id for task in tasks]


def waivers(suite: Suite, name: CheckName) -> dict[str, str]:
    return {task.id: task.waivers[name] for task in suite.tasks if name in task.waivers}


def summarise(
    name: CheckName, suite: Suite, remarks: Sequence[Remark], if_sound: str, *facts: str
) -> CheckResult:
    waived = waivers(suite, name)
    warnings = [it.text for it in remarks if it.severity == "warning"]
    remaining, covered = [], []
    for remark in (it for it in remarks if it.severity != "warning"):
        if tasks := [task for task in remark.tasks if task not in waived]:
            remaining.append(remark._replace(tasks=tasks))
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
        waived=waived,
    )
    return CheckResult(check, {task for it in remaining for task in it.tasks})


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
