"""From a harness's results to a recording of each trial, which a machine can play."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from auditor.agents.recordings.harbor_job import mounts_of, parts_of
from auditor.agents.recordings.script import script_of
from auditor.agents.recordings.trajectories import Exchange, transcript_of
from auditor.errors import InputError
from auditor.model.replays import JobMount
from auditor.model.suite import Phase, Recording
from auditor.scoring.readers import inspect_log, read_results
from auditor.scoring.results import ReportedTrial, Selection

_SCRIPT = "/tmp/.audit-replay"


def read_recordings(path: Path) -> dict[str, list[Recording]]:
    """Read each task's recordings, in the order in which its trials began."""
    trials = sorted(read_results(path, Selection()).trials, key=lambda trial: trial.began or 0)
    found = defaultdict(list)
    for trial, recording in recordings_of(trials):
        found[trial.task].append(recording)
    if not found:
        raise InputError(
            f"{path} records no agent's calls. "
            "Give a Harbor job whose trials have agent/trajectory.json, or an Inspect log."
        )
    return dict(found)


def recordings_of(trials: Iterable[ReportedTrial]) -> Iterator[tuple[ReportedTrial, Recording]]:
    """Of those trials that have one."""

    @cache
    def in_log(log: Path) -> dict[tuple[str, str], list[Exchange]]:
        transcripts = (transcript_of(sample, log) for sample in inspect_log.whole_samples(log))
        return {
            (transcript.id, f"epoch {transcript.epoch}"): list(transcript.exchanges())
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
                    yield trial, _recording(trial, {"": in_log(source)[sample, trial.name]})
                    break
        elif parts := parts_of(source):
            yield trial, _recording(trial, parts, mounts_of(source))


def _recording(
    trial: ReportedTrial, parts: dict[str, list[Exchange]], mounts: tuple[JobMount, ...] = ()
) -> Recording:
    script = script_of(parts, mounts)
    unplayed = [call.tool for step in script.steps for call in step.calls if call.kind == "unplayable"]
    return Recording(
        phase=Phase(script=f"bash {_SCRIPT}", files={_SCRIPT: script.text}),
        name=trial.name,
        reward=trial.reward,
        unplayed=tuple(dict.fromkeys(unplayed)) if any(parts.values()) else ("no call was recorded",),
        steps=script.steps,
        mounts=mounts,
    )
