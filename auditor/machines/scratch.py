"""Remove what killed audits' local machines left: a scratch folder and a tree of cgroups for each snapshot.

Their mounts and loop devices belong to private namespaces, and the kernel frees those with the machines.
"""

import os
import re
import subprocess
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from auditor.machines import cgroups, owners
from auditor.machines.local.snapshot import scratch_parent
from auditor.machines.owners import Orphan

_PATIENCE = 10
"""Seconds for the machines of an audit that was killed a moment ago to die."""


def remove_orphans(run: str | None = None) -> Iterator[Orphan]:
    start = rf"(\d{{1,7}})-{re.escape(f'{run}-') if run else ''}"
    folders = {
        f"eval-auditor-{folder.name}": folder
        for folder in sorted(scratch_parent().iterdir())
        if (pid := re.match(start, folder.name)) and not owners.is_running(int(pid[1]))
    }
    groups = _find_cgroups(folders)
    for name, folder in folders.items():
        if groups[name]:
            failure = _remove_cgroups(groups[name])
            yield Orphan(f"cgroup {name}", failure)
            if failure:
                continue  # the folder is how the next clean finds them
        yield Orphan(f"folder {folder}", remove_folder(folder))


def _find_cgroups(names: Collection[str]) -> dict[str, list[str]]:
    """Search the whole cgroup tree, since the audit may have run in another terminal's cgroup."""
    found: dict[str, list[str]] = {name: [] for name in names}
    if not names:
        return found
    for parent, children, _ in os.walk("/sys/fs/cgroup"):
        for name in found.keys() & children:
            found[name].append(f"{parent}/{name}")
    return found


def _remove_cgroups(paths: list[str]) -> str | None:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        cgroups.remove(paths)
        if not (paths := list(filter(os.path.exists, paths))):
            return None
        time.sleep(0.05)
    return f"Processes still run under {paths[0]}. End them, and clean again."


def remove_folder(folder: Path) -> str | None:
    """Remove a folder, and return why that failed, if it did.

    `rm` and `chmod` cope with any depth and follow no link inside. Without root, a folder's mode can keep
    us out, so a second try follows a `chmod`.
    """
    for command in (["rm", "-rf"], ["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        done = subprocess.run([*command, "--", folder], capture_output=True, check=False)
        if not os.path.lexists(folder):
            return None
    return done.stderr.decode(errors="replace").partition("\n")[0]
