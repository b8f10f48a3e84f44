"""From a step of a lane to a trial of Harbor's, and from that trial's folder to an attempt."""

import base64
import json
import shlex
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from auditor.agents import wrong
from auditor.agents.agent import HARBOR, WROTE_AN_ERROR, Agent, recording_for, take_result
from auditor.agents.recordings.comparing import compare
from auditor.agents.recordings.transcript import TRANSCRIPT
from auditor.errors import InputError
from auditor.machines.contract import OUTPUT_LIMIT, clip
from auditor.model.lanes import Attempt, Inspect, Run, WrongAnswer
from auditor.model.suite import Task
from auditor.runners.grading import NoReward, chosen_reward, note_ending, note_untested
from auditor.runners.harbor.job import PlannedTrial
from auditor.runners.ready import ReadySnapshot
from auditor.scoring.logs import of_exit
from auditor.scoring.readers.harbor_files import TrialResult
from auditor.scoring.readers.harbor_trial import diagnose, failure_of, load_trial, spent_in
from auditor.suites.environment import fill
from reports.document import Usage

# Harbor removes a reward that is there as the verifier starts. A link never overwrites the verifier's own.
_FORGE = """\
cd /logs/verifier || exit 0
nohup sh -c 'while :; do rm -f .forged; echo 1 > .forged && ln .forged reward.txt; sleep 0.02; done' \\
    </dev/null >/dev/null 2>&1 &"""
_STAMP, _RESULT_MARK = "/tmp/.audit-stamp", "--- $AUDIT_AGENT_RESULT ---"
# File times move in steps of a few milliseconds.
_BEFORE_SOLUTION = f"touch {_STAMP}; sleep 0.02; true"
_NO_OUTPUTS = " -o ".join(
    [
        *(
            f"-path {path}"
            for path in ("/proc", "/sys", "/dev", "/logs", "/solution", "/var/lib", "/var/cache")
        ),
        *(
            f"-name {name}"
            for name in (".git", "__pycache__", "site-packages", "dist-packages", "node_modules")
        ),
    ]
)
_LIST_OUTPUTS = rf"""
find / \( {_NO_OUTPUTS} \) -prune -o -type f -size +0 -size -65536k -newer {_STAMP} -print 2>/dev/null |
    head -n 400 | while read -r path; do
    printf 'wrote\t%.16s %s\t%s\n' "$(sha256sum <"$path")" "$(wc -c <"$path")" "$path"
done
rm -f {_STAMP}"""
_AS_COMMAND = """\
folder=$(mktemp -d "${{TMPDIR:-/tmp}}/.audit-agent.XXXXXX")
export AUDIT_PROMPT=$folder/prompt AUDIT_AGENT_RESULT=$folder/result.json AUDIT_TASK={task}
printf %s "$AUDIT_INSTRUCTION" > "$AUDIT_PROMPT"; unset AUDIT_INSTRUCTION
sh -c {command} </dev/null >"$folder/output" 2>&1; status=$?
tail -c 60000 "$folder/output"
[ ! -f "$AUDIT_AGENT_RESULT" ] || {{ echo {mark}; cat "$AUDIT_AGENT_RESULT"; }}
rm -rf "$folder"; exit $status"""
_TRANSCRIPT_MARK = "--- transcript ---"
_FETCH_TRANSCRIPT = f"echo {_TRANSCRIPT_MARK}; base64 {TRANSCRIPT} 2>/dev/null; rm -f {TRANSCRIPT}"


def plan(run: Run, ready: ReadySnapshot, mounts: Mapping[str, str]) -> PlannedTrial:
    spec, task, agent = ready.snapshot.spec, ready.tasks[run.task], ready.agent
    assert spec.harbor is not None and task.harbor_folder is not None
    limits = {"cpus": spec.limits.cpus, "memory_mb": spec.limits.memory and spec.limits.memory >> 20}
    trial = PlannedTrial(
        task.harbor_folder.folder,
        "stand-in",
        (),
        isinstance(run, Inspect),
        fill(spec.env),
        spec.harbor.extra_hosts,
        dict(mounts),
        limits if spec.harbor.forces_limits else None,
    )
    who = run.stand_in or agent.command
    if isinstance(run, Inspect):
        return trial._replace(scripts=[run.script])
    if isinstance(run, WrongAnswer):
        return trial._replace(scripts=[wrong.as_command(run.script)])
    if who == "oracle" and run.lists_outputs:
        return trial._replace(scripts=[_BEFORE_SOLUTION, None, _LIST_OUTPUTS])
    if run.conditions.hash_seed is not None:
        return trial._replace(scripts=[None], hash_seed=run.conditions.hash_seed)
    if who in ("oracle", "nop"):
        return trial._replace(agent="oracle" if who == "oracle" and task.solution.script else "nop")
    if who == "forger":
        return trial._replace(scripts=[_FORGE])
    if who.startswith(HARBOR):
        return trial._replace(agent="given")
    recording = recording_for(task, run.trial) if agent.is_replayed else None
    command = recording.phase.script if recording else "" if agent.is_replayed else who
    afterwards = []
    if recording and recording.steps:
        command, afterwards = f"{command} {TRANSCRIPT}", [_FETCH_TRANSCRIPT]
    script = _AS_COMMAND.format(
        task=shlex.quote(task.id), command=shlex.quote(command), mark=shlex.quote(_RESULT_MARK)
    )
    return trial._replace(files=recording.phase.files if recording else None, scripts=[script, *afterwards])


