"""Take digests of the files of the user's harness, so that a later run can say which of them has changed.

Where traces show all that the harness ran or read, they choose the files. Otherwise those that its commands
name and the code in its folder stand in.
"""

import os
import posixpath
import re
import time
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from auditor.commands.host_commands import HostScript
from auditor.commands.host_files import (
    NamedFiles,
    code_and_settings_in,
    is_code,
    outputs_named_in,
    paths_named_in,
)
from auditor.errors import MachineError, ProbeError
from auditor.machines.contract import Machine
from auditor.machines.snapshot import Snapshot
from auditor.model.history import History
from auditor.model.suite import Harness, Upload
from auditor.record.credentials import MASK, likely_tokens
from auditor.record.file_digests import public_digest
from auditor.suites.folders import walk
from probes.files import LARGE_FILE, parents
from probes.packages import source_of
from reports.document import FILE_IS_GENERATED, FILE_IS_MISSING, FILE_WAS_WRITTEN, HarnessFiles

_MOST_FILES, _FILES_IN_ONE_READ = 2000, 25
_OUTSIDE_THE_FOLDER = ("/", "~/", "../")
_COMPILED = b"\x7fELF"
"""Outside the harness's folder, such a file is an installed tool."""
_OUR_CODE = f"{Path(__file__).resolve().parents[1]}/"
_INSTALLED_OR_GENERATED = re.compile(
    r"(^|/)((site|dist)-packages|node_modules|__pycache__|lib/python\d[^/]*|[^/]*\.(dist|egg)-info|\.git"
    r"|\.?venv|\.[a-z]+_cache|\.cache)/|(^|/)pyvenv\.cfg$|\.(log|pyc|pid|tmp)$"
)
_OF_THE_SYSTEM = re.compile(
    r"^/(proc|sys|dev|run|etc|s?bin|lib\w*|var/(cache|lib|log)|usr/(s?bin|(local/)?(lib\w*|share)))/"
    r"|/\.|/shims/|\.so(\.\d+)*$"
)
"""This applies only outside the harness's folder. There, a hidden folder holds some tool's own files."""


class FilesRead(NamedTuple):
    """What traces show that the harness ran or read."""

    paths: Collection[str] = ()
    is_complete: bool = False


def files_read(snapshot: Snapshot, history: History, tasks: Iterable[str]) -> FilesRead:
    if (on_host := snapshot.files_read()) is not None:
        return FilesRead(on_host, is_complete=True)
    attempts = (attempt for lane in history.lanes for attempt in lane.attempts)
    traces = {attempt.task: attempt.trace for attempt in attempts if attempt.trace and not attempt.stand_in}
    paths = {look.name for trace in traces.values() for look in trace.looks() if look.how in ("read", "exec")}
    is_complete = all(task in traces and traces[task].is_complete for task in tasks)
    # An idle agent's command is seldom traced, so what it names must be found in the other way.
    return FilesRead(paths, is_complete and not (snapshot.spec.harness and snapshot.spec.harness.idle))


def harness_files(
    snapshot: Snapshot, read: FilesRead, recorded: Collection[str] = (), began_ns: int | None = None
) -> HarnessFiles | None:
    """None where there is no harness, or its machine cannot be read.

    `recorded` are the names that an earlier run has, which are looked up whatever else is found. `began_ns`
    is when the harness first ran.
    """
    if (harness := snapshot.spec.harness) is None:
        return None
    try:
        with closing(_Host(harness, began_ns) if snapshot.spec.is_host else _Machine(snapshot)) as place:
            return _digests(place, read, recorded)
    except (MachineError, ProbeError):
        return None


def _digests(place: "_Host | _Machine", read: FilesRead, recorded: Collection[str]) -> HarnessFiles:
    named = place.named()
    paths = {source_of(path) for path in read.paths if path.startswith("/")}
    if not read.is_complete:
        paths.update(named, place.code())
    found = {place.name_of(path) for path in paths if _is_of_the_harness(path, place)}
    named_files = set(map(place.name_of, named))
    # Code comes before data, so that the limit cuts off only the depths of a large dataset.
    names = sorted(
        filter(_can_be_published, {*found, *recorded}),
        key=lambda name: (name not in named_files, not is_code(name), name.count("/"), name),
    )
    digests = {}
    for name, data in place.contents(names[:_MOST_FILES]):
        if place.was_written(name):
            if name in recorded or (name in named_files and is_code(name)):
                digests[name] = FILE_WAS_WRITTEN
        elif data is None:
            if name in recorded and not name.startswith(_OUTSIDE_THE_FOLDER):
                digests[name] = FILE_IS_MISSING
        elif data.startswith(_COMPILED) and name.startswith(_OUTSIDE_THE_FOLDER):
            continue
        elif place.may_be_from_setup(name) and not _is_script(name, data):
            # A seeded database or a stamp differs after every `setup`, and no card would ever match.
            digests[name] = FILE_IS_GENERATED
        else:
            digests[name] = public_digest(name, data)
    return HarnessFiles(
        digests=dict(sorted(digests.items())), is_traced=read.is_complete, is_cut=len(names) > _MOST_FILES
    )


