"""Open a run: its folder, record, snapshots and executor. Everything is closed on every way out."""

import fcntl
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

from auditor.agents.agent import Agent
from auditor.commands.audits import known_findings
from auditor.commands.folders import new_run_folder, run_folders_near
from auditor.commands.harness_files import files_read, harness_files
from auditor.commands.ignored_keys import ignored_keys
from auditor.commands.runnable import runnable
from auditor.commands.surroundings import HostDifference, describe_accepted, recording_surroundings
from auditor.errors import AuditError, InputError
from auditor.execution.executor import Executor, Progress, RunLane, Silent
from auditor.machines.snapshot import Site, Snapshot
from auditor.machines.unavailable import open_snapshots
from auditor.model.lanes import Lane
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.presenting.publishing import publish, write_manifest
from auditor.record.facts import Facts
from auditor.record.masking import Masker
from auditor.record.store import Record
from auditor.runners.capabilities import declared_for
from auditor.runners.contract import RunnerSettings
from auditor.runners.ready import ReadySnapshot, make_ready
from auditor.runners.registry import Runners
from auditor.runners.shared import SharedState
from auditor.runners.watching import Contents
from auditor.scoring import drift
from auditor.suites.checksums import checksums, source_checksum, suite_checksum
from auditor.suites.folders import RECORD_FILE
from reports.document import Manifest, Report, TaskFacts
from reports.text import printable_lines

_TRACED_COMMANDS = ("order", "certify")
"""The others only score, so a trace would slow them for nothing."""


@dataclass
class OpenRun:
    suite: Suite
    options: Options
    record: Record
    masker: Masker
    ready_snapshots: list[ReadySnapshot]
    runners: Runners
    executor: Executor

    @property
    def snapshots(self) -> list[Snapshot]:
        return [ready.snapshot for ready in self.ready_snapshots]

    def drift(self) -> list[str]:
        return list(dict.fromkeys(change for snapshot in self.snapshots for change in snapshot.drift()))

    def note_drift(self) -> None:
        self.record.facts.add_drift(self.drift())


Work = Callable[[OpenRun], object]


@contextmanager
def open_ready_snapshots(
    suite: Suite,
    options: Options,
    site: Site,
    contents: Contents,
    runners: Runners,
    progress: Progress | None = None,
    note_last_reset: Callable[[list[str]], None] | None = None,
) -> Iterator[list[ReadySnapshot]]:
    """It closes the runners before the snapshots. `note_last_reset` gets what went wrong with that reset."""
    tasks, agent = {task.id: task for task in suite.tasks}, Agent(options.agent, options.timeouts)
    shared = SharedState(suite.machines[0].shared_with_state, contents)
    with (
        # It comes first, so that it ends last, when no task is left to change the state again.
        _last_reset(shared, progress or Silent(), note_last_reset),
        open_snapshots(options.machine, suite.machines, site) as snapshots,
        closing(runners),
    ):
        if progress and (limits := [spec.reset_timeout for spec in suite.machines if spec.reset]):
            progress.phase(f"Trying the suite's reset, for at most {max(limits):g} s", None)
        shared.try_commands()
        yield [make_ready(snapshot, tasks, agent, contents, shared) for snapshot in snapshots]


@contextmanager
def _last_reset(
    shared: SharedState, progress: Progress, note: Callable[[list[str]], None] | None
) -> Iterator[None]:
    """On every way out, so that the user's data does not keep what a task did to it."""
    was_interrupted = False

    def reset() -> None:
        progress.phase("Resetting the shared state", None)
        shared.reset_for_the_last_time()

    try:
        yield
    except KeyboardInterrupt:
        was_interrupted = True
        raise
    finally:
        if shared.is_in_use:
            try:
                reset()
            except KeyboardInterrupt:
                if not was_interrupted:  # only a second interruption gives the reset up
                    reset()
                raise
            finally:
                if note:
                    with suppress(AuditError):  # the disk may be full
                        note([problem.sentence for problem in shared.left_changed()])
                for problem in shared.left_changed():
                    logging.getLogger(__name__).warning("%s", printable_lines(problem.advice))


def _executor(
    record: Record,
    snapshots: list[ReadySnapshot],
    runners: Runners,
    run_lane: RunLane,
    options: Options,
    progress: Progress,
) -> Executor:
    def abort() -> None:
        runners.close()
        for ready in snapshots:
            ready.snapshot.close()

    def expect(lanes: Sequence[Lane]) -> None:
        runners.expect([(snapshots[lane.machine], lane) for lane in lanes])

    starts_slowly = any(declared_for(ready.snapshot.spec).makes_machines for ready in snapshots)
    return Executor(
        record, run_lane, options.jobs, options.budget, progress, abort, expect if starts_slowly else None
    )


