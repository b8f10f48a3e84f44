"""What the tools of the common agents do, in the few actions that we can play."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

_SECONDS = 600.0

_PATCH_HEADER = re.compile(r"^\*\*\* (Add File|Update File|Delete File): (.+)\n", re.MULTILINE)


class Action(NamedTuple):
    kind: Literal["run", "session", "keys", "write", "replace", "replace_all", "insert", "unplayable"]
    """`run` starts a new shell. `session` keeps the folder and the variables of the last command."""
    words: tuple[str, ...] = ()
    """The arguments, which depend on the kind.

    They are a command and its folder, the keys to type, a path and its text, a path with the old text and
    the new, or the name of the tool that cannot be played.
    """
    seconds: float = _SECONDS


class ToolCall(NamedTuple):
    tool: str
    arguments: Any


_CHANGES_NOTHING = frozenset(
    """read read_file read_many_files read_code view view_image glob glob_files grep grep_files grep_search ls
    list_directory search_file_content search_project todowrite todoread write_todos update_plan
    task_tracker think
    finish submit mark_task_complete return_result websearch webfetch web_search web_search_call web_fetch
    google_web_search exa_search_urls exa_get_content exa_get_code_context bashoutput taskoutput skill
    activate_skill toolsearch exitplanmode enterplanmode taskcreate taskupdate tasklist manage_memory
    search_conversation_history llm_call""".split()  # noqa: SIM905
)
_SHELLS = ("bash", "shell", "shell_command", "exec_command", "run_shell_command", "container.exec")
_SESSIONS = ("Bash", "execute_bash", "terminal")
_EDITORS = ("str_replace_editor", "str_replace_based_edit_tool", "text_editor", "file_editor")
_PATCH_IN_A_COMMAND = re.compile(
    r"\s*apply_patch\s[^\n]*\n?(\*\*\* Begin Patch.*\*\*\* End Patch)\W*\w*\s*", re.DOTALL
)


def actions_of(call: ToolCall) -> list[Action]:
    given = call.arguments
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if call.tool.lower() in _CHANGES_NOTHING:
        return []
    try:
        return list(_actions(call.tool, given if isinstance(given, dict) else {"input": given}))
    except (KeyError, TypeError, ValueError, NotAPatch):
        return [Action("unplayable", (call.tool,))]


def _text(given: dict[str, Any], *names: str, default: str | None = None) -> str:
    """The first of these arguments that is given. Raises KeyError unless it is text."""
    value = next((given[name] for name in names if given.get(name) is not None), default)
    if not isinstance(value, str) or "\0" in value:
        raise KeyError(names[0])
    return value


def _path(given: dict[str, Any]) -> str:
    return _text(given, "file_path", "path", "filePath")


def _actions(tool: str, given: dict[str, Any]) -> Iterator[Action]:
    name = tool.lower()
    if tool == "bash_command":
        yield Action("keys", (_text(given, "keystrokes"),), float(given.get("duration") or 1))
    elif tool == "bash_session" and given["action"] != "restart":
        keys = {
            "type": given.get("input"),
            "type_submit": f"{given.get('input') or ''}\n",
            "read": "",
            "interrupt": "C-c",
        }
        yield Action("keys", (_text(keys, given["action"]),), 5)
    elif tool in _SESSIONS or name in _SHELLS:
        yield from _command(tool, given)
    elif tool == "python":
        yield Action("run", (f"printf %s {shlex.quote(_text(given, 'code'))} | python3", ""))
    elif tool == "write_stdin" and not given.get("chars"):  # it only waits for output
        return
    elif tool == "apply_patch":
        yield from _actions_of_patch(_text(given, "input", "patch"))
    elif name in ("write", "write_file"):
        yield Action("write", (_path(given), _text(given, "content")))
    elif name in ("edit", "edit_file", "replace", "multiedit"):
        for edit in given.get("edits") or [given]:
            words = (
                _path(given),
                _text(edit, "old_string", "oldString"),
                _text(edit, "new_string", "newString"),
            )
            is_everywhere = edit.get("replace_all") or edit.get("expected_replacements", 1) > 1
            yield Action("replace_all" if is_everywhere else "replace", words)
    elif tool in _EDITORS:
        yield from _editor(given)
    else:
        raise KeyError(tool)


def _command(tool: str, given: dict[str, Any]) -> Iterator[Action]:
    if str(given.get("is_input")).lower() == "true":
        raise KeyError("is_input")
    listed = given.get("command")
    command = shlex.join(listed) if isinstance(listed, list) else _text(given, "command", "cmd")
    folder = _text(given, "workdir", "dir_path", default="")
    patch = listed[-1] if isinstance(listed, list) and "apply_patch" in listed[:1] else None
    if (found := _PATCH_IN_A_COMMAND.fullmatch(listed[-1] if isinstance(listed, list) else command)) or patch:
        yield from _actions_of_patch(found[1] if found else patch or "", folder)
        return
    if re.search(r"(^|[;&|]\s*)apply_patch\b", command, re.MULTILINE):
        raise KeyError("apply_patch")
    if given.get("run_in_background") or given.get("is_background"):
        command = f"({command}\n) &"
    # Claude Code and Codex count in milliseconds.
    seconds = float(given.get("timeout_ms") or 0) / 1000 or float(given.get("timeout") or 0) / (
        1000 if tool == "Bash" else 1
    )
    yield Action(
        "session" if tool in _SESSIONS else "run",
        (command, folder),
        min(max(seconds, _SECONDS), 6 * _SECONDS),
    )


def _editor(given: dict[str, Any]) -> Iterator[Action]:
    command = given["command"]
    if command == "create":
        yield Action("write", (_path(given), _text(given, "file_text")))
    elif command == "str_replace":
        yield Action("replace", (_path(given), _text(given, "old_str"), _text(given, "new_str", default="")))
    elif command == "insert":
        yield Action(
            "insert", (_path(given), str(int(given["insert_line"])), _text(given, "insert_text", "new_str"))
        )
    elif command != "view":
        raise KeyError(command)


class NotAPatch(Exception):
    """The text is not a patch that can be played."""


def _actions_of_patch(patch: str, folder: str = "") -> Iterator[Action]:
    """Turn a patch in Codex's own format into writes and replacements."""
    _, *parts = _PATCH_HEADER.split(patch.partition("*** End Patch")[0])
    if not parts:
        raise NotAPatch
    for how, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        path, lines = posixpath.join(folder, name.strip()), body.splitlines()
        if how == "Add File":
            yield Action("write", (path, "".join(f"{line[1:]}\n" for line in lines)))
        elif how == "Delete File":
            yield Action("run", (shlex.join(["rm", "--", path]), ""))
        else:
            yield from _actions_of_update(path, lines, folder)


def _actions_of_update(path: str, lines: list[str], folder: str) -> Iterator[Action]:
    hunks: list[list[str]] = [[]]
    for line in lines:
        if line.startswith("*** "):
            continue
        if line.startswith("@@"):
            hunks.append([])
        else:
            hunks[-1].append(line or " ")
    for hunk in hunks:
        if not any(line[0] in "+-" for line in hunk):
            continue
        old, new = ("".join(f"{line[1:]}\n" for line in hunk if line[0] != other) for other in "+-")
        if not old:
            raise NotAPatch  # nothing says where it goes
        yield Action("replace", (path, old, new))
    if lines and lines[0].startswith("*** Move to: "):
        target = shlex.quote(posixpath.join(folder, lines[0].removeprefix("*** Move to: ").strip()))
        yield Action("run", (f'mkdir -p "$(dirname {target})" && mv -- {shlex.quote(path)} {target}', ""))
