"""Name paths over PATH_MAX to a shell's tools, by first entering their folders in steps."""

from collections.abc import Callable, Iterable, Mapping
from shlex import quote
from typing import TypeVar

from probes.folders import SHORT_PATH_BYTES, split_path

Steps = tuple[str, ...]
Answer = TypeVar("Answer")

IS_LONG = f"-path '{'?' * SHORT_PATH_BYTES}*'"
"""A test for `find`."""


def entering(steps: Steps, *, makes_folders: bool = False) -> str:
    """Shell text that ends the script if one of the folders is gone."""
    lines = []
    for step in steps:
        name = quote(step if step.startswith("/") else f"./{step}")
        if makes_folders:
            lines.append(f"[ -d {name} ] || mkdir -p {name}")
        lines.append(f"cd -P {name} 2>/dev/null || exit 0")
    return "".join(f"{line}\n" for line in lines)


def shortened(path: str) -> tuple[Steps, str]:
    """The steps to take, and an absolute name that the path has after them."""
    steps, rest = split_path(path)
    return steps, f"/proc/self/cwd/{rest}" if steps else path


def ask_by_folder(
    paths: Iterable[str], ask: Callable[[str, dict[str, str]], Mapping[str, Answer]]
) -> dict[str, Answer]:
    """Ask about paths of any length, in one call for each folder that must be entered first.

    `ask` gets the shell text that enters the folder, and a map from short names to whole paths. It answers
    by short name.
    """
    groups: dict[Steps, dict[str, str]] = {}
    for path in paths:
        steps, name = shortened(path)
        groups.setdefault(steps, {})[name] = path
    return {
        group[name]: answer
        for steps, group in groups.items()
        for name, answer in ask(entering(steps), group).items()
        if name in group
    }
