"""`audit resume`: run the same job again, with the record answering for every finished lane."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from auditor.commands.certify import run_checks
from auditor.commands.host_commands import describe_host_scripts
from auditor.commands.order import run_order
from auditor.commands.rerun import run_fresh
from auditor.commands.runnable import refuse_unset_for_run
from auditor.commands.runs import Work, carry_out
from auditor.commands.surroundings import differences, refuse_differences
from auditor.commands.sweep import run_sweep
from auditor.errors import InputError
from auditor.execution.executor import Progress
from auditor.machines import orphans
from auditor.machines.choice import kind_of
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.presenting.building import build_report
from auditor.presenting.publishing import publish
from auditor.record.masking import Masker
from auditor.record.store import Record
from auditor.suites.checksums import checksum, source_checksum, suite_checksum
from reports.document import Report
from reports.wording import plural

WORK: dict[str, Work] = {"order": run_order, "rerun": run_fresh, "sweep": run_sweep, "certify": run_checks}


def resume(folder: Path, progress: Progress, accepted: Sequence[str] = ()) -> Report:
    with closing(Record(folder)) as record:
        suite, options = _suite_and_options(record)
        if _has_ended(record):
            if not differences(record, suite, options):  # removing a sandbox runs the suite's `destroy`
                _remove_what_it_left(record)
            progress.opened(folder)
            return publish(record)
        changes = refuse_differences(record, suite, options, accepted)
        _remove_what_it_left(record)
        _refuse_changed_suite(record, suite, options)
    masker = Masker.for_suite(suite)
    with closing(Record(folder, masker)) as record:
        return carry_out(record, masker, progress, WORK[record.facts.command], changes)


def describe_resume(folder: Path, accepted: Sequence[str]) -> Iterator[str]:
    """Ends with the refusal that resuming would meet, if there is one."""
    with closing(Record(folder)) as record:
        suite, options = _suite_and_options(record)
        if _has_ended(record):
            yield f"{folder} has ended, so only its report would be written again. Nothing was run."
            return
        executions = plural(sum(len(lane.attempts) for lane in record.history.lanes), "execution")
        yield f"{suite.name}: `audit {record.facts.command}` would go on after {executions}. Nothing was run."
        yield from describe_host_scripts(suite, options)
        refuse_differences(record, suite, options, accepted)
        _refuse_changed_suite(record, suite, options)


def _has_ended(record: Record) -> bool:
    """A finished audit goes on if it is inconclusive now that some of its evidence no longer counts."""
    conclusions = record.facts.conclusions
    if conclusions is None:
        return False
    return not conclusions.outdated_because or build_report(record).verdict != "inconclusive"


def _suite_and_options(record: Record) -> tuple[Suite, Options]:
    if not record.facts.has_options:
        raise InputError(f"{record.folder} ended before it began, so it holds nothing. Start the run again.")
    return record.facts.suite, record.facts.options


def _refuse_changed_suite(record: Record, suite: Suite, options: Options) -> None:
    now = suite_checksum(suite, [checksum(task) for task in suite.tasks])
    if source_checksum(suite) != record.facts.source_checksum or (
        record.facts.has_manifest and record.facts.manifest.suite_checksum != now
    ):
        raise InputError(
            f"The suite {suite.path} has changed since {record.folder} began, so their results cannot be "
            "mixed. Undo the change, or start a new run."
        )
    refuse_unset_for_run(suite, options, record.facts.command)


def _remove_what_it_left(record: Record) -> None:
    """Its machines would otherwise go on using the host, beside the tasks that are about to be measured."""
    options = record.facts.options
    if options.cluster is not None:
        return  # each node's worker does it there
    if record.facts.has_manifest:
        kinds = {machine.kind for machine in record.facts.manifest.machines}
    else:  # it was killed while it prepared its machines
        kinds = {kind_of(options.machine, spec) for spec in record.facts.suite.machines}
    for kind in sorted(kinds):
        orphans.remove_those_of(record.facts.run, kind)