def recorded_suite(record: Record) -> Suite:
    """On the very images that the run began with."""
    suite = record.facts.suite
    if not record.facts.has_manifest:
        return suite
    machines = tuple(
        spec.model_copy(update={"pinned_to": facts.pinned_to}) if facts.kind == "docker" else spec
        for spec, facts in zip(suite.machines, record.facts.manifest.machines, strict=True)
    )
    return suite.model_copy(update={"machines": machines})


def site_for(suite: Suite, folder: Path, run: str, *, trace: bool = False) -> Site:
    return Site(run, (*suite.private_paths, *run_folders_near(folder, suite.path)), trace)


def start_run(
    command: str,
    suite: Suite,
    options: Options,
    out: str | Path | None,
    progress: Progress | None,
    work: Work,
    set_facts: Callable[[Facts], None] | None = None,
) -> Report:
    """`set_facts` adds those that only this command has to the new record."""
    suite, options = runnable(suite, options, command)
    if command == "certify" and options.known is not None:
        raise InputError("A certification has no known causes. Leave out `known`, and waive a check instead.")
    known = known_findings(options.known, suite) if command == "order" and options.known is not None else None
    folder, masker = new_run_folder(out, suite.name), Masker.for_suite(suite)
    try:
        with closing(Record(folder, masker, create=True)) as record:
            record.facts.command, record.facts.run = command, os.urandom(6).hex()
            record.facts.source_checksum = source_checksum(suite)
            record.facts.suite, record.facts.options = suite, options
            record.facts.began_ns = time.time_ns()
            record.facts.add_notes(ignored_keys(suite, command))
            if known:
                record.facts.known = known
            if set_facts:
                set_facts(record.facts)
            return carry_out(record, masker, progress, work)
    finally:
        if not (folder / "manifest.json").exists():  # nothing ran, so the folder can be used again
            with suppress(OSError):
                for path in folder.glob(f"{RECORD_FILE}*"):  # a full disk leaves SQLite's log too
                    path.unlink()
                folder.rmdir()


def carry_out(
    record: Record,
    masker: Masker,
    progress: Progress | None,
    work: Work,
    accepted: Sequence[HostDifference] = (),
) -> Report:
    """`accepted` is what has changed around the host commands of a run that is resumed."""
    suite, options = recorded_suite(record), record.facts.options
    progress = progress or Silent()
    progress.phase("Preparing machines", None)
    is_traced = options.trace and record.facts.command in _TRACED_COMMANDS
    site = site_for(suite, record.folder, record.facts.run, trace=is_traced)._replace(lists_packages=True)
    runners = Runners(RunnerSettings(record.folder, options.jobs))
    with _sole_writer(record.folder):
        _note_accepted(record, accepted)
        try:
            with (
                recording_surroundings(record, suite, options),
                _open_machines(suite, options, site, record, runners, progress) as (
                    ready_snapshots,
                    run_lane,
                    options,
                ),
            ):
                executor = _executor(record, ready_snapshots, runners, run_lane, options, progress)
                run = OpenRun(suite, options, record, masker, ready_snapshots, runners, executor)
                _pin(run)
                _pin_shared_state(run)
                progress.opened(record.folder)
                work(run)
                _record_harness_files(run)
        except BaseException:
            if record.facts.has_manifest:
                with suppress(Exception):  # the first error is the one to tell
                    publish(record)
            raise
        progress.phase("Writing the report", None)
        return publish(record)


def _note_accepted(record: Record, accepted: Sequence[HostDifference]) -> None:
    record.facts.add_notes(describe_accepted(accepted))
    # Whatever the user says of it, an edited script may have mended a leak half way through.
    scripts = [difference.name for difference in accepted if difference.is_script]
    changes = [f"{name} changed between the run's start and its resumption." for name in scripts]
    record.facts.add_drift(changes)


def _note_last_reset(record: Record, problems: list[str]) -> None:
    """The terminal may be gone, so the report says it too, until a resumed run has reset the state."""
    outdated = record.facts.last_reset_problems
    if problems or outdated:
        record.facts.notes = [*(note for note in record.facts.notes if note not in outdated), *problems]
        record.facts.last_reset_problems = problems


