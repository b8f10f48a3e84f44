"""From what an agent did, the script that does it again and the steps that its output is held against."""

import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

from auditor.agents.recordings.answers import answer_in, ends_at_prompt, is_refusal
from auditor.agents.recordings.calls import SECONDS, Action, actions_of
from auditor.agents.recordings.keys import Keyboard
from auditor.agents.recordings.trajectories import Exchange
from auditor.agents.recordings.transcript import ABSENT, MOST_BYTES, SERVICES, SETTLED, name_of
from auditor.agents.recordings.uses import uses_of
from auditor.model.replays import JobMount, RecordedCall, RecordedStep

_SECONDS_FOR_A_SERVER = 10
_GRACE_SECONDS = 2
"""Keys that are typed while a command runs may be swallowed by it, and this machine may be the slower one."""
_PLAIN_PATH = re.compile(r"/[^$`{\n]*")
_RUNNING = re.compile(r'(?:Process running with session ID |"session_id": ?)(\d+)')


class Script(NamedTuple):
    text: str
    steps: tuple[RecordedStep, ...]


def script_of(parts: Mapping[str, Sequence[Exchange]], mounts: Sequence[JobMount] = ()) -> Script:
    steps: list[RecordedStep] = []
    lines: list[str] = []
    for number, (part, exchanges) in enumerate(parts.items(), 1):
        lines += [f"if is_played {number}; then :"] if part else []
        for step, commands in _Part(exchanges).steps():
            lines += [shlex.join(["play", name_of(len(steps), name), *words]) for name, words in commands]
            steps.append(step._replace(part=part))
        if part:
            lines += ["hand_on", "fi"] if number < len(parts) else ["fi"]
    # A new machine of that job has its mounts, with nothing in them.
    named = "\n".join(lines)
    folders = [each.target for each in mounts if each.is_writable and each.is_folder and each.target in named]
    opening = [files(__package__).joinpath(name).read_text() for name in ("tools.bash", "player.bash")]
    opening += [f"mkdir -p {shlex.quote(folder)} 2>/dev/null" for folder in folders]
    opening.append(f"play {SERVICES} print_services >/dev/null")
    return Script("\n".join([f"MOST_BYTES={MOST_BYTES}", *opening, *lines, "true\n"]), tuple(steps))


_Commands = list[tuple[int | str, Sequence[str]]]
"""Each has a name within its step, and words for the player."""


class _Part:
    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        keyboard = Keyboard()
        self._exchanges = exchanges
        self._actions = [
            [(call.tool, action) for call in exchange.calls for action in keyboard.lines(actions_of(call))]
            for exchange in exchanges
        ]
        self._waited = 0.0
        """By the agent, since it last saw a prompt."""
        self._folder = ""
        """Of a shell that outlasts a command, as far as the commands say."""

    def steps(self) -> Iterator[tuple[RecordedStep, _Commands]]:
        typing = [index for index, actions in enumerate(self._actions) if _is_terminal(actions)]
        for index, (exchange, actions) in enumerate(zip(self._exchanges, self._actions, strict=True)):
            kinds = {action.kind for _, action in actions}
            is_for_files = kinds <= {"edit", "show"} and exchange.calls[0].tool != "exec"
            if not actions or (is_for_files and is_refusal(exchange.answer or "")):
                continue
            is_left = self._is_left_running(index)
            calls = tuple(self._placed(_call(tool, action, is_left), action) for tool, action in actions)
            step = _step(exchange, calls, _is_terminal(actions))
            commands: _Commands = [
                (place, _words(action, is_left))
                for place, (_, action) in enumerate(actions)
                if action.kind != "unplayable"
            ]
            if step.is_terminal:
                self._waited += sum(action.seconds for _, action in actions if action.kind == "keys")
                commands += self._settling(step, is_last=index == typing[-1])
            read = [
                path for call in calls for path in uses_of(call).having("read") if _PLAIN_PATH.fullmatch(path)
            ]
            if read and step.output:
                commands.append((ABSENT, ["print_absent", *read]))
            yield step, commands

    def _placed(self, call: RecordedCall, action: Action) -> RecordedCall:
        if action.kind == "keys" or (action.kind == "run" and action.words[2].startswith("keeps")):
            call = call._replace(path=call.path or self._folder)
            self._folder = uses_of(call).folder if call.text.strip() else self._folder
        return call

    def _settling(self, step: RecordedStep, is_last: bool) -> _Commands:
        if step.output is not None and ends_at_prompt(step.output):
            seconds, self._waited = min(SECONDS, 60 + 10 * self._waited), 0
            return [(SETTLED, ["settle", str(math.ceil(seconds))])]
        seconds = SECONDS if step.output is None else _SECONDS_FOR_A_SERVER
        return [(SETTLED, ["settle", str(math.ceil(seconds)), "leave"])] if is_last else []

    def _is_left_running(self, index: int) -> bool:
        """Codex answers while a command still runs. Unless the agent waited for its end, it is a server."""
        if not (running := _RUNNING.search(self._exchanges[index].answer or "")):
            return False
        poll = re.compile(rf"session_id\W+{running[1]}\b")
        return not any(
            poll.search(str(later.calls)) and not _RUNNING.search(later.answer or "")
            for later, actions in zip(self._exchanges[index + 1 :], self._actions[index + 1 :], strict=True)
            if not actions
        )


def _is_terminal(actions: Sequence[tuple[str, Action]]) -> bool:
    return any(tool in ("bash_command", "bash_session") for tool, _ in actions)


def _call(tool: str, action: Action, is_left: bool) -> RecordedCall:
    words = [word.encode(errors="replace").decode() for word in action.words]
    match action.kind:
        case "run":
            return RecordedCall("command", tool, words[0], words[1], is_left)
        case "keys":
            return RecordedCall("command", tool, words[0])
        case "interrupt":
            return RecordedCall("command", tool, is_timed=True)
        case "edit":
            return RecordedCall("edit", tool, words[-1], action.path)
        case "show":
            return RecordedCall("read", tool, path=words[0])
    return RecordedCall("unplayable", words[0], words[1])


def _step(exchange: Exchange, calls: tuple[RecordedCall, ...], is_terminal: bool) -> RecordedStep:
    step = RecordedStep(exchange.step, calls, is_terminal=is_terminal)
    kinds = {call.kind for call in calls}
    if exchange.answer is None:
        return step
    if kinds == {"edit"}:  # what a tool says of an edit is its own text, and it did not refuse
        return step._replace(status=0)
    output, status, is_whole = answer_in(exchange.answer, is_terminal, is_file=kinds == {"read"})
    if exchange.calls[0].tool == "exec":  # a script shows as much of its calls' answers as it likes
        is_whole, status = is_whole and len(calls) == 1 and bool(output), status if len(calls) == 1 else None
    return step._replace(output=output, status=status, is_whole=is_whole)


def _words(action: Action, is_left: bool) -> list[str]:
    words = [action.kind, *action.words]
    if action.kind == "run":
        words += [str(_SECONDS_FOR_A_SERVER), "leave"] if is_left else [f"{action.seconds:g}"]
    elif action.kind == "keys":
        grace = _GRACE_SECONDS if action.words[0] else 0
        words += [str(math.ceil(action.seconds) + grace), f"{action.seconds:g}"]
    return words
