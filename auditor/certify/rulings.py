"""From what a check has to say about tasks and machines to its status. Waivers are applied here alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from auditor.suites.model import Suite, Task
from reports.document import Check, CheckName
from reports.wording import plural

_MOST_LINES = 50


class Remark(NamedTuple):
    weight: Literal["fail", "unknown", "warning"]
    headline: str
    """A clause for the check's summary."""
    text: str
    tasks: Sequence[str]
    blames_machine: bool = False
    """The tasks suffer from it, but none is its cause."""


class Ruling(NamedTuple):
    check: Check
    at_risk: set[str]


def ids(tasks: Iterable[Task]) -> list[str]:
    return [task.id for task in tasks]


def waivers(suite: Suite, name: CheckName) -> dict[str, str]:
    return {task.id: task.waivers[name] for task in suite.tasks if name in task.waivers}


def rule(name: CheckName, suite: Suite, remarks: Sequence[Remark], if_sound: str, *facts: str) -> Ruling:
    waived = waivers(suite, name)
    warnings = [it.text for it in remarks if it.weight == "warning"]
    standing, excused = [], []
    for remark in (it for it in remarks if it.weight != "warning"):
        if tasks := [task for task in remark.tasks if task not in waived]:
            standing.append(remark._replace(tasks=tasks))
        else:
            excused.append(remark)
    standing.sort(key=lambda it: it.weight != "fail")
    deciding = [it for it in standing if it.weight == standing[0].weight]
    blamed = {task for it in deciding if not it.blames_machine for task in it.tasks}
    if deciding:
        summary = _clauses(deciding)
    else:
        summary = f"passes only by waiver: {_clauses(excused)}" if excused else if_sound
    check = Check(
        name=name,
        status="pass" if not deciding else "fail" if deciding[0].weight == "fail" else "unknown",
        tasks=[task for task in (*ids(suite.tasks), *suite.not_audited) if task in blamed],
        summary=f"{summary[0].upper()}{summary[1:]}.",
        evidence=[*_capped([it.text for it in standing]), *facts],
        warnings=_capped([*(f"Waived: {it.text}" for it in excused), *warnings]),
        waived=waived,
    )
    return Ruling(check, {task for it in standing for task in it.tasks})


def _clauses(remarks: Sequence[Remark]) -> str:
    blamed: dict[str, set[str]] = defaultdict(set)
    for remark in remarks:
        blamed[remark.headline].update(() if remark.blames_machine else remark.tasks)
    return "; ".join(
        headline + f" ({plural(len(tasks), 'task')})" * bool(tasks) for headline, tasks in blamed.items()
    )


def _capped(lines: list[str]) -> list[str]:
    lines = list(dict.fromkeys(lines))
    return lines[:_MOST_LINES] + [f"And {len(lines) - _MOST_LINES:,} more."] * (len(lines) > _MOST_LINES)
