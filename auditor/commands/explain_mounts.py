"""The trials of a Harbor job whose commands touched one of its writable mounts. Nothing is run."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from auditor.agents.recordings.harbor_job import mounts_of
from auditor.agents.recordings.reading import recordings_of
from auditor.agents.recordings.uses import uses_of
from auditor.errors import InputError
from auditor.model.replays import JobMount, RecordedCall
from auditor.model.suite import Recording
from auditor.scoring.results import ReportedTrial
from reports.wording import listed

_VERBS = {"read": "read", "written": "wrote", "listed": "looked at", "named": "named"}


class Touches(NamedTuple):
    trial: ReportedTrial
    clause: str


def touches_of(trials: Iterable[ReportedTrial]) -> Iterator[Touches]:
    by_job: dict[Path, list[JobMount]] = {}
    for trial in trials:
        folder = Path(trial.source)
        if trial.source and folder.parent not in by_job:
            mounts = mounts_of(folder) if (folder / "result.json").is_file() else ()
            by_job[folder.parent] = [mount for mount in mounts if mount.is_writable]
        if not (trial.source and (shared := by_job[folder.parent])):
            continue
        recordings = []
        with suppress(InputError):  # one broken trajectory must not cost the explanation of the others
            recordings = [recording for _, recording in recordings_of([trial])]
        if not recordings:
            targets = listed([mount.target for mount in shared], 3)
            yield Touches(trial, f"may have used {targets}: it has no trajectory that would tell")
        elif clause := _clause(recordings[0], shared):
            yield Touches(trial, clause)


def _clause(recording: Recording, shared: list[JobMount]) -> str:
    first_steps: dict[tuple[str, str], int] = {}
    for step in recording.steps:
        for call in step.calls:
            for touch in _touches(call, shared):
                first_steps.setdefault(touch, step.number)
    understood = {path for role, path in first_steps if role != "named"}
    told = [(role, path) for role, path in first_steps if role != "named" or path not in understood]
    ranked = sorted(told, key=lambda touch: list(_VERBS).index(touch[0]))
    return listed([f"{_VERBS[role]} {path} in step {first_steps[role, path]}" for role, path in ranked], 4)


def _touches(call: RecordedCall, shared: list[JobMount]) -> Iterator[tuple[str, str]]:
    for mount in shared:
        used = [(role, path) for role, path in uses_of(call).paths if mount.holds(path)]
        # A program that the agent writes may name a path where no shell would see it.
        named = re.findall(
            rf"(?<![\w./~-]){re.escape(mount.target)}(?![\w.-])[\w./*-]*", f"{call.path} {call.text}"
        )
        yield from used or (("named", path) for path in named)
