"""Bring a suite's folders and passed-in values to a worker, which shares no disk with the audit."""

import os
import tarfile
import tempfile
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import ray

from auditor.errors import AuditError, InputError
from auditor.model.suite import Frozen, MachineSpec, Mount, SandboxCommands, Suite, Upload
from auditor.suites.environment import fill, literal, tables
from auditor.suites.folders import walk
from auditor.suites.project import is_shared_folder

CHUNK = 8 << 20

Chunks = list["ray.ObjectRef[bytes]"]
"""Bytes in Ray's object store, in pieces that are small enough to hold in memory."""
Part = TypeVar("Part")


class Shipment(NamedTuple, Generic[Part]):
    """A part of a suite, and an archive of each folder that it names."""

    part: Part
    archives: dict[Upload, Chunks]


def filled_values(suite: Suite) -> dict[str, str]:
    """By template. Filled on the audit's host, so that a node's own environment gets into no machine."""
    return {
        template: literal(value)
        for env in tables(suite)
        for template, value in zip(env.values(), fill(env).values(), strict=True)
        if "${" in template
    }


def _relocated(part: Any, place_of: Callable[[Upload], str], values: Mapping[str, str]) -> Any:
    """The same part of a suite, with each folder at its new place and each `env` filled."""
    if isinstance(part, tuple):
        return tuple(_relocated(item, place_of, values) for item in part)
    if not isinstance(part, Frozen):
        return part
    changes = {name: _relocated(value, place_of, values) for name, value in part}
    if "env" in changes:
        changes["env"] = {name: values.get(value, value) for name, value in changes["env"].items()}
    if isinstance(part, Upload):
        changes["folder"] = place_of(part)
    elif isinstance(part, Mount) and part.source:
        changes["source"] = place_of(Upload(folder=part.source))
    elif isinstance(part, MachineSpec) and part.dockerfile:
        context, name = os.path.split(part.dockerfile)
        changes["dockerfile"] = os.path.join(place_of(Upload(folder=context)), name)
    elif isinstance(part, SandboxCommands):
        changes["folder"] = place_of(Upload(folder=part.folder, ignore_names=(".git",)))
    return part.model_copy(update=changes)


class Shipper:
    """In the driver. Each folder is packed once, so that all workers get the same bytes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._archives: dict[Upload, Chunks] = {}

    def ship(self, part: Part) -> Shipment[Part]:
        if isinstance(part, MachineSpec) and part.sandbox and is_shared_folder(Path(part.sandbox.folder)):
            raise InputError(
                f"The sandbox's commands run in {part.sandbox.folder}, all of which would be sent to every "
                "node. Move the suite into a folder of its own."
            )
        shipment = Shipment(part, {})

        def add(files: Upload) -> str:
            with self._lock:
                if files not in self._archives:
                    self._archives[files] = _pack(files)
            shipment.archives[files] = self._archives[files]
            return files.folder

        _relocated(part, add, {})
        return shipment


def _pack(files: Upload) -> Chunks:
    try:
        with tempfile.TemporaryFile() as packed:
            with tarfile.open(fileobj=packed, mode="w|") as archive:
                archive.add(os.path.realpath(files.folder), ".", recursive=False)
                for relative, _ in walk(files):
                    archive.add(os.path.join(files.folder, relative), relative, recursive=False)
            packed.seek(0)
            return [ray.put(chunk) for chunk in iter(partial(packed.read, CHUNK), b"")]
    except OSError as error:
        if error.filename:
            raise InputError(
                f"{error.filename} cannot be copied: {error.strerror}. Make it readable."
            ) from None
        raise AuditError(
            f"The workers' files cannot be packed in {tempfile.gettempdir()}: {error.strerror}. "
            "Make room there, or set TMPDIR to another folder."
        ) from None


class Receiver:
    """On a worker."""

    def __init__(self, folder: str, values: Mapping[str, str]) -> None:
        self._folder, self._values, self._lock = folder, values, threading.Lock()
        self._places: dict[Upload, str] = {}

    def receive(self, shipment: Shipment[Part]) -> Part:
        with self._lock:
            for files in shipment.archives.keys() - self._places.keys():
                self._places[files] = self._unpack(shipment.archives[files])
        part: Part = _relocated(shipment.part, self._places.__getitem__, self._values)
        return part

    def _unpack(self, chunks: Chunks) -> str:
        folder = tempfile.mkdtemp(dir=self._folder)
        with tempfile.TemporaryFile(dir=self._folder) as packed:
            packed.writelines(ray.get(chunk) for chunk in chunks)
            packed.seek(0)
            with tarfile.open(fileobj=packed) as archive:
                # The driver made the archive, and links and modes must arrive as they are.
                archive.extraction_filter = lambda member, _: member
                archive.extractall(folder, numeric_owner=True)
        return folder
