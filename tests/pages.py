"""Run the commands of a Markdown page as a reader would: in order, in one shell.

Each command in a ```sh block must exit with 0, or as its comment says: `audit demo  # exits with 1`.
A ```text block right after it shows output: each of its lines must be printed, with ... for any text.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

_BLOCK = re.compile(r"^```sh\n(.*?)^```\n(?:\s*^```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)
_STATUS = re.compile(r"#.*\bexits with (\d+)")


class Block(NamedTuple):
    commands: list[str]
    shown: str


def blocks_of(page: Path, section: str | None = None) -> list[Block]:
    """All of them, or those under the heading `## section`."""
    text = page.read_text()
    if section:
        _, text = text.split(f"\n## {section}\n")
        text = text.partition("\n## ")[0]
    return [Block(_commands(script), shown) for script, shown in _BLOCK.findall(text)]


def _commands(script):
    commands, pending = [], ""
    for line in script.splitlines(keepends=True):
        pending += line
        # The shell knows where a command ends. Of an open here-document it only warns.
        complaint = subprocess.run(["bash", "-n"], input=pending, capture_output=True, text=True).stderr
        if not complaint and not line.endswith("\\\n"):
            commands.append(pending.strip())
            pending = ""
    assert not pending, f"This command does not parse:\n{pending}"
    return [command for command in commands if command and not command.startswith("#")]


def run_blocks(blocks: list[Block], folder: Path, env: dict[str, str] | None = None) -> list[str]:
    """Returns what each block printed. `audit` is the one under test, unless `env` sets PATH."""
    commands = [command for block in blocks for command in block.commands]
    assert commands, "The page has no commands."
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as scratch:
        logs = [Path(scratch, str(number)) for number in range(len(commands))]
        script = "".join(map(_checked, commands, logs))
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=folder,
            env=os.environ | {"PATH": path} | (env or {}),
            stdin=subprocess.DEVNULL,
            timeout=900,
        )
        outputs = [log.read_text() for log in logs if log.exists()]
    last = commands[len(outputs) - 1]
    assert done.returncode == 0, f"This did not exit with {_status_of(last)}:\n{last}\n{outputs[-1]}"
    remaining = iter(outputs)
    printed = ["".join(next(remaining) for _ in block.commands) for block in blocks]
    for block, output in zip(blocks, printed, strict=True):
        _check_shown(block.shown, output)
    return printed


def _status_of(command):
    match = _STATUS.search(command)
    return int(match[1]) if match else 0


def _checked(command, log):
    return f"{{ {command}\n}} > {shlex.quote(str(log))} 2>&1; [ $? = {_status_of(command)} ] || exit 1\n"


def _check_shown(shown, output):
    """Spacing is ignored, so that a page may wrap long lines."""
    assert "Traceback" not in output, output
    flat = " ".join(output.split())
    for line in shown.splitlines():
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
        assert re.search(pattern, flat), f"The page shows:\n{line}\nbut the output is:\n{output}"
