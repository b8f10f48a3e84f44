"""Codex's own patch format, as writes and replacements."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Literal

_HEADER = re.compile(r"^\*\*\* (Add File|Update File|Delete File): (.+)\n", re.MULTILINE)

_Step = tuple[Literal["run", "write", "replace"], tuple[str, ...]]


class NotAPatch(Exception):
    pass


def actions_of_patch(patch: str, folder: str = "") -> Iterator[_Step]:
    _, *parts = _HEADER.split(patch.partition("*** End Patch")[0])
    if not parts:
        raise NotAPatch
    for how, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        path, lines = posixpath.join(folder, name.strip()), body.splitlines()
        if how == "Add File":
            yield "write", (path, "".join(f"{it[1:]}\n" for it in lines))
        elif how == "Delete File":
            yield "run", (shlex.join(["rm", "--", path]), "")
        else:
            yield from _update(path, lines, folder)


def _update(path: str, lines: list[str], folder: str) -> Iterator[_Step]:
    hunks: list[list[str]] = [[]]
    for line in (it for it in lines if not it.startswith("*** ")):
        if line.startswith("@@"):
            hunks.append([])
        else:
            hunks[-1].append(line or " ")
    for hunk in (it for it in hunks if any(line[0] in "+-" for line in it)):
        old, new = ("".join(f"{it[1:]}\n" for it in hunk if it[0] != other) for other in "+-")
        if not old:
            raise NotAPatch  # nothing says where it goes
        yield "replace", (path, old, new)
    for line in (it for it in lines[:1] if it.startswith("*** Move to: ")):
        target = shlex.quote(posixpath.join(folder, line.removeprefix("*** Move to: ").strip()))
        yield "run", (f'mkdir -p "$(dirname {target})" && mv -- {shlex.quote(path)} {target}', "")