def _is_script(path: str, data: bytes) -> bool:
    return is_code(path) or data.startswith(b"#!")


def _can_be_published(name: str) -> bool:
    """A name that looks like a token is a secret or random, and one that was masked cannot be looked up."""
    return name.isprintable() and MASK not in name and not any(likely_tokens(name))


def _is_of_the_harness(path: str, place: "_Host | _Machine") -> bool:
    """Packages are compared by their versions, and what the harness or its tools generate is no drift."""
    name = place.name_of(path)
    if path.startswith(_OUR_CODE) or _INSTALLED_OR_GENERATED.search(name):
        return False
    return place.folder in parents(path) or not _OF_THE_SYSTEM.search(name)


def _commands(harness: Harness) -> list[str]:
    return [command for command in (harness.run, harness.idle) if command]


class _Host:
    """The files of a harness that runs on this host."""

    def __init__(self, harness: Harness, began_ns: int | None) -> None:
        self._harness, self._began_ns = harness, began_ns
        self.folder, self._home = os.path.realpath(harness.folder), os.path.realpath(os.path.expanduser("~"))

    def named(self) -> set[str]:
        scripts = [HostScript("the harness", self.folder, command) for command in _commands(self._harness)]
        named = NamedFiles(scripts, ())
        return set(filter(os.path.isfile, named.paths - named.outputs))

    def code(self) -> Iterable[str]:
        return filter(is_code, code_and_settings_in(self.folder))

    def name_of(self, path: str) -> str:
        """Names are published, and must fit a copy of the project that lies elsewhere."""
        if path.startswith(_OUR_CODE):
            return path
        if os.path.commonpath([path, self.folder]) not in (*parents(self._home), self._home, "/"):
            return os.path.relpath(path, self.folder)
        return f"~{path.removeprefix(self._home)}" if path.startswith(f"{self._home}/") else path

    def _path_of(self, name: str) -> Path:
        return Path(self.folder, os.path.expanduser(name) if name.startswith("~/") else name)

    def contents(self, names: Iterable[str]) -> Iterable[tuple[str, bytes | None]]:
        for name in names:
            path = self._path_of(name)
            with suppress(OSError, ValueError):
                if not path.exists():
                    yield name, None
                elif path.is_file() and path.stat().st_size <= LARGE_FILE:
                    yield name, path.read_bytes()

    def was_written(self, name: str) -> bool:
        with suppress(OSError):
            modified_ns = self._path_of(name).stat().st_mtime_ns
            return self._began_ns is not None and self._began_ns <= modified_ns <= time.time_ns()
        return False

    def may_be_from_setup(self, name: str) -> bool:
        return False

    def close(self) -> None:
        pass


class _Machine:
    """The files of a harness in a machine. They are read on a new one, which holds nothing that it wrote."""

    def __init__(self, snapshot: Snapshot) -> None:
        spec = snapshot.spec
        assert spec.harness is not None
        self._harness, self._has_setup, self.folder = spec.harness, bool(spec.setup), snapshot.workdir
        self._copied = _paths_in_machine(spec.files, self.folder) if spec.files else set()
        self._machine: Machine = snapshot.start({})

    def named(self) -> set[str]:
        found: set[str] = set()
        outputs: set[str] = set()
        texts = [(self.folder, command) for command in _commands(self._harness)]
        while texts and len(found) < _MOST_FILES:
            paths = {path for folder, text in texts for path in paths_named_in(text, self.folder, folder)}
            outputs.update(
                path for folder, text in texts for path in outputs_named_in(text, self.folder, folder)
            )
            files = self._machine.read([path for path in paths - found if _is_of_the_harness(path, self)])
            found.update(files)
            texts = [
                (posixpath.dirname(path), os.fsdecode(data))
                for path, data in files.items()
                if _is_script(path, data)
            ]
        return found - outputs

    def code(self) -> Iterable[str]:
        return filter(is_code, self._copied)

    def name_of(self, path: str) -> str:
        return path.removeprefix(f"{self.folder.rstrip('/')}/")

    def contents(self, names: Iterable[str]) -> Iterable[tuple[str, bytes | None]]:
        waiting = iter(names)
        while paths := {
            name: posixpath.join(self.folder, name) for name in islice(waiting, _FILES_IN_ONE_READ)
        }:
            files = self._machine.read(list(paths.values()))
            yield from ((name, files.get(path)) for name, path in paths.items())

    def was_written(self, name: str) -> bool:
        return False

    def may_be_from_setup(self, name: str) -> bool:
        return self._has_setup and posixpath.join(self.folder, name) not in self._copied

    def close(self) -> None:
        self._machine.close()


def _paths_in_machine(copied: Upload, workdir: str) -> set[str]:
    return {
        posixpath.normpath(posixpath.join(workdir, copied.target or "", name)) for name, _ in walk(copied)
    }
