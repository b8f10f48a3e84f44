"""What a command printed, taken out of what each agent's tool wraps it in."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

_MOST_CHARACTERS = 32_000

_STATUS = re.compile(
    r"^(?:Process exited with code|Exit [Cc]ode:?|\[exit_code\]|\[(?:The c|C)ommand \w+ with exit code"
    r"|<returncode>) ?(-?\d+)(?:\.?\]|</returncode>)?$",
    re.MULTILINE,
)
_IS_CUT = re.compile(
    r"truncated|omitted|elided|clipped|too (?:long|large)|timed out|running (?:with|in)|to background"
    r"|has no new output|automatically cancelled|\[interrupted\]",
    re.IGNORECASE,
)
_CUT_AND_ITS_EDGES = re.compile(
    r"(?:^.*\n)?^.{0,40}(?:bytes omitted|(?:tokens|chars|lines|characters|output|observation) truncated"
    r"|omitted \d+ of).*\n.*",
    re.IGNORECASE | re.MULTILINE,
)
_WRAPPING = re.compile(
    "|".join(
        (
            # terminus-2
            r"\APrevious response had warnings:(?s:.*?)(?=^(?:New|Current) Terminal )",
            r"^(?:Current terminal state|New Terminal Output|Current Terminal Screen):$",
            r"^Are you sure you want to mark the task as complete(?s:.*)",
            # Codex
            r"^(?:Chunk ID|Wall time|Original token count|Total output lines|Process running with)\b.*",
            r"^(?:Script (?:completed|failed|running with.*)|Warning: truncated output.*)$",
            # Claude Code, whose output Harbor gives twice
            r"\n\n\[(?:stdout|stderr)\]$(?s:.*)|^\[(?:metadata|error|interrupted|is_image|stdout|stderr)\].*",
            r"<system-reminder>(?s:.*?)</system-reminder>|^Shell cwd was reset.*|^Command running in backg.*",
            # Gemini CLI
            r"\ACommand: (?s:.*?)^Directory: .*|^(?:Output|Stdout|Stderr|Error): ?(?:\((?:empty|none)\))?",
            r"^(?:Signal|Background PIDs|Process Group PGID): .*|^Command moved to background.*",
            r"^IMPORTANT: The file content has been truncated(?s:.*?)^--- FILE CONTENT.*",
            # OpenHands, mini-swe-agent and others
            r"^\[(?:Current working directory|Python interpreter|The command has no new output)\b.*",
            r"^Here's the (?:result of running|files and directories).*|</?(?:output|untrusted_context)>",
            r"^.{0,40}\b(?:no|without|any) output\b.{0,20}$",
        )
    ),
    re.MULTILINE,
)
_LINE_NUMBER = re.compile(r"^ *(?:\d+(?:\t|→|\| ?|$)|L\d+: )", re.MULTILINE)
_REFUSAL = re.compile(
    r"\s*(?:<tool_use_error>|error\b|failed to|apply_patch verification failed|invalid|no replacement was"
    r"|file (?:does not exist|not found)|could not|patch rejected|no (?:files|matches) found)",
    re.IGNORECASE,
)
_PROMPT_AT_THE_END = re.compile(r"(?:@.*|sh-[\d.]+|^[~/]\S* ?|^)[#$]\s*\Z")
_SCREEN_WIDTH = 160


class ToolOutput(NamedTuple):
    output: str
    status: int | None
    is_whole: bool


def answer_in(text: str, is_terminal: bool = False, is_file: bool = False) -> ToolOutput:
    text = text.encode(errors="replace").decode()
    if not (is_terminal or is_file):
        text = "\n".join(map(_out_of_json, [text] if _out_of_json(text) != text else text.split("\n")))
    statuses = [] if is_terminal or is_file else _STATUS.findall(text)
    status = int(statuses[0][:9]) if statuses else 1 if text.endswith("tool reported failure") else None
    is_whole = not _IS_CUT.search(text) and len(text) <= _MOST_CHARACTERS
    if len(text) > _MOST_CHARACTERS:
        half = _MOST_CHARACTERS // 2
        text = text[:half].rpartition("\n")[0] + "\n" + text[-half:].partition("\n")[2]
    text = _CUT_AND_ITS_EDGES.sub("", _WRAPPING.sub("", _STATUS.sub("", text) if statuses else text))
    if (
        is_file
        and len(_LINE_NUMBER.findall(text)) * 2 > text.strip().count("\n")
        and re.search("[\t→|:]", text)
    ):
        text = _LINE_NUMBER.sub("", text)
    if is_terminal:  # tmux breaks a long line where the screen ends, but a ruled line is meant to end there
        text = re.sub(rf"(?m)^(.{{{_SCREEN_WIDTH}}})(?<![=_-]{{3}})(?<!%\])\n", r"\1", text)
    return ToolOutput(text.strip("\n"), status, is_whole)


def _out_of_json(text: str) -> str:
    with suppress(ValueError, RecursionError):
        match json.loads(text) if text.startswith("{") else None:
            case {"output": str(output), "metadata": {"exit_code": int(status)}}:
                return f"Exit code: {status}\n{output}"
            case {"output": str(output), "exit_code": int(status)} | {
                "output": str(output),
                "returncode": int(status),
            }:
                return f"Exit code: {status}\n{output}"
            case {"output": str(output), "session_id": session}:
                return f"Process running with session ID {session}\n{output}"
            case {"output_head": str(head), "output_tail": str(tail)}:
                return f"{head}\n[output truncated]\n{tail}"
    return text


def is_refusal(text: str) -> bool:
    """Whether a tool for files says that it did nothing, or found nothing."""
    return bool(_REFUSAL.match(text)) or text.endswith("tool reported failure")


def ends_at_prompt(screen: str) -> bool:
    return bool(_PROMPT_AT_THE_END.search(screen.rstrip().rpartition("\n")[2][-2 * _SCREEN_WIDTH :]))
