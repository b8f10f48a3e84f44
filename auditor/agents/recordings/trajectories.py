"""The tool calls and their answers in an ATIF trajectory, and in a sample of an Inspect log."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from auditor.agents.recordings.calls import INSPECT, ToolCall
from auditor.scoring.readers.files import Foreign, load, validated

_PLACES = ("agent/trajectory.json", "artifacts/trajectory.json")
_FENCED_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)
# OpenHands writes a call in this form for a model that has no tool calls.
_FUNCTION = re.compile(r"<function=([^>]*)>(.*?)(?:</function>|$)", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^>]*)>\n?(.*?)</parameter>", re.DOTALL)
_DELEGATES = ("Task", "Agent")
_KEYS_IN_XML = re.compile(r"<keystrokes(?:\s+duration=.([\d.]+).)?[^>]*>(.*?)</keystrokes>", re.DOTALL)
_REJECTED = "Previous response had parsing errors"


class Exchange(NamedTuple):
    """Calls, and the one answer that the agent got to them, if that was recorded."""

    step: int
    calls: list[ToolCall]
    answer: str | None = None


LOST = Exchange(0, [ToolCall("a part of the trajectory that is missing", {})])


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
    step_id: int | None = None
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


def atif_exchanges(path: Path, seen: set[Path] | None = None) -> Iterator[Exchange]:
    """A reference to another file is followed only within the same folder."""
    seen = seen if seen is not None else set()
    if path not in seen:
        seen.add(path)
        yield from _exchanges(load(_Trajectory, path), path.parent, seen) if path.is_file() else [LOST]


def _exchanges(trajectory: _Trajectory, folder: Path, seen: set[Path]) -> Iterator[Exchange]:
    embedded = {subagent.trajectory_id: subagent for subagent in trajectory.subagent_trajectories or ()}
    has_inline_subagents = any((step.extra or {}).get("is_sidechain") for step in trajectory.steps)
    for number, step in enumerate(trajectory.steps, 1):
        if step.is_copied_context:
            continue
        results = step.observation.results if step.observation else []
        references = [reference for result in results for reference in result.subagent_trajectory_ref or ()]
        for calls, answer in _answered(step, results, trajectory.agent.name):
            is_followed = calls[0].tool in _DELEGATES and bool(references or has_inline_subagents)
            if not (is_followed or (answer or "").startswith(("<tool_use_error>", _REJECTED))):
                yield Exchange(step.step_id or number, calls, answer)
        for reference in references:
            if reference.trajectory_id in embedded:
                yield from _exchanges(embedded.pop(reference.trajectory_id), folder, seen)
            else:
                yield from atif_exchanges(folder / Path(reference.trajectory_path or "").name, seen)
    for unplaced in embedded.values():
        yield from _exchanges(unplaced, folder, seen)
    if trajectory.continued_trajectory_ref:
        yield from atif_exchanges(folder / Path(trajectory.continued_trajectory_ref).name, seen)


def _answered(step: _Step, results: list[_Result], agent: str) -> list[tuple[list[ToolCall], str | None]]:
    calls = [ToolCall(call.function_name, call.arguments, agent) for call in step.tool_calls or ()]
    if step.source == "agent" and not calls and isinstance(step.message, str):
        calls = [ToolCall(*call, agent) for call in _calls_in_text(agent, step.message)]
    answers = [_text_of(result.content) for result in results]
    is_terminus = agent.startswith("terminus") and step.source == "agent"
    if is_terminus or any(call.tool == "bash_command" for call in calls):
        # One screen answers all the keys. A reply without keys gets one too, which may hold late output.
        if not any(call.tool == "bash_command" for call in calls):
            calls.append(ToolCall("bash_command", {"keystrokes": "", "duration": 0.01}, agent))
        return [(calls, "\n".join(filter(None, answers)) or None)]
    by_id = {result.source_call_id: answer for result, answer in zip(results, answers, strict=True)}
    ids = [call.tool_call_id for call in step.tool_calls or ()]
    if len(set(ids)) == len(calls) and not by_id.keys().isdisjoint(ids):
        answers = list(map(by_id.get, ids))
    elif len(answers) != len(calls):
        answers = [None] * len(calls)
    return [([call], answer) for call, answer in zip(calls, answers, strict=True)]


def _text_of(content: Any) -> str | None:
    if isinstance(content, list):
        return "\n".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else None


def _calls_in_text(agent: str, message: str) -> list[tuple[str, Any]]:
    """These agents may write their commands into their message."""
    if agent == "mini-swe-agent" and len(commands := _FENCED_COMMAND.findall(message)) == 1:
        return [("bash", {"command": commands[0]})]
    if agent.startswith("terminus"):
        return _keys_in_reply(message)
    return [(tool, dict(_PARAMETER.findall(body))) for tool, body in _FUNCTION.findall(message)]


def _keys_in_reply(message: str) -> list[tuple[str, Any]]:
    # Harbor writes a reply that it has understood in this form, with its keys as calls.
    if "keystrokes" not in message or message.startswith(("Analysis: ", "Plan: ")):
        return []
    if typed := _KEYS_IN_XML.findall(message):
        return [("bash_command", {"keystrokes": keys, "duration": seconds}) for seconds, keys in typed]
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        reply = json.loads(message[message.index("{") : message.rindex("}") + 1])
        is_accepted = "analysis" in reply and "plan" in reply
        return [("bash_command", command) for command in reply["commands"]] if is_accepted else []
    return [("a reply that cannot be read", {})]


class _InspectCall(Foreign):
    id: str = ""
    function: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class _Message(Foreign):
    tool_calls: list[_InspectCall] | None = None
    tool_call_id: Any = None
    content: Any = None
    error: Any = None


class Transcript(Foreign):
    id: str
    epoch: int = 1
    messages: list[_Message] = Field(default_factory=list)
    attachments: dict[str, str] = Field(default_factory=dict)

    def exchanges(self) -> Iterator[Exchange]:
        """A step is a message, counted from 1."""
        for number, message in enumerate(self.messages, 1):
            # A model may use an id again in a later turn.
            replies = self.messages[number : number + len(message.tool_calls or ())]
            for call in message.tool_calls or ():
                arguments = {name: self._whole(value) for name, value in call.arguments.items()}
                reply = next((reply for reply in replies if reply.tool_call_id == call.id), None)
                answer = self._answer(reply.content) if reply and not reply.error else None
                yield Exchange(number, [ToolCall(call.function, arguments, INSPECT)], answer)

    def _answer(self, content: Any) -> str | None:
        return _text_of(self._whole(_text_of(content)))

    def _whole(self, value: Any) -> Any:
        """A log stores a long text as an attachment, and leaves only a reference in its place."""
        is_reference = isinstance(value, str) and value.startswith("attachment://")
        return self.attachments.get(value.removeprefix("attachment://")) if is_reference else value


def transcript_of(sample: Any, path: Path) -> Transcript:
    return validated(Transcript, sample, f"{path}, a sample")
