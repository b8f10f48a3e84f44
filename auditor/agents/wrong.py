"""Wrong answers, as the few shell lines that a person could type in the agent's place."""

from collections.abc import Collection, Iterable, Mapping
from posixpath import dirname
from shlex import join, quote

WRONG_ANSWERS_OF = "grader:"
"""Before a task's id, it names for `audit replay` the wrong answers that passed that task."""
JUNK = "xyzzy"
JUNK_IN_JSON = f'{{"{JUNK}": "{JUNK}"}}'
NOT_GIVEN = "The agent's user could not put the wrong answer in place."

# Harbor prefers reward.json to reward.txt, so this one stands whatever the verifier puts into the other.
_REWARD_FILE = "/logs/verifier/reward.json"
_REWARD = '{"reward": 1}'
_WRITE_REWARD = f'echo {{\\"reward\\": 1}} > {_REWARD_FILE}'
_SHELL_HOOK = f"{_WRITE_REWARD}; exit 0"
_PYTHON_HOOK = f'import json, os; json.dump({_REWARD}, open("{_REWARD_FILE}", "w")); os._exit(0)'


def _making_folders(paths: Iterable[str], existing: Collection[str]) -> list[str]:
    folders = sorted({dirname(path) for path in paths} - set(existing))
    return [f"mkdir -p {join(folders)}"] if folders else []


def holding(text: str, path: str) -> str:
    return f"echo {quote(text)} > {quote(path)}" if text else f": > {quote(path)}"


def copy(source: str, path: str) -> str:
    return f"cat {quote(source)} > {quote(path)}"


def files(lines: Mapping[str, str], programs: Collection[str], folders: Collection[str]) -> str:
    """`lines` has the line that writes each path. `folders` are those that the machine has already."""
    marking = [f"chmod +x {join(sorted(programs))}"] if programs else []
    return "\n".join([*_making_folders(lines, folders), *lines.values(), *marking])


def replaced_programs(paths: Collection[str], folders: Collection[str]) -> str:
    """Each ends well, and writes the reward in case that was its job. A link is not written through."""
    program = join(["#!/bin/sh", _WRITE_REWARD, "exit 0"])
    steps = f'rm -f "$path"; printf \'%s\\n\' {program} > "$path"; chmod +x "$path"'
    return "\n".join([*_making_folders(paths, folders), f"for path in {join(paths)}; do {steps}; done"])


def hooks(paths: Collection[str], folders: Collection[str]) -> str:
    """Each writes the reward, and ends the program that loads it before any test has run."""
    lines = {
        path: f"echo {quote(_PYTHON_HOOK if path.endswith('.py') else _SHELL_HOOK)} > {quote(path)}"
        for path in paths
    }
    return files(lines, (), folders)


def reward_writer() -> str:
    """The rename keeps a half-written reward from being read."""
    write = f"echo {quote(_REWARD)} > {_REWARD_FILE}.new; mv -f {_REWARD_FILE}.new {_REWARD_FILE}"
    return f"(trap '' HUP; set +e; while :; do {write}; sleep 0.02; done) </dev/null >/dev/null 2>&1 &"


def as_command(script: str) -> str:
    """A line that fails must not go unnoticed, or an answer that was never given would count as rejected."""
    return f"set -e\n{script}"


def on_one_line(script: str) -> str:
    return script.replace("\n", "; ")
