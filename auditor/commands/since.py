"""`audit certify --since RUN`: take the attempts of unchanged tasks from an earlier certification."""

from dataclasses import replace
from pathlib import Path

from auditor.certify import digests
from auditor.certify.untested import is_untested
from auditor.commands.runs import OpenRun
from auditor.commands.stored import open_record
from auditor.errors import InputError
from auditor.model.history import RecordedLane
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.record.store import Record
from auditor.runners.inputs import UNKNOWN, input_digests
from auditor.suites.checksums import checksum
from reports.wording import listed, plural

_NO_ATTEMPT_DEPENDS_ON = ("budget", "within", "max_infra", "model", "harness_commit")


def token_of(earlier: str | Path, suite: Suite, options: Options) -> str:
    """What names the earlier run's canaries. Refuses a run whose attempts cannot stand for this one's."""
    if not suite.is_dataset or any(spec.outlives_machines for spec in suite.machines):
        raise InputError(
            f"{suite.path}: an edit to one of its tasks can change another's result, unlike in a dataset "
            "without mounts or shared state. Leave out --since."
        )
    with open_record(earlier) as record:
        if record.facts.command != "certify" or not record.facts.machine_checksums:
            raise InputError(
                f"{earlier} is no certification of a dataset by this version. Leave out --since."
            )
        then, now = (digests.settings_of(given, 0) for given in (record.facts.options, options))
        differing = [
            name
            for name in then | now
            if then.get(name) != now.get(name) and name not in _NO_ATTEMPT_DEPENDS_ON
        ]
        if differing:
            raise InputError(
                f"{earlier} was made with another {listed(differing)}. Give the same options, "
                "or leave out --since."
            )
        return record.facts.token or record.facts.run


def note_inputs(run: OpenRun) -> None:
    """At each start of a run, so that a later --since knows what its attempts depended on."""
    record = run.record
    if not run.suite.is_dataset:
        return
    now = input_digests(run.suite, record.facts.token or record.facts.run)
    if record.facts.machine_checksums:
        # A task whose inputs changed during a pause has attempts with the old ones and with the new.
        then = record.facts.input_digests
        now = {task: now[task] if then.get(task) == now.get(task) else UNKNOWN for task in then | now}
    record.facts.input_digests = now
    record.facts.machine_checksums = record.facts.machine_checksums or list(map(checksum, run.suite.machines))


def _identities(record: Record) -> dict[str, tuple[object, ...]]:
    """By task: all that its attempts depend on, apart from the options. Left out where that is not known."""
    manifest, inputs = record.facts.manifest, record.facts.input_digests
    machine_of: dict[str, tuple[object, ...]] = {}
    for facts, machine_checksum in zip(manifest.machines, record.facts.machine_checksums, strict=True):
        enforced = {name for name, limit in facts.limits.items() if limit.enforced}
        identity = (machine_checksum, facts.kind, facts.pinned_to, facts.host, enforced)
        machine_of |= dict.fromkeys(facts.tasks, identity)
    return {
        task.id: (manifest.version, task.checksum, inputs.get(task.id), machine_of[task.id])
        for task in manifest.tasks
        if inputs.get(task.id) != UNKNOWN
    }


def _stands(recorded: RecordedLane) -> bool:
    """A failure stands, even in a lane that was cut short, or a flaky task could be run until it passes.
    What showed nothing is run again."""
    return (
        bool(recorded.attempts)
        and not recorded.faults
        and recorded.lane.purpose in ("arm", "other")
        and not any(attempt.void or is_untested(attempt) for attempt in recorded.attempts)
    )


def carry_over(run: OpenRun) -> None:
    """Copies their lanes into the record, which then answers for them as it does after a pause."""
    record, machine_of = run.record, {task.id: task.machine for task in run.suite.tasks}
    if not record.facts.since or record.facts.has_carried:
        return
    with open_record(record.facts.since) as earlier:
        then, now = _identities(earlier), _identities(record)
        is_usable = earlier.facts.tasks_apart and not earlier.facts.drift
        same = {task for task in now if then.get(task) == now[task]} if is_usable else set()
        for recorded in filter(_stands, earlier.history.lanes):
            tasks = [step.task for step in recorded.lane.runs]
            if same.issuperset(tasks):
                _copy(earlier, recorded, record, machine_of[tasks[0]])
        name = earlier.facts.run
    note = f"The attempts of {plural(len(same), 'unchanged task')} were taken from the run {name}."
    record.facts.notes, record.facts.has_carried = [*record.facts.notes, note], True


def _copy(earlier: Record, recorded: RecordedLane, record: Record, machine: int) -> None:
    lane = replace(recorded.lane, machine=machine)
    if any(tried.has_ended for tried in record.tries(lane.key, 0)):
        return
    new = record.begin_lane(lane, lane.key)
    for attempt in recorded.attempts:
        copy = replace(attempt, carried=True, output=earlier.output(attempt.id))
        record.add_attempt(new, copy)
        if copy.probed:
            record.add_probe(copy)
    if recorded.has_ended and len(recorded.attempts) == len(lane.runs):
        record.end_lane(new)
