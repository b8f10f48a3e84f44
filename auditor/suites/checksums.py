"""Checksums of what a suite says, not of where it lies, so that a copy elsewhere matches."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from auditor.model.suite import Frozen, MachineSpec, Suite, Task, Upload
from auditor.suites.folders import folder_checksum
from probes.files import digest_of

_INCIDENTAL = ("machine", "folder", "waivers", "pinned_to", "why_harbor", "recordings")


def _portable(value: Any, folders: dict[Upload, str]) -> Any:
    if isinstance(value, Upload):
        if value not in folders:
            folders[value] = folder_checksum(value.model_copy(update={"ignore": (*value.ignore, ".git")}))
        return [value.target, folders[value]]
    if isinstance(value, Frozen):
        # Defaults are left out, so that a field added later changes no checksum.
        fields = {name: field for name, field in value if field != type(value).model_fields[name].default}
        for name in ("source", "dockerfile"):
            if path := fields.get(name):
                folder = path if name == "source" else os.path.dirname(path)
                fields[name] = Upload(folder=folder)
        return {name: _portable(field, folders) for name, field in fields.items() if name not in _INCIDENTAL}
    return [_portable(element, folders) for element in value] if isinstance(value, tuple) else value


def checksum(part: Task | MachineSpec) -> str:
    return checksums([part])[0]


def checksums(parts: Iterable[Task | MachineSpec]) -> list[str]:
    """A folder that many of them upload is read once."""
    folders: dict[Upload, str] = {}
    return [digest_of(json.dumps(_portable(part, folders), sort_keys=True).encode()) for part in parts]


def suite_checksum(suite: Suite, task_checksums: list[str]) -> str:
    machines = [checksum(machine) for machine in suite.machines]
    tasks = [
        (task_checksum, machines[task.machine])
        for task, task_checksum in zip(suite.tasks, task_checksums, strict=True)
    ]
    return digest_of(json.dumps([suite.protocol, tasks]).encode())


def source_checksum(suite: Suite) -> str:
    """Checksum the files that the suite was read from, as they are now. Uploaded folders are not covered."""
    path = Path(suite.path)
    texts = (
        [path] if path.is_file() else sorted([*path.glob("**/task.toml"), *path.glob("**/instruction.md")])
    )
    return digest_of(
        b"".join(file.read_bytes() for file in texts if file.is_file() and os.access(file, os.R_OK))
    )
