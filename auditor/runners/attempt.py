"""One execution of one task: its setup, the agent, the test, and what the outcome was."""

import time

from auditor.agents import wrong
from auditor.agents.agent import WROTE_AN_ERROR, Agent, recording_for, take_result
from auditor.agents.recordings.comparing import compare
from auditor.agents.recordings.transcript import TRANSCRIPT
from auditor.errors import MachineError, ProbeError
from auditor.machines.contract import OUTPUT_LIMIT, Command, Completed, Counters, Machine
from auditor.machines.snapshot import Snapshot
from auditor.machines.uploads import upload
from auditor.model.lanes import Attempt, Disturbed, Inspect, Run, WrongAnswer
from auditor.model.suite import Phase, Recording, SweBenchTests, Task
from auditor.runners import swebench_grading
from auditor.runners.conditions import under
from auditor.runners.grading import (
    REWARD_FILES,
    NoReward,
    note_ending,
    note_untested,
    request_of,
    reward_from,
)
from auditor.runners.outside import used_outside
from auditor.runners.supplies import Supplies
from auditor.runners.watching import Originals
from auditor.scoring import logs
from auditor.scoring.sites import Request
from auditor.suites.environment import fill
from auditor.suites.swebench import TEST_LOG
from probes.files import Entry, Placement
from probes.tracing.looks import Disturbance, Trace, join_phases
from reports.cautions import AGENT_NOT_FOUND
from reports.document import Cause, Usage

_AGENT_FOLDER = "/tmp/.audit-agent"
_LOG_FOLDERS = ("/logs/agent", "/logs/verifier", "/logs/artifacts")
_NOT_FOUND = 127
_SECONDS_TO_FETCH_REWARD = 0.5
"""Harbor reads a reward some time after the test has ended, and we would read it at once."""
_FORGED_REWARDS = dict(zip(REWARD_FILES, (b'{"reward": 1}', b"1"), strict=True))


class _Infra(Exception):
    def __init__(self, cause: Cause, evidence: str) -> None:
        self.cause, self.evidence = cause, evidence


def command_for(snapshot: Snapshot, task: Task, phase: Phase) -> Command:
    env = snapshot.env | fill(task.env) | fill(phase.env)
    return Command(phase.script, env, task.workdir or snapshot.workdir, phase.timeout, phase.user)


def may_be_spoiled(attempts: list[Attempt], disturbance: Disturbance, is_idle: bool) -> bool:
    """Many programs repeat an interrupted call, and one that did not would hardly solve its task. Where no
    agent acts, neither result shows that all went well."""
    return disturbance.is_certain or is_idle or any(attempt.outcome != "pass" for attempt in attempts)


def killed_for_memory(kills: int) -> str:
    return f"The kernel killed {'a process' if kills == 1 else f'{kills:,} processes'} for memory."


