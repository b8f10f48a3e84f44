"""Codex's own patch format, as writes and replacements."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Literal

_HEADER = re.compile(r"^\*\*\* (Add File|Update File|Delete File): (.+)\n", re.MULTILINE)

_PatchAction = tuple[Literal["run", "write", "replace"], tuple[str, ...]]


class NotAPatch(Exception):
    pass


def actions_of_patch(patch: str, folder: str = "") -> Iterator[_PatchAction]:
    _, *parts = _HEADER.split(patch.partition("*** End Patch")[0])
    if not parts:
        raise NotAPatch
    for how, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        path, lines = posixpath.join(folder, name.strip()), body.splitlines()
        if how == "Add File":
            yield "write", (path, "".join(f"{line[1:]}\n" for line in lines))
        elif how == "Delete File":
            yield "run", (shlex.join(["rm", "--", path]), "")
        else:
            yield from _update(path, lines, folder)


def _update(path: str, lines: list[str], folder: str) -> Iterator[_PatchAction]:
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
        yield "replace", (path, old, new)
    if lines and lines[0].startswith("*** Move to: "):
        target = shlex.quote(posixpath.join(folder, lines[0].removeprefix("*** Move to: ").strip()))
        yield "run", (f'mkdir -p "$(dirname {target})" && mv -- {shlex.quote(path)} {target}', "")
