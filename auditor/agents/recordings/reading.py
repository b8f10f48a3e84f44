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
    """By task, in the order in which the trials began."""
    trials = sorted(read_results(path, Selection()).trials, key=lambda it: it.began or 0)
    found = defaultdict(list)
    for trial, calls in _calls_of(trials):
        actions = list(as_commands(action for call in calls for action in actions_of(call)))
        found[trial.task].append(
            Recording(
                phase=Phase(script=f"bash {_SCRIPT}", files={_SCRIPT: script_of(actions)}),
                name=trial.name,
                reward=trial.reward,
                unplayed=tuple(dict.fromkeys(it.words[0] for it in actions if it.kind == "unplayable"))
                or ("no call was recorded",) * (not calls),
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
        transcripts = (transcript_of(it, log) for it in inspect_log.whole_samples(log))
        return {(it.id, f"epoch {it.epoch}"): list(it.calls()) for it in transcripts}

    for trial in (it for it in trials if it.source):
        source = Path(trial.source)
        if source.is_file():
            # In an eval set, a task's name stands before the sample's.
            keys = ((it, trial.name) for it in (trial.task, trial.task.partition("/")[2]))
            yield from [(trial, in_log(source)[it]) for it in keys if it in in_log(source)][:1]
        elif trajectory := trajectory_in(source):
            yield trial, list(atif_calls(trajectory))


def script_of(actions: Iterable[Action]) -> str:
    lines = [files(__package__).joinpath("player.bash").read_text()]
    for action in (it for it in actions if it.kind != "unplayable"):
        has_seconds = action.kind in ("run", "session", "keys")
        lines.append(shlex.join([action.kind, *action.words, *[f"{action.seconds:g}"] * has_seconds]))
    return "\n".join([*lines, "true\n"])
