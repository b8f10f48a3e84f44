"""What a task's attempts depend on that neither its checksum nor its machine's covers.

`--since` takes a task's attempts only while these are the same.
"""

import hmac
import json
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from auditor.model.suite import Harbor, Suite, Task
from auditor.suites.environment import names_in
from auditor.suites.harbor.arguments import QUIET_ENV
from auditor.suites.text import LARGEST_FILE

UNKNOWN = "unknown"
"""Stands for the digest of a task whose inputs cannot be listed. It matches nothing, not even itself."""

_VARIABLE = re.compile(rb"\$\{?([A-Za-z_]\w*)")
_WORD = re.compile(rb"[A-Za-z_]\w*")
_SET_BY_SHELLS = ("_", "OLDPWD", "SHLVL")
_SECONDS_TO_ANSWER = 300


def input_digests(suite: Suite, salt: str) -> dict[str, str]:
    """By task, for those that have such inputs. A variable may hold a secret, so the digests are salted."""
    harbors = {machine.harbor for machine in suite.machines if machine.harbor}
    of_harbor = {harbor: _harbors_inputs(harbor) for harbor in harbors}
    digests = {}
    for task in suite.tasks:
        machine = suite.machines[task.machine]
        names = names_in(machine.env, task.env, task.setup.env, task.solution.env, task.test.env)
        inputs: list[object] = [recording.model_dump() for recording in task.recordings]
        if machine.harbor:
            if of_harbor[machine.harbor] is None:
                digests[task.id] = UNKNOWN
                continue
            inputs.append(of_harbor[machine.harbor])
            names |= _names_in_harbor_task(task)
        if inputs := [*inputs, *_values_of(names)]:
            digests[task.id] = hmac.digest(salt.encode(), json.dumps(inputs).encode(), "sha256").hex()
    return digests


def _values_of(names: Iterable[str]) -> list[tuple[str, str | None]]:
    return [(name, os.environ.get(name)) for name in sorted(names)]


def _names_in_harbor_task(task: Task) -> set[str]:
    """Harbor and Compose fill variables in files that we do not read into the suite."""
    assert task.harbor_folder is not None
    names: list[bytes] = []
    for path in Path(task.harbor_folder.folder).rglob("*"):
        if path.name in ("task.toml", ".env"):
            names += _VARIABLE.findall(_contents(path))
        elif path.suffix in (".yaml", ".yml"):
            # Compose also passes in a variable that is named without a value, so any word may be one.
            words = _WORD.findall(_contents(path))
            names += [word for word in words if word in os.environb]
    return {name.decode() for name in names}


def _harbors_inputs(harbor: Harbor) -> list[object] | None:
    """None where they cannot be listed: the user's own code may import or read anything."""
    if harbor.has_own_agent or harbor.has_own_provider or not (version := _harbors_version()):
        return None
    texts = [os.fsencode(argument) for argument in harbor.arguments]
    texts += map(_contents, _named_files(harbor))
    names = {name.decode() for text in texts for name in _VARIABLE.findall(text)}
    if harbor.agent != "oracle" or harbor.provider != "docker":
        # These take keys and settings from variables that nothing names.
        names |= os.environ.keys() - _SET_BY_SHELLS
    return [version, [text.hex() for text in texts], _values_of(names)]


def _named_files(harbor: Harbor) -> Iterator[Path]:
    """Such as those of --env-file and --config."""
    for argument in harbor.arguments:
        for word in dict.fromkeys((argument, argument.partition("=")[2], argument.rpartition("=")[2])):
            if os.path.isfile(path := Path(harbor.folder, word)):
                yield path


def _contents(path: Path) -> bytes:
    """Empty for what Harbor could not read either."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return b""
    with path.open("rb") as file:
        return file.read(LARGEST_FILE)


def _harbors_version() -> str | None:
    try:
        return subprocess.run(
            ["harbor", "--version"],
            env=os.environ | QUIET_ENV,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_SECONDS_TO_ANSWER,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
