"""`isolation`: nothing outlives the user's protocol, neither a canary nor what a task was seen to leave."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from auditor.certify import after_others
from auditor.certify.canary_lanes import CanaryLanes, groups
from auditor.certify.certification import Certification, Parameters, why_failed
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, ids, summarise, waivers
from auditor.certify.surviving import surviving
from auditor.model.lanes import Attempt, Lane
from auditor.model.suite import Suite
from auditor.order.arms import FRESH_ARMS
from auditor.record.masking import Masker
from probes.files import parents
from probes.leftovers import Leftover
from reports.document import Channel
from reports.wording import listed


class _CanaryResult(NamedTuple):
    remarks: list[Remark]
    channels: list[Channel]
    has_new_machines: bool
    """False where a machine that should have been new was not, which leaves no baseline for any check."""


def lanes(parameters: Parameters) -> list[Lane]:
    return [lane for group in groups(parameters) for lane in (*group.early(), *group.late())]


def has_new_machines(certification: Certification) -> bool:
    is_used = bool(certification.parameters.separation.between_jobs)
    return _search_for_canaries(certification, is_late=False).has_new_machines and not is_used


def check(certification: Certification) -> CheckResult:
    parameters, can_run_tasks = certification.parameters, has_new_machines(certification)
    probed = list(_on_leftovers(certification)) if can_run_tasks else []
    remarks, channels, _ = _search_for_canaries(certification, is_late=can_run_tasks)
    if used := parameters.separation.between_jobs:
        text = f"A new job of Harbor's met an earlier one's canaries, in: {', '.join(used)}."
        remedy = "Make the environment give every trial a new sandbox, or reset it in a [[shared]] block."
        probed.append(
            Remark("fail", "new machines are not new", text, ids(parameters.suite.tasks), True, remedy)
        )
    control = "A control saw each canary first, with nothing reset."
    has_control = all(row.status != "unknown" for row in channels)
    protocol = parameters.protocol_in_words(0)
    sound = f"nothing that we planted, or that a task was seen to leave, outlives {protocol}"
    result = summarise("isolation", parameters.suite, remarks + probed, sound, *[control] * has_control)
    return result._replace(channels=_merged(channels, ids(parameters.suite.tasks)))


def _on_leftovers(certification: Certification) -> Iterator[Remark]:
    """A canary stands for a channel. The probes see every path, but only where a task happens to write."""
    parameters, suite = certification.parameters, certification.parameters.suite
    own_lanes, in_arms = after_others.run_all(certification).lanes, defaultdict(list)
    for recorded in (it for it in certification.ordered.lanes if it.lane.purpose == "arm"):
        machine = recorded.lane.machine
        is_hasty = recorded.lane.wait == "none" and suite.machines[machine].reset is not None
        for attempt in (it for it in recorded.attempts if _follows_protocol(parameters, machine, it)):
            # Straight after a reset, what it kills may still be ending, and what it starts has another name.
            lasting = [it for it in attempt.left if not (is_hasty and it.pids)]
            in_arms[machine].append(replace(attempt, left=lasting))
    yield from on_undumped(suite)
    if suite.harbor:
        yield from on_shared_changes(certification)
    for machine in (
        it for it in suite.tasks_by_machine if parameters.shares_state(it) and not suite.machines[it].harbor
    ):
        yield from _on_machine_leftovers(
            certification, machine, [*own_lanes.get(machine, ()), in_arms[machine]]
        )


def on_shared_changes(certification: Certification) -> Iterator[Remark]:
    """Where another harness runs the tasks, and so only the dumps are probed."""
    changers: dict[str, dict[str, None]] = {}
    for attempt in (it for lane in certification.ordered.arms for it in lane):
        for leftover in (it for it in attempt.left if it.kind == "shared" and it.state):
            changers.setdefault(leftover.name, {})[attempt.task] = None
    for name, sources in changers.items():
        text = f"What {listed(sources, 5)} changed in {name} is still there when the harness has ended."
        yield Remark(
            "fail", "shared state outlives its task", text, ids(certification.parameters.suite.tasks), True
        )


def on_undumped(suite: Suite) -> Iterator[Remark]:
    for block in (it for it in suite.machines[0].shared_with_state if not it.dump):
        text = (
            f"The shared state {block.name} has no `dump`, so what tasks leave there was not seen. Add one."
        )
        yield Remark("unknown", "not every leftover was seen", text, ids(suite.tasks), True)


def _on_machine_leftovers(
    certification: Certification, machine: int, batches: list[list[Attempt]]
) -> Iterator[Remark]:
    tasks = ids(certification.parameters.suite.tasks_on(machine))
    protocol, headline = certification.parameters.protocol_in_words(machine), "not every leftover was seen"
    left: dict[str, list[Leftover]] = {}
    for attempts in batches:
        found = surviving(certification, machine, attempts)
        if found.doubt:
            text = f"What the tasks left could not be told from what the reset writes. {found.doubt}"
            yield Remark("unknown", headline, text, tasks, True)
            continue
        for attempt, own in zip(attempts, found.left, strict=True):
            if attempt.probed and not attempt.void:
                left[attempt.task] = left.get(attempt.task) or own
    for task in filter(left.get, tasks):
        text = (
            f"What {task} left is still there after {protocol}: {_named(certification.masker, left[task])}."
        )
        yield Remark("fail", f"state outlives {protocol}", text, tasks, True)
    if unprobed := [task for task in tasks if task not in left]:
        text = (
            f"The budget ended, or a probe failed, before the leftovers of {listed(unprobed, 5)} were seen."
        )
        yield Remark("unknown", headline, text, tasks, True)


def _follows_protocol(parameters: Parameters, machine: int, attempt: Attempt) -> bool:
    """With mounts, the fresh arms change the machine and never run the reset, as the others do."""
    suite = parameters.suite
    return suite.protocol == "fresh" or not (
        suite.machines[machine].outlives_machines and attempt.arm in FRESH_ARMS
    )


def _named(masker: Masker, left: Sequence[Leftover]) -> str:
    """A new folder stands for all that is in it."""
    paths = {it.name for it in left if it.kind == "file"}
    names = [
        f"the {it.kind}{' state' * (it.kind == 'shared')} {masker.name(it.kind, it.name)} ({it.change})"
        for it in left
        if it.kind != "file" or paths.isdisjoint(parents(it.name))
    ]
    return listed(names, 5)


def _search_for_canaries(certification: Certification, is_late: bool) -> _CanaryResult:
    """Early, it tells whether the other checks can run. Late, a provider has had time to reuse sandboxes."""
    parameters, all_groups = certification.parameters, groups(certification.parameters)
    own = [group.by_protocol() for group in all_groups if not parameters.has_own_sandbox(group.machine)]
    certification.run("Checking isolation", own)
    remarks: list[Remark] = []
    tables, are_new, waived = [], True, waivers(parameters.suite, "isolation")
    for group in all_groups:
        # One at a time: a provider with a single sandbox could not serve two lanes.
        planned = [*group.early(), *(group.late() if is_late else ())]
        ran = {lane: certification.run("Checking isolation", [lane])[0] for lane in planned}
        is_waived = all(task.id in waived for task in group.tasks)
        attempts = ran[group.by_protocol()]
        if parameters.has_own_sandbox(group.machine):
            anew = [*ran[group.by_provider()], *(it for lane in group.late() for it in ran.get(lane, ()))]
            attempts = anew if parameters.suite.protocol == "fresh" else attempts
            if leaks := _labels(group.table(anew), "leaks"):
                are_new &= is_waived
                text = f"A sandbox that should have been new held an earlier one's canaries, in: {leaks}."
                remarks.append(Remark("fail", "new machines are not new", text, ids(group.tasks), True))
            elif why := why_failed(anew):
                text = f"New sandboxes could not be searched for an earlier one's canaries. {why}"
                remarks.append(
                    Remark("unknown", "not every channel was measured", text, ids(group.tasks), True)
                )
        table = group.table(attempts)
        for row in table:
            row.waived = is_waived and row.status in ("leaks", "unknown")
        tables += table
        remarks += _remarks(group, table, attempts)
    return _CanaryResult(remarks, tables, are_new)


def _labels(table: Sequence[Channel], status: str) -> str:
    return ", ".join(row.label for row in table if row.status == status)


def _remarks(group: CanaryLanes, table: list[Channel], attempts: Sequence[Attempt]) -> Iterator[Remark]:
    parameters, tasks = group.parameters, ids(group.tasks)
    separator = parameters.protocol_in_words(group.machine)
    if leaks := _labels(table, "leaks"):
        text = f"Still there after {separator}: {leaks}."
        if parameters.suite.protocol == "reused":
            text += ' Clear these too, or give every attempt a new machine and set protocol = "fresh".'
        yield Remark("fail", f"state outlives {separator}", text, tasks, True)
    if unknown := _labels(table, "unknown"):
        text = f"Not measured: {unknown}. {why_failed(attempts) or 'Their control failed.'}"
        yield Remark("unknown", "not every channel was measured", text, tasks, True)
    if parameters.suite.machines[group.machine].sandbox and not parameters.has_own_sandbox(group.machine):
        text = "The suite's own sandboxes were not used, so their isolation is unmeasured. Drop --machine."
        yield Remark("unknown", "another kind of machine was measured", text, tasks, True)
    if failure := attempts[-1].reset_failure:
        yield Remark("warning", "", f"The reset {failure}, so it may have stopped part way.", tasks)
    if (unusable := _labels(table, "unusable")) and parameters.suite.protocol == "reused":
        text = f"The agent's user may not write to: {unusable}. An agent with more rights could leak there."
        yield Remark("warning", "", text, tasks)


def _merged(rows: list[Channel], all_tasks: list[str]) -> list[Channel]:
    merged: dict[tuple[str, str, bool], Channel] = {}
    for row in rows:
        if (first := merged.setdefault((row.name, row.status, row.waived), row)) is not row:
            first.tasks += row.tasks
    places = {name: place for place, name in enumerate(dict.fromkeys(row.name for row in rows))}
    for row in merged.values():
        row.tasks = [] if len(row.tasks) == len(all_tasks) else row.tasks
    return sorted(merged.values(), key=lambda row: places[row.name])


CHECK = CheckDefinition(check, lanes, needs_new_machines=False)
