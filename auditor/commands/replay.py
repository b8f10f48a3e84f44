"""`audit replay`: reproduce one finding, or stand where its target stood."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from auditor.commands.host_commands import describe_host_scripts
from auditor.commands.runs import open_ready_snapshots, recorded_suite, site_for
from auditor.commands.stored import open_record
from auditor.commands.surroundings import refuse_differences
from auditor.errors import InputError, MachineError
from auditor.machines.contract import Machine
from auditor.model.history import Flip
from auditor.model.lanes import Attempt, Lane
from auditor.model.options import Options
from auditor.model.suite import Phase, Suite
from auditor.presenting.findings import Reproducible, findings_of
from auditor.presenting.task_names import task_named
from auditor.record.store import Record
from auditor.runners.attempt import command_for
from auditor.runners.contract import RunnerSettings
from auditor.runners.ready import ReadySnapshot
from auditor.runners.registry import Runners
from reports.document import Finding
from reports.finding_wording import condition

_MOST_TRIES = 8
_SHELL = "if [ -t 0 ] && command -v bash >/dev/null; then exec bash --norc; else exec sh; fi"


class _Unrecorded:
    """A replay reads the texts that a run has kept, and leaves the run as it is."""

    def __init__(self, record: Record, tell: Callable[[str], None]) -> None:
        self._record, self._tell = record, tell
        self._new: dict[str, bytes] = {}

    def has(self, digest: str) -> bool:
        return digest in self._new or self._record.has(digest)

    def get(self, digest: str) -> bytes | None:
        return self._new[digest] if digest in self._new else self._record.get(digest)

    def put(self, contents: Mapping[str, bytes]) -> None:
        self._new.update(contents)

    def charge(self) -> None:
        pass

    def attempted(self, attempt: Attempt) -> None:
        self._tell(f"  {attempt.task}: {attempt.outcome}" + (f" ({attempt.cause})" if attempt.cause else ""))

    def probed(self, attempt: Attempt) -> None:
        pass

    def failed(self, problem: str) -> None:
        pass


class Bench(NamedTuple):
    """One machine's snapshot, on which lanes run and are not recorded."""

    ready: ReadySnapshot
    runners: Runners
    listener: _Unrecorded

    def run(self, lane: Lane, afterwards: Callable[[Machine], None] | None = None) -> list[Attempt]:
        attempts, problems = self.runners.run(self.ready, lane, self.listener, afterwards)
        if problems:
            raise MachineError(problems[0])
        return attempts


@contextmanager
def open_bench(
    record: Record, suite: Suite, options: Options, tell: Callable[[str], None]
) -> Iterator[Bench]:
    """`suite` has one machine. `tell` hears of each attempt."""
    site, listener = site_for(suite, record.folder, record.facts.run), _Unrecorded(record, tell)
    with TemporaryDirectory() as scratch:
        runners = Runners(RunnerSettings(Path(scratch), options.jobs))
        with open_ready_snapshots(suite, options, site, listener, runners) as (ready,):
            yield Bench(ready, runners, listener)


class Reproduction(NamedTuple):
    finding: Finding
    flip: Flip
    lane: Lane
    bench: Bench

    def compare(self, tell: Callable[[str], None]) -> bool:
        """Whether the target flips after its sources and not alone. A noisy finding gets several tries."""
        after, alone = self.finding.after_sources, self.finding.alone
        is_steady = abs(after.passes - alone.passes) == after.trials == alone.trials > 1
        for _ in range(2 if is_steady else _MOST_TRIES):
            tell("Alone, on a new machine:")
            (lone,) = self.bench.run(Lane(self.lane.machine, self.lane.steps[-1:]))
            is_after = self.finding.sources and self.finding.timing == "after"
            ran = "After its sources:" if is_after else f"{condition(self.finding).capitalize()}:"
            tell(ran)
            exposed = self.bench.run(self.lane)[-1]
            if self.flip.shows_in(exposed) and not self.flip.shows_in(lone):
                return True
        return False

    def shell(self, terminal: bool, attach: Callable[[int], None]) -> None:
        """`attach` gets the shell's descriptor, and returns when the person is done."""
        if self.lane.offsets:
            raise InputError(
                "This leak lasts only while its source runs, so no shell can meet it. Drop --shell."
            )
        task = self.bench.ready.tasks[self.finding.target]
        phase = Phase(script=_SHELL, timeout=None, env={"TERM": "xterm"}, user=task.solution.user)
        command = command_for(self.bench.ready.snapshot, task, phase)
        self.bench.run(
            replace(self.lane, steps=self.lane.steps[:-1]),
            lambda machine: attach(machine.open_shell(command, terminal)),
        )


def choose_finding(record: Record, name: str) -> Reproducible:
    found = findings_of(record)
    for each in found:
        finding = each.finding
        is_its_target = task_named(name, [finding.target]) == finding.target
        if name.upper() in (finding.id, finding.id[1:]) or is_its_target:
            return each
    ids = [each.finding.id for each in found]
    known = f"Its findings are {', '.join(ids)}." if ids else "It has no findings."
    raise InputError(f"{record.folder} has no finding {name!r}. {known}")


def _choose(record: Record, name: str) -> tuple[Finding, Flip, Lane, Suite]:
    """The suite has only the finding's machine."""
    found, suite = choose_finding(record, name), recorded_suite(record)
    machines = (suite.machines[found.lane.machine],)
    return found.finding, found.flip, found.lane, suite.model_copy(update={"machines": machines})


def describe_replay(run: str | Path, name: str, accepted: Sequence[str]) -> Iterator[str]:
    """Ends with the refusal that a replay would meet, if there is one."""
    with open_record(run) as record:
        finding, _, lane, suite = _choose(record, name)
        options = record.facts.options
        yield f"{finding.id}: {finding.summary}"
        tasks = ", ".join(step.task for step in lane.runs)
        yield f"A replay runs {finding.target} alone, and then: {tasks}. Nothing was run."
        yield from describe_host_scripts(suite, options)
        refuse_differences(record, suite, options, accepted)


@contextmanager
def reproduction(
    run: str | Path, name: str, tell: Callable[[str], None], accepted: Sequence[str] = ()
) -> Iterator[Reproduction]:
    with open_record(run) as record:
        finding, flip, lane, suite = _choose(record, name)
        options = record.facts.options
        refuse_differences(record, suite, options, accepted)
        with open_bench(record, suite, options, tell) as bench:
            if bench.ready.snapshot.pinned_to != record.facts.manifest.machines[lane.machine].pinned_to:
                tell("Note: the host or the image has changed since this run.")
            yield Reproduction(finding, flip, lane, bench)
