"""One invocation: the user's own harness runs a list of tasks, and its results become attempts."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import groupby
from typing import NamedTuple

from auditor.errors import AuditError, InputError
from auditor.machines.contract import Command, Completed, Counters, Machine
from auditor.machines.snapshot import Snapshot
from auditor.machines.temporary import TemporaryFolder, no_room
from auditor.machines.uploads import upload
from auditor.model.lanes import HARNESS_ID, Attempt, Disturbed, Lane, Run
from auditor.runners.attempt import killed_for_memory, may_be_spoiled
from auditor.runners.conditions import under
from auditor.runners.grading import note_ending, request_of
from auditor.runners.outside import used_outside
from auditor.runners.watching import Contents
from auditor.scoring.logs import of_proxy, of_sites
from auditor.scoring.readers import read_all_in
from auditor.scoring.results import NEVER_REPORTED, ReportedTrial, Selection
from probes.files import Entry, Placement, digest_of
from probes.tracing.looks import join_phases
from reports.document import Usage
from reports.wording import listed, plural

_MOST_SILENT = 5
_OUTPUT_KEPT_IN_A_LIST = 4000
_OPEN_FOLDER = Entry("folder", 0o777)


class Invocation(NamedTuple):
    """One that has ended."""

    runs: Sequence[Run]
    done: Completed
    files: Mapping[str, bytes]
    """What it wrote into $AUDIT_RESULTS."""
    changed_paths: list[str]


class Invoker:
    """Starts the user's harness. One serves all the invocations on a snapshot."""

    def __init__(self, snapshot: Snapshot, contents: Contents) -> None:
        assert snapshot.spec.harness is not None
        self._snapshot, self._harness, self._contents = snapshot, snapshot.spec.harness, contents
        self._silent: int | None = 0
        """How many invocations gave no result at all. None once one has given any."""

    def split(self, runs: Sequence[Run]) -> list[Sequence[Run]]:
        """The invocations that these runs take. The idle agent has a command of its own."""
        return [list(part) for _, part in groupby(runs, lambda run: run.stand_in == "nop")]

    def invoke(
        self, machine: Machine, before: Counters, lane: Lane, runs: Sequence[Run], concurrency: int
    ) -> tuple[list[Attempt], Counters]:
        """In a list, a task with no result is void: nothing shows that it ran. Raises Disturbed."""
        began = time.time()
        invocation = self._start(machine, lane, runs, concurrency)
        usage, done = Usage(wall_seconds=round((time.time() - began) / len(runs), 4)), invocation.done
        attempts = [
            Attempt(run.task, run.arm, run.trial, "infra", 0.0, "missing", machine=machine.name)
            for run in runs
        ]
        for attempt, run in zip(attempts, runs, strict=True):
            attempt.stand_in, attempt.is_forked = run.stand_in, run.is_forked
            attempt.began_at, attempt.usage = began, usage
        problem = self._take_results(attempts, invocation)
        lacking = [attempt for attempt in attempts if attempt.cause == "missing" and not attempt.evidence]
        if lacking and not problem:
            problem = f"It gave no result for {listed(dict.fromkeys(lost.task for lost in lacking), 3)}."
        why = f"The harness {self._ending(done, len(runs))}. {problem}"
        for attempt in lacking:
            attempt.evidence, attempt.void = why, len(runs) > 1 or attempt.is_forked
        self._add_observations(attempts, invocation, before)
        is_idle = any(run.stand_in == "nop" for run in runs)
        if done.disturbance and may_be_spoiled(attempts, done.disturbance, is_idle):
            raise Disturbed(HARNESS_ID, done.disturbance.why, attempts[0].outside)
        if not all(run.is_forked for run in runs):  # real starts take the place of forks with no result
            self._give_up_if_silent(len(lacking) < len(attempts), why, done)
        return attempts, done.counters

    def _inputs(self, lane: Lane, runs: Sequence[Run]) -> dict[str, str]:
        """The texts of the files that it is given, by the variables that name them."""
        return {"AUDIT_TASKS": "".join(f"{run.task}\n" for run in runs)}

    def _is_traced(self, lane: Lane) -> bool:
        # The host is never new, so it is always asked what the harness used. After a disturbance it
        # changes its way of tracing by itself.
        return self._snapshot.can_trace and (lane.traces(HARNESS_ID) or self._snapshot.spec.is_host)

    def _changed_paths(self, machine: Machine, lane: Lane) -> list[str]:
        return []

    def _start(self, machine: Machine, lane: Lane, runs: Sequence[Run], concurrency: int) -> Invocation:
        snapshot, harness, folder = self._snapshot, self._harness, machine.invocation_folder
        ours = [folder, harness.upload.target] if harness.upload else [folder]
        placements = [Placement(path, _OPEN_FOLDER) for path in (*ours, f"{folder}/results")]
        env = snapshot.env | {
            "AUDIT_RESULTS": f"{folder}/results",
            "AUDIT_CONCURRENCY": str(concurrency),
            "AUDIT_INVOCATION": os.urandom(6).hex(),
        }
        for name, text in self._inputs(lane, runs).items():
            env[name] = f"{folder}/{name.removeprefix('AUDIT_').lower()}"
            placements.append(Placement(env[name], Entry("file", 0o644), text.encode()))
        machine.write(placements)
        if harness.upload:
            upload(machine, harness.upload, snapshot.workdir, (0, 0))
        script = harness.idle if harness.idle and runs[0].stand_in == "nop" else harness.run
        command = Command(
            script, env, snapshot.workdir, harness.timeout * len(runs), trace=self._is_traced(lane)
        )
        done = machine.run(under(runs[0].conditions, command))
        files = machine.read_folder(f"{folder}/results")
        machine.write([Placement(path, None) for path in ours])
        return Invocation(runs, done, files, self._changed_paths(machine, lane))

    def _take_results(self, attempts: list[Attempt], invocation: Invocation) -> str:
        """Fills in those that have one, and says what is wrong with the rest."""
        trials, problem = self._results(invocation.files, [attempt.task for attempt in attempts])
        states = {}
        for attempt in (attempt for attempt in attempts if attempt.task in trials):
            trial = trials[attempt.task].pop(0)
            take(attempt, trial)
            if trial.state is not None:
                state = trial.state.encode(errors="replace")
                attempt.state = digest_of(state)
                states[attempt.state] = state
        if states:
            self._contents.put(states)
        return problem

    def _results(
        self, files: Mapping[str, bytes], ids: list[str]
    ) -> tuple[dict[str, list[ReportedTrial]], str]:
        """By task, where each time that it is listed has a result. Also what is wrong with the rest."""
        with closing(TemporaryFolder()) as copy:
            try:
                for name, data in files.items():
                    (copy.path / name).parent.mkdir(parents=True, exist_ok=True)
                    (copy.path / name).write_bytes(data)
            except OSError as error:
                raise no_room(f"The harness's results cannot be copied: {error.strerror}.") from error
            try:
                reported = read_all_in(copy.path, Selection(scorer=self._harness.scorer, with_state=True))
            except InputError as error:
                return {}, f"Its results cannot be read. {error}".replace(str(copy.path), "$AUDIT_RESULTS")
        trials: dict[str, list[ReportedTrial]] = defaultdict(list)
        for trial in reported:
            if trial.failure != NEVER_REPORTED:
                trials[trial.task].append(trial)
        asked = Counter(ids)
        if unasked := [task for task in trials if task not in asked]:
            return {}, f"It gave a result for {listed(unasked, 3)}, which $AUDIT_TASKS did not list."
        whole = {task: results for task, results in trials.items() if len(results) == asked[task]}
        for task in trials.keys() - whole.keys():
            given, times = plural(len(trials[task]), "result"), plural(asked[task], "time")
            return whole, f"It gave {given} for {task}, which was listed {times}."
        return whole, ""

    def _ending(self, done: Completed, tasks: int) -> str:
        if done.timed_out:
            return f"was still running after {self._harness.timeout * tasks:g} s, and was ended"
        return f"exited with {done.exit_status}"

    def _give_up_if_silent(self, has_results: bool, why: str, done: Completed) -> None:
        self._silent = None if has_results or self._silent is None else self._silent + 1
        if self._silent and self._silent >= _MOST_SILENT and self._harness.kind != "pytest":
            output = done.output[-2000:].decode(errors="replace").strip()
            raise AuditError(
                f"In {self._silent} invocations, no task got a result. {why} "
                f"Mend the harness, and start a new run. Its output ends:\n{output or '(nothing)'}"
            )

    def _note_failed_site(self, attempt: Attempt, output: str, statuses: dict[str, str]) -> None:
        request = request_of(self._snapshot.spec, self._harness.run, self._snapshot.env)
        if diagnosis := of_sites(attempt.output or output, request, "the harness's") or of_proxy(statuses):
            note_ending(attempt, diagnosis)

    def _add_observations(self, attempts: list[Attempt], invocation: Invocation, before: Counters) -> None:
        """These are of the whole invocation, so they say much of a task only where it ran alone."""
        done = invocation.done
        first, output = attempts[0], done.output.decode(errors="replace").rstrip()
        first.outside, first.refused_hosts = used_outside(self._snapshot.spec, done), list(done.refused_hosts)
        first.changed_paths = invocation.changed_paths
        for attempt in attempts:
            if attempt.outcome == "fail":
                seen = (output, dict(done.site_statuses)) if len(attempts) == 1 else ("", {})
                self._note_failed_site(attempt, *seen)
            is_last = attempt is attempts[-1] and not attempt.is_forked
            is_unexplained = attempt.outcome != "pass" and not attempt.output
            if output and (is_last or is_unexplained):
                kept = output if len(attempts) == 1 else output[-_OUTPUT_KEPT_IN_A_LIST:]
                attempt.output = attempt.output or f"--- harness ---\n{kept}\n"
            if (kills := done.counters.oom_kills - before.oom_kills) > 0 and attempt.cause == "missing":
                attempt.cause, attempt.evidence = "oom", killed_for_memory(kills)
        if done.trace and len(attempts) == 1 and not self._snapshot.spec.is_host:
            first.trace = join_phases([("harness", done.trace)])


def take(attempt: Attempt, trial: ReportedTrial) -> None:
    attempt.cause, attempt.evidence = trial.failure or (None, None)
    attempt.tokens, attempt.cost = None if trial.tokens is None else int(trial.tokens), trial.cost
    if not trial.failure:
        attempt.reward = trial.reward or 0.0
        attempt.outcome = "pass" if attempt.reward >= 1 else "fail"
