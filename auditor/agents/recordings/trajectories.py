"""The tool calls in an ATIF trajectory, and in a sample of an Inspect log."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from auditor.agents.recordings.calls import ToolCall
from auditor.scoring.readers.files import Foreign, load, validated

_PLACES = ("agent/trajectory.json", "artifacts/trajectory.json")
_FENCED_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)
# OpenHands writes a call in this form for a model that has no tool calls.
_FUNCTION = re.compile(r"<function=([^>]*)>(.*?)(?:</function>|$)", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^>]*)>\n?(.*?)</parameter>", re.DOTALL)
_DELEGATES = ("Task", "Agent")
_LOST = ToolCall("a part of the trajectory that is missing", {})


class _ToolCall(Foreign):
    tool_call_id: str = ""
    function_name: str
    arguments: Any = None


class _Reference(Foreign):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class _Result(Foreign):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: list[_Reference] | None = None


class _Observation(Foreign):
    results: list[_Result] = Field(default_factory=list)


class _Step(Foreign):
    source: str = ""
    message: Any = ""
    tool_calls: list[_ToolCall] | None = None
    observation: _Observation | None = None
    is_copied_context: bool | None = None
    extra: dict[str, Any] | None = None


class _Agent(Foreign):
    name: str = ""


class _Trajectory(Foreign):
    trajectory_id: str | None = None
    agent: _Agent = Field(default_factory=_Agent)
    steps: list[_Step]
    continued_trajectory_ref: str | None = None
    subagent_trajectories: list["_Trajectory"] | None = None


def trajectory_in(trial: Path) -> Path | None:
    return next((path for place in _PLACES if (path := trial / place).is_file()), None)


def atif_calls(path: Path, seen: set[Path] | None = None) -> Iterator[ToolCall]:
    """Yield a trajectory's calls. A reference to another file is followed only within the same folder."""
    seen = seen if seen is not None else set()
    if path not in seen:
        seen.add(path)
        yield from _calls(load(_Trajectory, path), path.parent, seen) if path.is_file() else [_LOST]


def _calls(trajectory: _Trajectory, folder: Path, seen: set[Path]) -> Iterator[ToolCall]:
    embedded = {subagent.trajectory_id: subagent for subagent in trajectory.subagent_trajectories or ()}
    has_inline_subagents = any((step.extra or {}).get("is_sidechain") for step in trajectory.steps)
    for step in trajectory.steps:
        if step.is_copied_context:
            continue
        results = step.observation.results if step.observation else []
        refused = {
            result.source_call_id for result in results if str(result.content).startswith("<tool_use_error>")
        }
        references = [reference for result in results for reference in result.subagent_trajectory_ref or ()]
        for call in step.tool_calls or ():
            is_followed = call.function_name in _DELEGATES and bool(references or has_inline_subagents)
            if not (is_followed or call.tool_call_id in refused):
                yield ToolCall(call.function_name, call.arguments)
        if step.source == "agent" and not step.tool_calls and isinstance(step.message, str):
            yield from _calls_in_text(trajectory.agent.name, step.message)
        for reference in references:
            if reference.trajectory_id in embedded:
                yield from _calls(embedded.pop(reference.trajectory_id), folder, seen)
            else:
                yield from atif_calls(folder / Path(reference.trajectory_path or "").name, seen)
    for unplaced in embedded.values():
        yield from _calls(unplaced, folder, seen)
    if trajectory.continued_trajectory_ref:
        yield from atif_calls(folder / Path(trajectory.continued_trajectory_ref).name, seen)


def _calls_in_text(agent: str, message: str) -> list[ToolCall]:
    """These agents may write their commands into their message."""
    if agent == "mini-swe-agent" and len(commands := _FENCED_COMMAND.findall(message)) == 1:
        return [ToolCall("bash", {"command": commands[0]})]
    if agent.startswith("terminus") and "keystrokes" in message:
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            reply = json.loads(message[message.index("{") : message.rindex("}") + 1])
            return [ToolCall("bash_command", command) for command in reply["commands"]]
        return [ToolCall("a reply that cannot be read", {})]
    return [ToolCall(tool, dict(_PARAMETER.findall(body))) for tool, body in _FUNCTION.findall(message)]


class _InspectCall(Foreign):
    function: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class _Message(Foreign):
    tool_calls: list[_InspectCall] | None = None


class Transcript(Foreign):
    id: str
    epoch: int = 1
    messages: list[_Message] = Field(default_factory=list)
    attachments: dict[str, str] = Field(default_factory=dict)

    def calls(self) -> Iterator[ToolCall]:
        for message in self.messages:
            for call in message.tool_calls or ():
                arguments = {name: self._whole(value) for name, value in call.arguments.items()}
                yield ToolCall(call.function, arguments)

    def _whole(self, value: Any) -> Any:
        """A log stores a long argument as an attachment, and leaves only a reference in the call."""
        is_reference = isinstance(value, str) and value.startswith("attachment://")
        return self.attachments.get(value.removeprefix("attachment://")) if is_reference else value


def transcript_of(sample: Any, path: Path) -> Transcript:
    return validated(Transcript, sample, f"{path}, a sample")
