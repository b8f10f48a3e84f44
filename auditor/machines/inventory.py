"""List the packages of a machine, or of this host, from the records that package managers keep.

A search of the whole disk would slow every start, so without a `setup` only the usual places are looked at.
"""

import glob
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from auditor.errors import ProbeError
from auditor.machines.contract import Command, Machine
from probes.files import Placement
from probes.packages import installed_versions

_SYSTEM_RECORDS = ("/var/lib/dpkg/status", "/lib/apk/db/installed")
_IN_A_SITE = ("*.dist-info/METADATA", "*.egg-info/PKG-INFO", "*.egg-link")
_SITES = ("lib/python*/*-packages", "versions/*/lib/python*/site-packages")
_IN_A_PREFIX = (
    *_IN_A_SITE,
    *(f"{site}/{record}" for site in _SITES for record in _IN_A_SITE),
    *(f"{lib}node_modules/{scope}*/package.json" for lib in ("", "lib/") for scope in ("", "@*/")),
    "conda-meta/*.json",
)
_PREFIXES_IN_A_FOLDER = (".", "*", ".venv", ".local", "*/venv", "*/.venv", "*/envs/*")
_SECONDS_TO_LIST = 120

# The list goes to a file, since a command's output is clipped.
_LIST_RECORDS = f"""
exec >"$AUDIT_LIST"
look() {{
  [ -d "$1" ] && case $1 in /proc/*|/sys/*) ;; *) (
    cd -P "$1" || exit
    for record in {" ".join(_IN_A_PREFIX)}; do [ ! -f "$record" ] || echo "${{PWD%/}}/$record"; done
  );; esac
}}
for record in {" ".join(_SYSTEM_RECORDS)}; do echo "$record"; done
IFS=:
for folder in $PATH; do look "$folder/.."; done
for folder in $PYTHONPATH; do look "$folder"; done
for folder in "" /opt /tmp "$HOME" "$PWD"; do
  for prefix in {" ".join(f'"$folder"/{prefix}' for prefix in _PREFIXES_IN_A_FOLDER)}; do look "$prefix"; done
done
"""
_SEARCH_THE_DISK = """
find / -xdev -name .cache -prune -o -type f \\( -path '*-info/METADATA' -o -path '*-info/PKG-INFO' \\
  -o -path '*/node_modules/*/package.json' -o -path '*/conda-meta/*.json' \\) -print
"""


def records_on_host(env: Mapping[str, str], project: str | None = None) -> set[str]:
    """Those that the tools on its PATH use, and those in a project's folder. No others bear on a task."""
    prefixes = {os.path.dirname(os.path.realpath(folder)) for folder in _folders(env, "PATH")}
    prefixes.update(_folders(env, "PYTHONPATH"))
    if project:  # Any other environment in it may be one that the harness made for a task.
        prefixes.update(os.path.join(project, name) for name in (".", ".venv", "venv"))
    patterns = (os.path.join(glob.escape(prefix), record) for prefix in prefixes for record in _IN_A_PREFIX)
    return {*_SYSTEM_RECORDS, *(path for pattern in patterns for path in glob.glob(pattern))}


def _folders(env: Mapping[str, str], variable: str) -> Iterable[str]:
    return filter(os.path.isabs, env.get(variable, "").split(os.pathsep))


def packages_on_host(records: Collection[str]) -> list[str]:
    contents = {}
    for path in filter(os.path.isfile, records):
        with suppress(OSError):
            contents[path] = Path(path).read_bytes()
    return installed_versions(contents)


def packages_in(machine: Machine, env: Mapping[str, str], workdir: str, has_setup: bool) -> list[str] | None:
    """None if they cannot be listed there, which is no reason to stop a run."""
    listing = f"/tmp/.audit-packages-{os.urandom(6).hex()}"
    script = f"{_LIST_RECORDS}{_SEARCH_THE_DISK if has_setup else ''}exit 0"
    with suppress(ProbeError):
        done = machine.run(Command(script, {**env, "AUDIT_LIST": listing}, workdir, _SECONDS_TO_LIST))
        records = os.fsdecode(machine.read([listing]).get(listing, b"")).splitlines()
        machine.write([Placement(listing, None)])
        if not (done.exit_status or done.timed_out):
            return installed_versions(machine.read({path for path in records if path.startswith("/")}))
    return None
