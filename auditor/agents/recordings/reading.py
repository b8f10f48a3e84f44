"""From a harness's results to a recording of each trial, which a machine can play."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path

from auditor.agents.recordings.calls import Action, ToolCall, actions_of
from auditor.agents.recordings.keys import as_commands
from auditor.agents.recordings.trajectories import atif_calls, trajectory_in, transcript_of
from auditor.errors import InputError
from auditor.model.suite import Phase, Recording
from auditor.scoring.readers import inspect_log, read_results
from auditor.scoring.results import ReportedTrial, Selection

_SCRIPT = "/tmp/.audit-replay"


def read_recordings(path: Path) -> dict[str, list[Recording]]:
    """Read each task's recordings, in the order in which its trials began."""
    trials = sorted(read_results(path, Selection()).trials, key=lambda trial: trial.began or 0)
    found = defaultdict(list)
    for trial, calls in _calls_of(trials):
        actions = list(as_commands(action for call in calls for action in actions_of(call)))
        unplayed = [action.words[0] for action in actions if action.kind == "unplayable"]
        if not calls:
            unplayed = ["no call was recorded"]
        found[trial.task].append(
            Recording(
                phase=Phase(script=f"bash {_SCRIPT}", files={_SCRIPT: script_of(actions)}),
                name=trial.name,
                reward=trial.reward,
                unplayed=tuple(dict.fromkeys(unplayed)),
            )
        )
    if not found:
        raise InputError(
            f"{path} records no agent's calls. "
            "Give a Harbor job whose trials have agent/trajectory.json, or an Inspect log."
        )
    return dict(found)


def _calls_of(trials: list[ReportedTrial]) -> Iterator[tuple[ReportedTrial, list[ToolCall]]]:
    @cache
    def in_log(log: Path) -> dict[tuple[str, str], list[ToolCall]]:
        transcripts = (transcript_of(sample, log) for sample in inspect_log.whole_samples(log))
        return {
            (transcript.id, f"epoch {transcript.epoch}"): list(transcript.calls())
            for transcript in transcripts
        }

    for trial in trials:
        if not trial.source:
            continue
        source = Path(trial.source)
        if source.is_file():
            # In an eval set, a task's name stands before the sample's.
            for sample in (trial.task, trial.task.partition("/")[2]):
                if (sample, trial.name) in in_log(source):
                    yield trial, in_log(source)[sample, trial.name]
                    break
        elif trajectory := trajectory_in(source):
            yield trial, list(atif_calls(trajectory))


def script_of(actions: Iterable[Action]) -> str:
    lines = [files(__package__).joinpath("player.bash").read_text()]
    for action in actions:
        if action.kind == "unplayable":
            continue
        words = [action.kind, *action.words]
        if action.kind in ("run", "session", "keys"):
            words.append(f"{action.seconds:g}")
        lines.append(shlex.join(words))
    return "\n".join([*lines, "true\n"])
