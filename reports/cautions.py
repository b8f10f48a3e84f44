"""What limits a run's result, whatever its kind. Shown beside the answer, so that nobody has to look."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, get_args

from reports.contacts import readings, readings_in_words
from reports.document import RESTORED, Cause, Report
from reports.task_verdicts import merged
from reports.wording import listed, plural, spaced

_NAMES_SHOWN = 5
_SUSPECTED = set(get_args(Cause)) - {"tests_never_ran"}
WAIVED = " waived"

# How an attempt's notes begin, where its 0 may say nothing about the agent.
AGENT_NOT_FOUND = "The agent exited with 127"
TESTS_NEVER_RAN = "The verifier may never have run its tests"


class Caution(NamedTuple):
    label: str
    text: str
    section: str
    """The part of the page that has it in full."""


def cautions(report: Report) -> Iterator[Caution]:
    if names := unenforced_limits(report):
        text = f"{listed(names)}. Tasks could use more than the suite allows."
        yield Caution("Limits not enforced", text, "manifest")
    if hosts := refused_hosts(report):
        tasks = plural(len({task for asking in hosts.values() for task in asking}), "task")
        yield Caution("Refused hosts", f"{tasks} tried to reach {listed(hosts, _NAMES_SHOWN)}.", "refused")
    if found := readings(report):
        yield Caution("Read another task's leftover", readings_in_words(found), "readings")
    if tasks := _failed_with(report, AGENT_NOT_FOUND):
        text = f"the agent exited with 127 in {tasks}. `audit explain` shows its output."
        yield Caution("Command not found", text, "matrix")
    if tasks := _failed_with(report, TESTS_NEVER_RAN):
        yield Caution("Tests may not have run", f"{tasks}. `audit explain` shows why.", "matrix")
    scored = (
        attempt
        for attempt in report.attempts
        if attempt.arm in report.scores and attempt.ending in _SUSPECTED
    )
    if suspected := {attempt.task: attempt.ending_evidence for attempt in scored}:
        text = f"{listed(suspected, _NAMES_SHOWN)}. They were graded, but {next(iter(suspected.values()))}."
        yield Caution("Suspected infra failures", text, "matrix")
    if restored := sum(attempt.circumstance == RESTORED for attempt in report.attempts):
        made = f"an earlier version made {plural(restored, 'attempt')} {RESTORED}"
        yield Caution("No evidence", f"{made}. Such attempts are shown, and prove nothing.", "matrix")
    if report.earlier and (drift := report.earlier.drift):
        yield Caution("Setup changed", f"This run differs from the earlier one: {drift[0]}", "earlier")
    if manifest := report.manifest:
        waived = sorted({name for own in manifest.waivers.values() for name in own})
        for label, reasons in (
            ("Not audited", manifest.not_audited),
            ("Excluded", manifest.excluded),
            (f"The suite waives {listed(waived)} for", manifest.waivers if report.kind == "certify" else {}),
        ):
            if reasons:
                yield Caution(label, f"{listed(reasons, _NAMES_SHOWN)}.", "exceptions")


def _failed_with(report: Report, note: str) -> str:
    """Only on new machines: on a used machine, a leak may be the cause."""
    failed = (
        attempt
        for attempt in report.attempts
        if attempt.outcome != "pass" and attempt.arm.startswith(("fresh", "alone"))
    )
    tasks = {attempt.task for attempt in failed if any(text.startswith(note) for text in attempt.notes)}
    return listed([task for task in report.tasks if task in tasks], _NAMES_SHOWN)


def unenforced_limits(report: Report) -> list[str]:
    machines = report.manifest.machines if report.manifest else []
    return sorted(
        {spaced(name) for machine in machines for name, limit in machine.limits.items() if not limit.enforced}
    )


def refused_hosts(report: Report) -> dict[str, list[str]]:
    """The tasks that tried to reach each. The host that most tasks tried comes first."""
    hosts: dict[str, set[str]] = defaultdict(set)
    for attempt in report.attempts:
        for host in attempt.refused_hosts:
            hosts[host].add(attempt.task)
    return {host: sorted(hosts[host]) for host in sorted(hosts, key=lambda host: (-len(hosts[host]), host))}


def exceptions(report: Report) -> list[tuple[str, str, str]]:
    """Each task that is left out or let off: the task, how, and why."""
    if not (manifest := report.manifest):
        return []
    waivers = manifest.waivers if report.kind == "certify" else {}
    rows = [
        *((task, name + WAIVED, why) for task in waivers for name, why in waivers[task].items()),
        *((task, "excluded", why) for task, why in manifest.excluded.items()),
        *((task, "not audited", why) for task, why in manifest.not_audited.items()),
    ]
    return merged(rows, len(manifest.tasks))