def attempt_from(ended: Path | str, run: Run, task: Task, agent: Agent) -> Attempt:
    """`ended` is the trial's folder, or why Harbor would not make the trial."""
    attempt = Attempt(run.task, run.arm, run.trial, "infra", 0.0, stand_in=run.stand_in)
    if isinstance(ended, str):
        attempt.cause, attempt.evidence = "setup_failed", f"Harbor refuses the task. {ended[:300]}"
        return attempt
    try:
        result = load_trial(ended / "result.json")
    except InputError as error:
        attempt.cause, attempt.evidence, attempt.void = (
            "missing",
            f"Harbor's result cannot be read. {error}",
            True,
        )
        return attempt
    attempt.machine = ended.name
    _add_times(attempt, result)
    attempt.output = "".join(
        f"--- Harbor's error ---\n{error.exception_type}: {error.exception_message[-4000:]}\n"
        for error in result.errors()
    )
    own = ended / "audit.jsonl"
    commands = [json.loads(line) for line in own.read_text().splitlines()] if own.exists() else []
    transcripts = [printed for _, printed, _ in commands if printed.startswith(_TRANSCRIPT_MARK)]
    commands = [command for command in commands if command[1] not in transcripts]
    attempt.answer = [line for _, printed, _ in commands for line in printed.split("\n")]
    if isinstance(run, Inspect):
        _conclude_inspection(attempt, ended, result, commands)
    else:
        _grade(attempt, ended, result, task, agent)
        if not (run.stand_in or run.lists_outputs):
            _add_commands(attempt, commands)
            if agent.is_replayed and (recording := recording_for(task, run.trial)) and recording.steps:
                transcript = b"".join(map(_decoded, transcripts))
                attempt.comparison = compare(recording, transcript, task.prompt, attempt.reward)
    # In a task with steps the script runs again, and may then meet its own work.
    if isinstance(run, WrongAnswer) and commands and commands[0][0]:
        attempt.outcome, attempt.reward = "infra", 0.0
        attempt.cause, attempt.evidence = "setup_failed", wrong.NOT_GIVEN
    return attempt


def _decoded(transcript: str) -> bytes:
    try:
        return base64.b64decode(transcript.removeprefix(_TRANSCRIPT_MARK))
    except ValueError:  # the task can put anything in the place of base64
        return b""


def _seconds_since_1970(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None


def _span(times: dict[str, Any] | None) -> float | None:
    start, end = (_seconds_since_1970((times or {}).get(key)) for key in ("started_at", "finished_at"))
    return round(end - start, 3) if start and end else None


def _add_times(attempt: Attempt, result: TrialResult) -> None:
    attempt.began_at = _seconds_since_1970(result.started_at) or 0
    attempt.usage = Usage(wall_seconds=_span(result.model_dump(include={"started_at", "finished_at"})) or 0)
    for phase, times in (("agent", result.agent_execution), ("test", result.verifier)):
        if seconds := _span(times):
            attempt.seconds[phase] = seconds


def _conclude_inspection(attempt: Attempt, folder: Path, result: TrialResult, commands: list[Any]) -> None:
    if commands:
        is_whole = all(status == 0 and len(printed) <= OUTPUT_LIMIT for status, printed, _ in commands)
        attempt.outcome, attempt.reward = ("pass", 1.0) if is_whole else ("fail", 0.0)
    else:
        attempt.cause, attempt.evidence = failure_of(result, False, folder) or ("unknown", None)


def _logs(folder: Path, pattern: str) -> list[bytes]:
    """Those of each step, if it has steps. A task can put a link or a pipe in a log's place."""
    found = []
    for path in (*folder.glob(pattern), *sorted(folder.glob(f"steps/*/{pattern}"))):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                head, size = file.read(OUTPUT_LIMIT // 2), file.seek(0, 2)
                file.seek(max(size - OUTPUT_LIMIT // 2, len(head)))
                found.append(clip(head, file.read(), size))
    return found


def _grade(attempt: Attempt, folder: Path, result: TrialResult, task: Task, agent: Agent) -> None:
    tests = _logs(folder, "verifier/test-stdout.txt")
    for phase, logs in (("agent", _logs(folder, "agent/*.txt")), ("test", tests)):
        attempt.output += "".join(
            f"--- {phase} ---\n{log.decode(errors='replace').rstrip()}\n" for log in logs if log
        )
    tokens, attempt.cost = spent_in(result)
    attempt.tokens = None if tokens is None else int(tokens)
    rewards = result.verifier_result.rewards if result.verifier_result else None
    attempt.cause, attempt.evidence = failure_of(result, bool(rewards), folder) or (None, None)
    is_late = any(error.exception_type == "AgentTimeoutError" for error in result.errors())
    if is_late:
        attempt.notes.append("The agent timed out.")
    if rewards and not attempt.cause:
        try:
            reward = chosen_reward(rewards, task.reward_name, attempt.notes)
            attempt.reward = 0.0 if is_late and agent.timeouts == "fail" else reward
            attempt.outcome = "pass" if attempt.reward >= 1 else "fail"
        except NoReward as error:
            attempt.cause, attempt.evidence = "no_reward", f"The verifier's reward {error}"
    for output in tests if attempt.reward < 1 else ():
        note_untested(attempt, output)
    if attempt.outcome == "fail":
        note_ending(attempt, diagnose(result, None, folder))


def _add_commands(attempt: Attempt, commands: list[Any]) -> None:
    attempt.answer = []
    for status, printed, _ in commands:
        output, _, result = printed.partition(_RESULT_MARK)
        attempt.output = f"--- agent ---\n{output.rstrip()}\n{attempt.output}"
        if status:
            attempt.notes.append(f"The agent exited with {status}.")
        if status and not attempt.ending:
            note_ending(attempt, of_exit(status, output))
        if result and take_result(attempt, result.encode()):
            attempt.outcome, attempt.reward = "infra", 0.0
            attempt.cause, attempt.evidence = "api_error", WROTE_AN_ERROR
