"""What the tools of the common agents do, in the few actions that we can play."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from auditor.agents.recordings.javascript import NotPlain, calls_in_script

SECONDS = 600.0
_LONGEST_WAIT_FOR_KEYS = 60


class Action(NamedTuple):
    kind: Literal["run", "keys", "interrupt", "edit", "show", "unplayable"]
    """Each but the last is a function of the player's."""
    words: tuple[str, ...] = ()
    """The arguments, which depend on the kind.

    They are a command, its folder and what its shell is like; the keys to type; a function for files with its
    arguments; a path and whether its text is shown; or the tool that cannot be played and what it was given.
    """
    seconds: float = SECONDS
    path: str = ""
    """The file that an edit changes."""


class ToolCall(NamedTuple):
    tool: str
    arguments: Any
    agent: str = ""


INSPECT = "inspect"
_CHANGES_NOTHING = frozenset(
    """readmanyfiles readcode glob globfiles ls listdir listdirectory searchproject updateplan think finish
    submit marktaskcomplete completetask returnresult websearch webfetch websearchcall googlewebsearch
    exasearchurls exagetcontent exagetcodecontext bashoutput taskoutput skill activateskill toolsearch
    toolsearchcall exitplanmode enterplanmode tasktracker taskcreate taskupdate tasklist taskget managememory
    savememory memory searchconversationhistory llmcall updatetopic getinternaldocs askuser askuserquestion
    requestuserinput requestcondensation listmcpresources listmcpresourcetemplates readmcpresource wait
    getgoal creategoal updategoal listbackgroundprocesses readbackgroundoutput lsp""".split()  # noqa: SIM905
)
_KEEPS_A_LIST = re.compile(r"(?:read|write|update)?todos?(?:read|write|list)?|tracker[a-z]+")
_READERS = ("read", "readfile")
_SEARCHERS = ("grep", "grepfiles", "grepsearch", "searchfilecontent", "viewimage", "view")
_SHELLS = ("bash", "shell", "shell_command", "exec_command", "run_shell_command", "container.exec")
_SESSIONS = ("Bash", "execute_bash", "terminal")
_EDITORS = ("str_replace_editor", "str_replace_based_edit_tool", "text_editor", "file_editor")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add File|Update File|Move to): (.+)", re.MULTILINE)


def actions_of(call: ToolCall) -> list[Action]:
    given = call.arguments
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    given = given if isinstance(given, dict) else {"input": given}
    name = call.tool.lower().replace("_", "")
    if name in _CHANGES_NOTHING or _KEEPS_A_LIST.fullmatch(name):
        return []
    if name in (*_READERS, *_SEARCHERS):
        with suppress(KeyError):
            return [Action("show", (_path(given), "text" if name in _READERS else "nothing"))]
        return []
    try:
        return list(_actions(call.tool, given, call.agent))
    except (KeyError, TypeError, ValueError, AttributeError, NotPlain):
        return [Action("unplayable", (call.tool, "\n".join(map(str, given.values()))))]


def _text(given: dict[str, Any], *names: str, default: str | None = None) -> str:
    """The first of these arguments that is given. Raises KeyError unless it is text."""
    value = next((given[name] for name in names if given.get(name) is not None), default)
    if not isinstance(value, str) or "\0" in value:
        raise KeyError(names[0])
    return value


def _path(given: dict[str, Any]) -> str:
    return _text(given, "file_path", "path", "filePath", "absolute_path", "dir_path")


def _edit(function: str, path: str, *texts: str) -> Action:
    return Action("edit", (*function.split(), path, *texts), path=path)


def _actions(tool: str, given: dict[str, Any], agent: str) -> Iterator[Action]:
    name = tool.lower()
    if tool == "bash_command":
        seconds = min(_LONGEST_WAIT_FOR_KEYS, max(0, float(given.get("duration") or 1)))
        yield Action("keys", (_text(given, "keystrokes"),), seconds)
    elif tool == "bash_session" and given["action"] != "restart":
        keys = {
            "type": given.get("input"),
            "type_submit": f"{given.get('input') or ''}\n",
            "read": "",
            "interrupt": "C-c",
        }
        yield Action("keys", (_text(keys, given["action"]),), 5)
    elif tool in _SESSIONS or name in _SHELLS:
        yield _command(tool, given, agent)
    elif tool == "python":
        command = f"printf %s {shlex.quote(_text(given, 'code'))} | python3"
        yield Action("run", (command, "", _shell_of(tool, given, agent)))
    elif tool == "exec":
        for inner, arguments in calls_in_script(_text(given, "input", "code")):
            yield from actions_of(ToolCall(inner, arguments, agent))
    elif tool == "write_stdin" and not given.get("chars"):  # it only waits for output
        return
    elif tool == "apply_patch":
        patch = _text(given, "input", "patch")
        yield Action("edit", ("apply_patch", patch), path="\n".join(_PATCHED_FILE.findall(patch)))
    elif name in ("write", "write_file"):
        yield _edit("write", _path(given), _text(given, "content"))
    elif name in ("edit", "edit_file", "replace", "multiedit"):
        for edit in given.get("edits") or [given]:
            is_everywhere = any(map(edit.get, ("replace_all", "replaceAll", "allow_multiple")))
            function = (
                "replace_all" if is_everywhere or edit.get("expected_replacements", 1) > 1 else "replace"
            )
            yield _edit(
                f"loosely {function}" if tool == "replace" else function,
                _path(given),
                _text(edit, "old_string", "oldString"),
                _text(edit, "new_string", "newString"),
            )
    elif tool in _EDITORS:
        yield _editor(given)
    else:
        raise KeyError(tool)


def _shell_of(tool: str, given: dict[str, Any], agent: str) -> str:
    if tool in _SESSIONS:
        return "keeps_folder" if agent == "claude-code" else "keeps_all"
    is_codex = tool in ("exec_command", "shell_command") and given.get("login") is not False
    return "login" if is_codex or agent in (INSPECT, "react") else "new"


def _command(tool: str, given: dict[str, Any], agent: str) -> Action:
    if str(given.get("is_input")).lower() == "true":
        raise KeyError("is_input")
    shell = _shell_of(tool, given, agent)
    match given.get("command"):
        case ["bash" | "/bin/bash", "-c" | "-lc" as options, str(command)]:
            shell = "login" if options == "-lc" else "new"
        case list(words):
            command = shlex.join(words)
        case _:
            command = _text(given, "command", "cmd")
    if given.get("run_in_background") or given.get("is_background"):
        command = f"({command}\n) &"
    # Claude Code and Codex count in milliseconds.
    seconds = float(given.get("timeout_ms") or 0) / 1000 or float(given.get("timeout") or 0) / (
        1000 if tool == "Bash" else 1
    )
    folder = _text(given, "workdir", "dir_path", "directory", default="")
    return Action("run", (command, folder, shell), min(max(SECONDS, seconds), 6 * SECONDS))


def _editor(given: dict[str, Any]) -> Action:
    path = _path(given)
    match given["command"]:
        case "create":
            return _edit("write", path, _text(given, "file_text"))
        case "str_replace":
            return _edit("replace", path, _text(given, "old_str"), _text(given, "new_str", default=""))
        case "insert":
            return _edit(
                "insert", path, str(int(given["insert_line"])), _text(given, "insert_text", "new_str")
            )
        case "view":
            return Action("show", (path, "text"))
    raise KeyError("command")