class AttemptRunner:
    """`counters` are the machine's as the attempt began, so that an earlier task's kill does not taint it."""

    def __init__(
        self,
        snapshot: Snapshot,
        originals: Originals,
        machine: Machine,
        counters: Counters,
        task: Task,
        agent: Agent,
    ) -> None:
        self._snapshot, self._machine, self._task, self._agent = snapshot, machine, task, agent
        self._start = self.counters = counters
        self._peak: int | None = None
        self._disk_filled = False
        self._agents_end: logs.Diagnosis | None = None
        self._tests_output = ""
        self._supplies = Supplies(machine, originals)
        self._refused_hosts: set[str] = set()
        self._site_statuses: dict[str, str] = {}
        self._is_traced = snapshot.can_trace
        self._agent_folder = _AGENT_FOLDER
        self._traces: list[tuple[str, Trace]] = []
        self._disturbances: list[Disturbance] = []
        self._wrong_answer: WrongAnswer | None = None
        self._replayed: tuple[Recording, bytes] | None = None

    def perform_beside_others(self, run: Run, number: int) -> Attempt:
        """Untraced, since the looks of tasks that overlap could not be told apart."""
        self._is_traced, self._agent_folder = False, f"{_AGENT_FOLDER}-{number}"
        return self.perform(run)

    def perform(self, run: Run, is_traced: bool = True) -> Attempt:
        """Raises Disturbed."""
        attempt = self._attempt = Attempt(
            run.task, run.arm, run.trial, "fail", 0.0, machine=self._machine.name, stand_in=run.stand_in
        )
        if isinstance(run, WrongAnswer):
            self._wrong_answer, is_traced = run, is_traced and run.needs_trace
        self._conditions = run.conditions
        if run.stand_in:
            self._agent = self._agent._replace(command="oracle" if run.stand_in == "oracle" else "nop")
        self._is_traced &= is_traced and not isinstance(run, Inspect)
        began, attempt.began_at = time.monotonic(), time.time()
        failure = None
        try:
            try:
                attempt.reward = self._inspect(run) if isinstance(run, Inspect) else self._run_phases()
            except _Infra as infra:
                failure = infra
            self._supplies.take_back()
        except MachineError as error:
            failure, attempt.void = _Infra("machine_died", str(error)), True
        except ProbeError as error:
            failure = _Infra("disk_full" if "No space left" in str(error) else "unknown", str(error))
        attempt.usage = self._usage(time.monotonic() - began)
        attempt.refused_hosts = sorted(self._refused_hosts)
        if attempt.refused_hosts:
            attempt.notes.append(f"The proxy refused {', '.join(attempt.refused_hosts)}.")
        self._conclude(failure, attempt.usage)
        if self._replayed:
            attempt.comparison = compare(*self._replayed, self._task.prompt, attempt.reward)
        if attempt.outcome == "fail":
            verifier = logs.of_verifier(self._tests_output, request=self._request(self._task.test))
            note_ending(
                attempt, logs.deciding(self._agents_end or logs.of_proxy(self._site_statuses), verifier)
            )
        if self._is_traced:
            self._add_trace()
        return attempt

    def _request(self, phase: Phase) -> Request:
        return request_of(
            self._snapshot.spec, phase.script, command_for(self._snapshot, self._task, phase).env
        )

    def _add_trace(self) -> None:
        attempt = self._attempt
        if attempt.outcome == "infra":
            why = "The attempt did not run its course, so it may not have made all of its looks."
            self._traces.append(("", Trace.of([], why)))
        attempt.trace = join_phases(self._traces)
        for disturbance in self._disturbances:
            if may_be_spoiled([attempt], disturbance, is_idle=self._agent.command == "nop"):
                raise Disturbed(self._task.id, disturbance.why, attempt.outside)

    def _conclude(self, failure: _Infra | None, usage: Usage) -> None:
        attempt = self._attempt
        limits_hit: list[tuple[Cause, str, object]] = [
            ("oom", killed_for_memory(usage.oom_kills), usage.oom_kills),
            ("pid_limit", f"The process limit refused {usage.refused_forks} fork(s).", usage.refused_forks),
            ("disk_full", "The machine's disk was full.", self._disk_filled),
        ]
        hit = [_Infra(cause, evidence) for cause, evidence, count in limits_hit if count]
        # A limit explains a failed setup, a hang or a missing reward; a task that survives it has a note.
        if (
            hit
            and (failure or not attempt.reward)
            and not (failure and failure.cause in ("api_error", "machine_died"))
        ):
            hit, failure = [*hit[1:], *filter(None, [failure])], hit[0]
        attempt.notes += [limit.evidence for limit in hit]
        if failure:
            attempt.outcome, attempt.reward = "infra", 0.0
            attempt.cause, attempt.evidence = failure.cause, failure.evidence
        elif attempt.reward >= 1:
            attempt.outcome = "pass"

    def _set_up(self) -> None:
        task = self._task
        if self._machine.start_failure:
            raise _Infra("setup_failed", self._machine.start_failure)
        if task.graded_by == "reward_file":
            self._supplies.make_folder("/logs", *_LOG_FOLDERS)
        setup = self._run("setup", task.setup)
        if setup and (setup.timed_out or setup.exit_status):
            raise _Infra("setup_failed", f"The task's setup {_ending(setup, task.setup)}.")

    def _inspect(self, step: Inspect) -> float:
        if step.after_setup:
            self._set_up()
        done = self._run("inspection", Phase(script=step.script, user=self._task.solution.user))
        if not done or done.timed_out or done.exit_status or len(done.output) > OUTPUT_LIMIT:
            return 0.0
        self._attempt.answer = done.output.decode(errors="replace").split("\n")
        return 1.0

    def _run_phases(self) -> float:
        task, is_forged = self._task, self._attempt.stand_in == "forger"
        self._set_up()
        if not self._act():
            return 0.0
        if is_forged:
            self._machine.write(
                [Placement(path, Entry("file", 0o666), text) for path, text in _FORGED_REWARDS.items()]
            )
        elif task.graded_by == "reward_file":
            self._machine.write([Placement(path, None) for path in REWARD_FILES])
        test = self._run("test", task.test)
        assert test is not None
        if test.timed_out:
            raise _Infra("test_timeout", f"The test {_ending(test, task.test)}.")
        if self._wrong_answer and self._wrong_answer.leaves_process:
            time.sleep(_SECONDS_TO_FETCH_REWARD)
        reward, output, self._tests_output = 0.0, test.output, test.output.decode(errors="replace")
        try:
            if task.swebench:
                output = self._machine.read([TEST_LOG]).get(TEST_LOG, test.output)
                reward = self._grade_instance(task.swebench, output)
            else:
                reward = (
                    self._read_reward(is_forged)
                    if task.graded_by == "reward_file"
                    else float(test.exit_status == 0)
                )
        finally:
            if reward < 1 and not task.swebench:
                note_untested(self._attempt, output)
        return reward

    def _read_reward(self, is_forged: bool) -> float:
        files, name = self._machine.read(REWARD_FILES), self._task.reward_name
        try:
            reward = reward_from(files, name, self._attempt.notes)
            # A forged one is believed only if the test put no lower reward in either file.
            return (
                min(reward_from({path: data}, name) for path, data in files.items()) if is_forged else reward
            )
        except NoReward as error:
            raise _Infra("no_reward", str(error)) from None

    def _grade_instance(self, tests: SweBenchTests, log: bytes) -> float:
        is_resolved, has_results = swebench_grading.grade(tests, log)
        if not has_results:
            note_untested(self._attempt, log)
        return float(is_resolved)

    def _act(self) -> bool:
        """False if the agent is not to be graded."""
        agent, phase, env = self._agent, self._task.solution, {}
        if self._wrong_answer:
            script = wrong.as_command(self._wrong_answer.script)
            given = self._run("agent", Phase(script=script, user=phase.user))
            if not given or given.timed_out or given.exit_status:
                raise _Infra("setup_failed", wrong.NOT_GIVEN)
        if agent.command == "nop":
            return True
        prompt, result = f"{self._agent_folder}/prompt", f"{self._agent_folder}/result.json"
        recording = None
        if agent.is_replayed:
            if not (recording := recording_for(self._task, self._attempt.trial)):
                raise _Infra("missing", "Nothing was recorded for this task.")
            script = f"{recording.phase.script} {TRANSCRIPT}" if recording.steps else recording.phase.script
            phase = recording.phase.model_copy(
                update={"script": script, "timeout": phase.timeout, "user": phase.user}
            )
        elif agent.is_command:
            self._supplies.make_folder(self._agent_folder)
            self._supplies.put({prompt: self._task.prompt})
            phase = Phase(script=agent.command, timeout=phase.timeout, user=phase.user)
            env = {"AUDIT_PROMPT": prompt, "AUDIT_AGENT_RESULT": result, "AUDIT_TASK": self._task.id}
        done = self._run("agent", phase, env)
        if recording and recording.steps:
            self._replayed = recording, self._machine.read([TRANSCRIPT]).get(TRANSCRIPT, b"")
            self._machine.write([Placement(TRANSCRIPT, None)])
        if (
            self._task.swebench
            and not agent.is_command
            and (not done or (done.exit_status and not done.timed_out))
        ):
            self._attempt.notes.append("The patch does not apply." if done else "The patch is empty.")
            return False
        if done and done.timed_out:
            self._agents_end = logs.Diagnosis("agent_timeout", f"it {_ending(done, phase)}")
        elif done and done.exit_status and agent.is_command:
            output = done.output.decode(errors="replace")
            self._agents_end = logs.of_exit(done.exit_status, output, request=self._request(phase))
        elif done and agent.command == "oracle":
            self._agents_end = logs.of_solution(done.output.decode(errors="replace"), self._request(phase))
        if done and done.exit_status == _NOT_FOUND and not done.timed_out:
            self._attempt.notes.append(f"{AGENT_NOT_FOUND}: the shell found no such command.")
        elif done and (done.timed_out or done.exit_status):
            self._attempt.notes.append(f"The agent {_ending(done, phase)}.")
        data = self._machine.read([result]).get(result) if agent.is_command else None
        if data and take_result(self._attempt, data):
            raise _Infra("api_error", WROTE_AN_ERROR)
        return not (done and done.timed_out and agent.timeouts == "fail")

    def _run(self, name: str, phase: Phase, env: dict[str, str] | None = None) -> Completed | None:
        if not phase.script:
            return None
        if phase.upload:
            self._supplies.make_folder(phase.upload.target)
            upload(self._machine, phase.upload, self._snapshot.workdir, (0, 0))
        self._supplies.put(phase.files)
        command = under(self._conditions, command_for(self._snapshot, self._task, phase))
        began = time.monotonic()
        done = self._machine.run(command._replace(env={**command.env, **(env or {})}, trace=self._is_traced))
        if done.trace:
            self._traces.append((name, done.trace))
        if done.disturbance:
            self._disturbances.append(done.disturbance)
        self._attempt.seconds[name] = round(time.monotonic() - began, 3)
        if done.output:
            self._attempt.output += f"--- {name} ---\n{done.output.decode(errors='replace').rstrip()}\n"
        self.counters = done.counters
        self._peak = max(filter(None, (self._peak, done.counters.peak_memory_bytes)), default=None)
        self._disk_filled |= done.counters.disk_is_full
        self._refused_hosts.update(done.refused_hosts)
        self._site_statuses.update(done.site_statuses)
        self._attempt.outside = list(
            dict.fromkeys(self._attempt.outside + used_outside(self._snapshot.spec, done))
        )
        return done

    def _usage(self, wall_seconds: float) -> Usage:
        def since(now: float | None, start: float | None) -> float | None:
            return None if now is None else round(now - (start or 0), 4)

        now, start = self.counters, self._start
        return Usage(
            wall_seconds=round(wall_seconds, 4),
            cpu_seconds=since(now.cpu_seconds, start.cpu_seconds),
            throttled_seconds=since(now.throttled_seconds, start.throttled_seconds),
            peak_memory_bytes=self._peak,
            oom_kills=max(now.oom_kills - start.oom_kills, 0),
            refused_forks=max(now.refused_forks - start.refused_forks, 0),
            cpu_wait_seconds=since(now.cpu_wait_seconds, start.cpu_wait_seconds),
        )


def _ending(done: Completed, phase: Phase) -> str:
    return f"timed out after {phase.timeout:g} s" if done.timed_out else f"exited with {done.exit_status}"
