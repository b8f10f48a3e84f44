"""What a trial's folder in a Harbor job says of its agent: its trajectories, and the mounts that it had."""

import posixpath
from pathlib import Path
from typing import Any

from pydantic import Field

from auditor.agents.recordings.trajectories import LOST, Exchange, atif_exchanges, trajectory_in
from auditor.model.replays import JobMount
from auditor.scoring.readers.files import Foreign, load


class _Config(Foreign):
    environment: Any = None
    agent: dict[str, Any] = Field(default_factory=dict)


class _Step(Foreign):
    step_name: str = ""


class _Trial(Foreign):
    config: _Config = Field(default_factory=_Config)
    step_results: list[_Step] | None = None


def parts_of(trial: Path) -> dict[str, list[Exchange]]:
    """By the name of each of the task's steps, in order. A task without steps has one part, with no name."""
    result = load(_Trial, trial / "result.json")
    found = {
        step.step_name: trajectory_in(trial / "steps" / Path(step.step_name).name)
        for step in result.step_results or ()
    }
    if not any(found.values()):
        return {"": list(atif_exchanges(path))} if (path := trajectory_in(trial)) else {}
    parts, earlier = {}, list[Exchange]()
    for name, path in found.items():
        exchanges = list(atif_exchanges(path)) if path else [LOST]
        # An agent that resumes its session writes the earlier steps into its trajectory again.
        is_repeated = [old.calls for old in earlier] == [new.calls for new in exchanges[: len(earlier)]]
        is_resumed = is_repeated and result.config.agent.get("resume_trajectory")
        parts[name], earlier = exchanges[len(earlier) :] if is_resumed else exchanges, exchanges
    return parts


def mounts_of(trial: Path) -> tuple[JobMount, ...]:
    """Those that the job gives each trial. Harbor's own, for a trial's logs, are not among them."""
    for environment in (
        load(_Trial, trial / "result.json").config.environment,
        load(_Config, trial.parent / "config.json").environment,
    ):
        match environment:
            case {"mounts": [_, *_] as given} | {"mounts_json": [_, *_] as given}:  # the older name
                return tuple(filter(None, map(_mount, given)))
    return ()


def _mount(given: Any) -> JobMount | None:
    if isinstance(given, str):
        source, target, options, *_ = [*given.split(":"), "", ""]
        given = {"source": source, "target": target, "read_only": "ro" in options.split(",")}
    match given:
        case {"target": str(target)} if target.startswith("/") and given.get("type") != "tmpfs":
            target = posixpath.normpath(target)
            is_writable = not given.get("read_only") and given.get("type") != "image"
            # The job may come from another host, so only the name can tell a file from a folder.
            return JobMount(target, is_writable, is_folder=not posixpath.splitext(target)[1])
    return None
