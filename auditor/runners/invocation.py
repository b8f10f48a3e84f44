"""One invocation: the user's own harness runs a list of tasks, and its results become attempts."""

import json
import os
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

from auditor.errors import AuditError, InputError
from auditor.machines.contract import Command, Completed, Counters, Machine
from auditor.machines.snapshot import Snapshot
from auditor.machines.temporary import TemporaryFolder, no_room
from auditor.machines.uploads import upload
from auditor.model.lanes import HARNESS_ID, Attempt, Disturbed, Run
from auditor.runners.attempt import may_be_spoiled
from auditor.runners.outside import used_outside
from auditor.scoring.readers import read_all_in
from auditor.scoring.results import NEVER_REPORTED, ReportedTrial, Selection
from probes.files import Entry, Placement
from probes.tracing.looks import join_phases
from reports.document import Usage
from reports.wording import listed, plural

_MOST_SILENT = 5
_OUTPUT_KEPT_IN_A_LIST = 4000
_OPEN_FOLDER = Entry("folder", 0o777)


class Invoker:
    """Starts the user's harness. One serves all the invocations on a snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        assert snapshot.spec.harness is not None
        self._snapshot, self._harness = snapshot, snapshot.spec.harness
        self._silent: int | None = 0
        """How many invocations gave no result at all. None once one has given any."""

    def invoke(
        self,
        machine: Machine,
        before: Counters,
        runs: Sequence[Run],
        concurrency: int = 1,
        is_traced: bool = True,
    ) -> tuple[list[Attempt], Counters]:
        """In a list, a task with no result is void: nothing shows that it ran. Raises Disturbed."""
        ids, began = [run.task for run in runs], time.time()
        is_idle = runs[0].stand_in == "nop"
        done, files = self._start(machine, ids, concurrency, is_idle, is_traced)
        seconds = time.time() - began
        trials, problem = self._results(files, ids)
        if not problem and (lacking := [task for task in dict.fromkeys(ids) if task not in trials]):
            problem = f"It gave no result for {listed(lacking, 3)}."
        why = f"The harness {self._ending(done, len(ids))}. {problem}"
        attempts = []
        for run in runs:
            attempt = Attempt(run.task, run.arm, run.trial, "infra", 0.0, "missing", why, machine.name)
            if run.task in trials:
                _take(attempt, trials[run.task].pop(0))
            else:
                attempt.void = len(runs) > 1
            attempt.stand_in, attempt.began_at = run.stand_in, began
            attempt.usage = Usage(wall_seconds=round(seconds / len(runs), 4))
            attempts.append(attempt)
        self._add_observations(attempts, done, before, files)
        if done.disturbance and may_be_spoiled(attempts, done.disturbance, is_idle):
            raise Disturbed(HARNESS_ID, done.disturbance.why, attempts[0].outside)
        self._give_up_if_silent(bool(trials), why, done)
        return attempts, done.counters

    def _start(
        self, machine: Machine, ids: list[str], concurrency: int, is_idle: bool, is_traced: bool
    ) -> tuple[Completed, dict[str, bytes]]:
        snapshot, harness, folder = self._snapshot, self._harness, machine.invocation_folder
        listing = "".join(f"{task}\n" for task in ids).encode()
        ours = [folder, harness.upload.target] if harness.upload else [folder]
        machine.write(
            [
                *(Placement(path, _OPEN_FOLDER) for path in (*ours, f"{folder}/results")),
                Placement(f"{folder}/tasks", Entry("file", 0o644), listing),
            ]
        )
        if harness.upload:
            upload(machine, harness.upload, snapshot.workdir, (0, 0))
        env = snapshot.env | {
            "AUDIT_TASKS": f"{folder}/tasks",
            "AUDIT_RESULTS": f"{folder}/results",
            "AUDIT_CONCURRENCY": str(concurrency),
            "AUDIT_INVOCATION": os.urandom(6).hex(),
        }
        # The host is never new, so it is always asked what the harness used. After a disturbance it
        # changes its way of tracing by itself.
        is_traced |= snapshot.spec.is_host
        # pytest's tests are traced one by one, where their looks can be told apart.
        is_traced &= snapshot.can_trace and harness.kind != "pytest"
        script = (harness.idle if is_idle else harness.run) or ""
        done = machine.run(
            Command(script, env, snapshot.workdir, harness.timeout * len(ids), trace=is_traced)
        )
        files = machine.read_folder(f"{folder}/results")
        machine.write([Placement(path, None) for path in ours])
        return done, files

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
                reported = read_all_in(copy.path, Selection(scorer=self._harness.scorer))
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

    def _add_observations(
        self, attempts: list[Attempt], done: Completed, before: Counters, files: Mapping[str, bytes]
    ) -> None:
        """These are of the whole invocation, so they say much of a task only where it ran alone."""
        first, output = attempts[0], done.output.decode(errors="replace").rstrip()
        first.outside, first.refused_hosts = used_outside(self._snapshot.spec, done), list(done.refused_hosts)
        changes: dict[str, list[str]] = {}
        with suppress(ValueError):
            changes = json.loads(files.get("memory-changes", b"{}")) if self._harness.kind == "pytest" else {}
        for attempt in attempts:
            attempt.memory_changes = changes.get(attempt.task, [])
            if output and (len(attempts) == 1 or attempt is attempts[-1] or attempt.outcome != "pass"):
                kept = output if len(attempts) == 1 else output[-_OUTPUT_KEPT_IN_A_LIST:]
                attempt.output = f"--- harness ---\n{kept}\n"
            if (kills := done.counters.oom_kills - before.oom_kills) > 0 and attempt.cause == "missing":
                attempt.cause, attempt.evidence = "oom", f"The kernel killed {kills} process(es) for memory."
        if done.trace and len(attempts) == 1 and not self._snapshot.spec.is_host:
            first.trace = join_phases([("harness", done.trace)])


def _take(attempt: Attempt, trial: ReportedTrial) -> None:
    attempt.cause, attempt.evidence = trial.failure or (None, None)
    attempt.tokens, attempt.cost = None if trial.tokens is None else int(trial.tokens), trial.cost
    if not trial.failure:
        attempt.reward = trial.reward or 0.0
        attempt.outcome = "pass" if attempt.reward >= 1 else "fail"