@contextmanager
def _open_machines(
    suite: Suite, options: Options, site: Site, record: Record, runners: Runners, progress: Progress
) -> Iterator[tuple[list[ReadySnapshot], RunLane, Options]]:
    """Here or on a cluster. The options come back with `jobs` settled."""
    if options.cluster is None:
        note = partial(_note_last_reset, record)
        with open_ready_snapshots(suite, options, site, record, runners, progress, note) as ready_snapshots:
            yield (
                ready_snapshots,
                lambda lane, listener: runners.run(ready_snapshots[lane.machine], lane, listener),
                options,
            )
        return
    from auditor.execution.cluster.opening import open_cluster

    with open_cluster(suite, options, site, record, runners) as cluster:
        if "jobs" not in options.model_fields_set:
            # Recorded, so that a resumed run has as many at once as its manifest says.
            options = options.model_copy(update={"jobs": cluster.room})
            record.facts.options = options
        yield cluster.ready_snapshots, cluster.run_lane, options


@contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{folder} is still being written by another audit. Wait for it to end."
            ) from None
        yield
    finally:
        os.close(descriptor)


def _pin(run: OpenRun) -> None:
    record, manifest = run.record, make_manifest(run)
    if not record.facts.has_manifest:
        blind_spots = [spot for snapshot in run.snapshots for spot in snapshot.blind_spots]
        if record.facts.command in _TRACED_COMMANDS:
            blind_spots += [
                f"What tasks look at was not seen: {snapshot.why_untraced}."
                for snapshot in run.snapshots
                if not snapshot.can_trace
            ]
        record.facts.blind_spots = list(dict.fromkeys(blind_spots))
        notes = [*run.suite.notes, *(note for snapshot in run.snapshots for note in snapshot.notes)]
        record.facts.notes = list(dict.fromkeys([*notes, *record.facts.notes]))
        record.facts.manifest = manifest
        write_manifest(record.folder, manifest)
        return
    pinned = [machine.pinned_to for machine in record.facts.manifest.machines]
    if pinned != [machine.pinned_to for machine in manifest.machines]:
        change = "The host or the image changed between the run's start and its resumption."
        record.facts.add_drift([change])
    then, now = map(drift.Inventory.model_validate, (record.facts.manifest, manifest))
    moved = drift.of_packages(then, now).changes
    record.facts.add_drift(f"Between the run's start and its resumption: {change}" for change in moved)


def _record_harness_files(run: OpenRun) -> None:
    """Only the end of a run shows which files the harness reads, and which it writes."""
    facts, snapshot = run.record.facts, run.snapshots[0]
    # A run that was begun by an earlier release does not know which files it has written.
    if snapshot.spec.harness is None or not facts.began_ns:
        return
    earlier = facts.earlier and facts.earlier.manifest.harness_files
    read = files_read(snapshot, run.record.history, [task.id for task in run.suite.tasks])
    files = harness_files(snapshot, read, earlier.digests if earlier else (), facts.began_ns)
    facts.manifest = facts.manifest.model_copy(update={"harness_files": files})


def _pin_shared_state(run: OpenRun) -> None:
    """A resumed run would otherwise take what a reset has missed for the state's start."""
    record, now = run.record, run.ready_snapshots[0].shared.start_digests()
    first = record.facts.shared_starts
    if first is None:
        record.facts.shared_starts = now
        return
    changes = [
        f"The shared state {name} is not the same after its `reset` as when the run began."
        for name in now
        if now[name] != first[name]
    ]
    record.facts.add_drift(changes)


def make_manifest(run: OpenRun) -> Manifest:
    suite, options, spec = run.suite, run.options, run.suite.machines[0]
    digests = checksums(suite.tasks)
    machines = [
        snapshot.facts().model_copy(update={"tasks": [task.id for task in suite.tasks_on(number)]})
        for number, snapshot in enumerate(run.snapshots)
    ]
    return Manifest(
        run=run.record.facts.run,
        command=run.record.facts.command,
        version=version("eval-auditor"),
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        suite=suite.name,
        suite_checksum=suite_checksum(suite, digests),
        protocol=suite.protocol,
        agent="the harness's own"
        if spec.is_black_box and not spec.harbor
        else run.masker.text(options.agent),
        model=options.model,
        harness_commit=options.harness_commit,
        trials=options.trials or 1,
        seed=options.seed,
        jobs=options.jobs,
        machines=machines,
        tasks=[
            TaskFacts(
                id=task.id,
                checksum=digest,
                timeouts={
                    "setup": task.setup.timeout,
                    "agent": task.solution.timeout,
                    "test": task.test.timeout,
                },
            )
            for task, digest in zip(suite.tasks, digests, strict=True)
        ],
        not_audited=suite.not_audited,
        excluded=suite.excluded,
        waivers={task.id: task.waivers for task in suite.tasks if task.waivers},
        agent_timeouts=options.timeouts,
        harness="harbor" if suite.harbor else spec.harness and spec.harness.kind,
        concurrency=max(machine.concurrency for machine in suite.machines),
        shared=[shared.name for shared in spec.shared_with_state],
        packages=drift.grouped([snapshot.packages for snapshot in run.snapshots]),
    )
