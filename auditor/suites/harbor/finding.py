"""Find the folders of a dataset that are Harbor tasks."""

from collections.abc import Iterator
from pathlib import Path

from auditor.suites.folders import is_run_folder

_DEEPEST = 4
"""The search stops at this depth, so that naming a home folder by mistake does not search all of it."""


def task_folders(root: Path, depth: int = 0) -> Iterator[Path]:
    """Yield task folders in Harbor's order.

    A folder that only looks like a task is given too if it lies beside real ones, so that it can be reported.
    """
    if (root / "task.toml").exists():
        yield root
        return
    if depth >= _DEEPEST or root.name == "audit-runs" or is_run_folder(root):
        return
    children = [
        entry for entry in sorted(root.iterdir()) if entry.is_dir() and not entry.name.startswith(".")
    ]
    has_tasks = any((child / "task.toml").exists() for child in children)
    for child in children:
        if has_tasks and any((child / name).exists() for name in ("task.yaml", "instruction.md")):
            yield child
        else:
            yield from task_folders(child, depth + 1)
