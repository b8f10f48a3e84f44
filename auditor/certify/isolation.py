"""`isolation`: nothing outlives the user's protocol, neither a canary nor what a task was seen to leave."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from auditor.certify import after_others, idle_lists, remedies, separation, starts, surviving
from auditor.certify.canary_lanes import CanaryLanes, groups
from auditor.certify.certification import Certification, Parameters, why_failed
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, ids, summarise
from auditor.model.lanes import Attempt, Lane
from auditor.model.suite import Suite
from auditor.order.arms import FRESH_ARMS
from auditor.record.masking import Masker
from probes.files import parents
from probes.leftovers import Leftover
from reports.document import Channel
from reports.wording import listed

_NOT_NEW = "new machines are not new"
_UNMEASURED = "not every channel was measured"
_UNSEEN = "not every leftover was seen"
_IF_NO_CONTROL = "Let the agent's user write and read in those places, or waive `isolation` with the reason."
_IF_UNPROBED = (
    "Raise `--budget`. If a probe failed, make the task leave fewer files; `audit explain` has the error."
)


def _has_canaries_between_tasks(parameters: Parameters) -> bool:
    return not parameters.is_opaque and parameters.traits(0).can_be_replaced


def _canary_lanes(parameters: Parameters, group: CanaryLanes, is_late: bool) -> list[Lane]:
    if not _has_canaries_between_tasks(parameters):
        return group.on_new_sandboxes(is_late)
    return [*group.on_new_sandboxes(is_late), group.by_protocol()]


def usual_lanes(parameters: Parameters) -> list[Lane]:
    return [lane for group in groups(parameters) for lane in _canary_lanes(parameters, group, is_late=True)]


def most_further(parameters: Parameters) -> int:
    for_the_reset = sum(surviving.most_runs(parameters, machine) for machine in _probed_machines(parameters))
    return for_the_reset + separation.most_further(parameters) + idle_lists.most_in_a_proof(parameters)


def plan(certification: Certification) -> list[Lane]:
    parameters, is_late = certification.parameters, certification.order_audit is not None
    side_by_side: list[Lane] = []
    in_turn: list[Lane] = []
    for group in groups(parameters):
        # A provider with a single sandbox could not serve two lanes at a time.
        lanes = in_turn if group.is_in_users_sandbox else side_by_side
        lanes += _canary_lanes(parameters, group, is_late)
    if is_late:
        side_by_side += starts.plan(certification)
        in_arms = _attempts_in_arms(certification)
        for machine in _probed_machines(parameters):
            side_by_side += surviving.plan(certification, machine, in_arms[machine])
    return certification.pending(side_by_side) or certification.pending(in_turn)[:1]


def has_new_machines(certification: Certification) -> bool:
    """False where a machine that should have been new was not, which leaves no baseline for any check."""
    parameters = certification.parameters
    if parameters.separation.between_jobs:
        return False
    return not any(
        group.leaks(group.seen_on_new_sandboxes(certification, is_late=False))
        for group in groups(parameters)
        if group.is_in_users_sandbox and not _is_waived(group)
    )


def _is_waived(group: CanaryLanes) -> bool:
    return all("isolation" in task.waivers for task in group.tasks)


def judge(certification: Certification) -> CheckResult:
    parameters, suite = certification.parameters, certification.parameters.suite
    if not _has_canaries_between_tasks(parameters):
        return _judge_by_results(certification)
    is_late = certification.order_audit is not None
    remarks: list[Remark] = []
    channels: list[Channel] = []
    for group in groups(parameters):
        attempts = certification.attempts(group.by_protocol())
        if group.is_in_users_sandbox:
            remarks += _on_new_sandboxes(certification, group)
            if suite.protocol == "fresh":
                attempts = group.seen_on_new_sandboxes(certification, is_late)
        table = group.table(attempts)
        for row in table:
            row.waived = row.status in ("leaks", "unknown") and _is_waived(group)
        channels += table
        remarks += _on_channels(group, table, attempts)
    if is_late:
        remarks += _on_leftovers(certification)
    remarks += _on_separate_jobs(parameters)
    facts = []
    if all(row.status != "unknown" for row in channels):
        facts.append("A control saw each canary first, with nothing reset.")
    protocol = parameters.protocol_in_words(0)
    sound = f"nothing that we planted, or that a task was seen to leave, outlives {protocol}"
    result = summarise("isolation", suite, remarks, sound, *facts)
    return result._replace(channels=_merged(channels, ids(suite.tasks)))


def _judge_by_results(certification: Certification) -> CheckResult:
    """Where no canary can be put between two tasks."""
    suite = certification.parameters.suite
    tasks, remarks = ids(suite.tasks), list(_on_undumped(suite))
    for group in groups(certification.parameters):
        if group.is_in_users_sandbox:
            remarks += _on_new_sandboxes(certification, group)
    if certification.order_audit is not None:
        report = certification.ordered.report
        remarks += _on_shared_changes(certification)
        for finding in report.findings:
            if finding.status == "confirmed":
                text = f"{finding.id}: {finding.summary}"
                remarks.append(Remark("fail", starts.OUTLIVES, text, tasks, True, finding.remedy))
        if certification.parameters.is_opaque:
            remarks += starts.remarks(certification)
        if report.verdict == "inconclusive":
            headline = "the order audit could not rule a leak out"
            remedy = remedies.FOR_REASON[certification.ordered.reasons[0].code]
            remarks.append(Remark("unknown", headline, report.reasons[0], tasks, True, remedy=remedy))
    sound = "no task was seen to pass anything on, and none changes the shared state"
    return summarise("isolation", suite, remarks, sound, starts.basis(certification))


def _on_new_sandboxes(certification: Certification, group: CanaryLanes) -> Iterator[Remark]:
    attempts = group.seen_on_new_sandboxes(certification, certification.order_audit is not None)
    if leaks := group.leaks(attempts):
        text = f"A sandbox that should have been new held an earlier one's canaries, in: {', '.join(leaks)}."
        yield Remark("fail", _NOT_NEW, text, ids(group.tasks), True, remedy=remedies.UNUSED_SANDBOXES)
    elif why := why_failed(attempts):
        text = f"New sandboxes could not be searched for an earlier one's canaries. {why}"
        yield Remark("unknown", _UNMEASURED, text, ids(group.tasks), True, remedy=remedies.for_lost(attempts))


def _on_separate_jobs(parameters: Parameters) -> Iterator[Remark]:
    if used := parameters.separation.between_jobs:
        runner = next(spec.harness_name for spec in parameters.suite.machines if spec.harness_name)
        text = f"A new job of {runner}'s met an earlier one's canaries, in: {', '.join(used)}."
        remedy = "Make the environment give every trial a new sandbox, or reset it in a [[shared]] block."
        yield Remark("fail", _NOT_NEW, text, ids(parameters.suite.tasks), True, remedy)


def _clearing(parameters: Parameters) -> str:
    if parameters.suite.protocol == "reused":
        return 'Clear these in the `reset`, or give every attempt a new machine and set protocol = "fresh".'
    return remedies.NEW_MACHINES


def _labels(table: Sequence[Channel], status: str) -> str:
    return ", ".join(row.label for row in table if row.status == status)


def _on_channels(group: CanaryLanes, table: list[Channel], attempts: Sequence[Attempt]) -> Iterator[Remark]:
    parameters, tasks = group.parameters, ids(group.tasks)
    separator = parameters.protocol_in_words(group.machine)
    if leaks := _labels(table, "leaks"):
        text = f"Still there after {separator}: {leaks}."
        yield Remark("fail", f"state outlives {separator}", text, tasks, True, remedy=_clearing(parameters))
    if unknown := _labels(table, "unknown"):
        text = f"Not measured: {unknown}. {why_failed(attempts) or 'Their control failed.'}"
        yield Remark(
            "unknown", _UNMEASURED, text, tasks, True, remedy=remedies.for_lost(attempts, _IF_NO_CONTROL)
        )
    if parameters.suite.machines[group.machine].sandbox and not group.is_in_users_sandbox:
        text = "The suite's own sandboxes were not used, so their isolation is unmeasured."
        yield Remark(
            "unknown",
            "another kind of machine was measured",
            text,
            tasks,
            True,
            remedy="Certify again without `--machine`.",
        )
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
        if len(row.tasks) == len(all_tasks):
            row.tasks = []
    return sorted(merged.values(), key=lambda row: places[row.name])


def _probed_machines(parameters: Parameters) -> list[int]:
    """Those on which a task can leave something for the next, and a probe can see it."""
    return [
        machine
        for machine in parameters.suite.tasks_by_machine
        if parameters.shares_state(machine) and parameters.runner(machine).can_probe
    ]


def _attempts_in_arms(certification: Certification) -> dict[int, list[Attempt]]:
    """By machine: the attempts of the order audit's arms that the user's protocol followed."""
    suite, in_arms = certification.parameters.suite, defaultdict(list)
    for recorded in certification.ordered.lanes:
        if recorded.lane.purpose != "arm":
            continue
        spec = suite.machines[recorded.lane.machine]
        # Straight after a reset, what it kills may still be ending, and what it starts has another name.
        ignores_processes = recorded.lane.wait == "none" and spec.reset is not None
        # With mounts, the fresh arms change the machine and never run the reset, as the others do.
        ignores_fresh_arms = suite.protocol == "reused" and spec.outlives_machines
        for attempt in recorded.attempts:
            if not (ignores_fresh_arms and attempt.arm in FRESH_ARMS):
                lasting = [leftover for leftover in attempt.left if not (ignores_processes and leftover.pids)]
                in_arms[recorded.lane.machine].append(replace(attempt, left=lasting))
    return in_arms


def _on_leftovers(certification: Certification) -> Iterator[Remark]:
    """A canary stands for a channel. The probes see every path, but only where a task happens to write."""
    parameters = certification.parameters
    yield from _on_undumped(parameters.suite)
    if not all(parameters.runner(machine).can_probe for machine in parameters.suite.tasks_by_machine):
        yield from _on_shared_changes(certification)
    own_lanes, in_arms = after_others.progress(certification).lanes, _attempts_in_arms(certification)
    for machine in _probed_machines(parameters):
        batches = [*own_lanes.get(machine, ()), in_arms[machine]]
        yield from _on_machine_leftovers(certification, machine, batches)


def _on_shared_changes(certification: Certification) -> Iterator[Remark]:
    """Where another harness runs the tasks, and so only the dumps are probed."""
    changers = defaultdict(list)
    for attempts in certification.ordered.arms:
        for attempt in attempts:
            for leftover in attempt.left:
                if leftover.kind == "shared" and leftover.state:
                    changers[leftover.name].append(attempt.task)
    tasks = ids(certification.parameters.suite.tasks)
    for name, sources in changers.items():
        whose = listed(dict.fromkeys(sources), 5)
        text = f"What {whose} changed in {name} is still there when the harness has ended."
        remedy = f"Make the harness put {name} back after each task, or give each task a copy of its own."
        yield Remark("fail", "shared state outlives its task", text, tasks, True, remedy=remedy)


def _on_undumped(suite: Suite) -> Iterator[Remark]:
    for name in (block.name for block in suite.machines[0].shared_with_state if not block.dump):
        text = f"The shared state {name} has no `dump`, so what tasks leave there was not seen."
        remedy = f"Add a `dump` command to the [[shared]] block of {name}."
        yield Remark("unknown", _UNSEEN, text, ids(suite.tasks), True, remedy=remedy)


def _on_machine_leftovers(
    certification: Certification, machine: int, batches: Sequence[Sequence[Attempt]]
) -> Iterator[Remark]:
    tasks = ids(certification.parameters.suite.tasks_on(machine))
    protocol = certification.parameters.protocol_in_words(machine)
    left: dict[str, list[Leftover]] = {}
    for attempts in batches:
        found = surviving.judge(certification, machine, attempts)
        if found.doubt:
            text = f"What the tasks left could not be told from what the reset writes. {found.doubt}"
            inspections = (attempt for lane in found.rests_on for attempt in certification.attempts(lane))
            yield Remark("unknown", _UNSEEN, text, tasks, True, remedies.for_lost(inspections))
            continue
        for attempt, own in zip(attempts, found.left, strict=True):
            if attempt.probed and not attempt.void:
                left[attempt.task] = left.get(attempt.task) or own
    for task in filter(left.get, tasks):
        names = _named(certification.masker, left[task])
        text = f"What {task} left is still there after {protocol}: {names}."
        yield Remark(
            "fail",
            f"state outlives {protocol}",
            text,
            tasks,
            True,
            remedy=_clearing(certification.parameters),
        )
    if unprobed := [task for task in tasks if task not in left]:
        text = (
            f"The budget ended, or a probe failed, before the leftovers of {listed(unprobed, 5)} were seen."
        )
        yield Remark("unknown", _UNSEEN, text, tasks, True, _IF_UNPROBED)


def _named(masker: Masker, left: Sequence[Leftover]) -> str:
    """A new folder stands for all that is in it."""
    paths = {leftover.name for leftover in left if leftover.kind == "file"}
    names = []
    for leftover in left:
        if leftover.kind != "file" or paths.isdisjoint(parents(leftover.name)):
            noun = "shared state" if leftover.kind == "shared" else leftover.kind
            names.append(f"the {noun} {masker.name(leftover.kind, leftover.name)} ({leftover.change})")
    return listed(names, 5)


CHECK = CheckDefinition(
    judge, plan, "Checking isolation", usual_lanes, most_further, needs_new_machines=False
)
