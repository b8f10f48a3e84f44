"""Bring a suite's folders and passed-in values to a worker, which shares no disk with the audit."""

import os
import shutil
import tarfile
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from auditor.errors import AuditError, InputError
from auditor.suites.environment import fill, literal, tables
from auditor.suites.folders import walk
from auditor.suites.model import Frozen, MachineSpec, Mount, SandboxCommands, Suite, Upload
from auditor.suites.project import is_shared_folder

CHUNK = 8 << 20

Ask = Callable[..., Any]
"""Calls the named method of `AuditRequests`."""
Part = TypeVar("Part", bound=Frozen)


class ByteRange(NamedTuple):
    offset: int
    size: int


class PackedFiles:
    """On the audit's host. Each folder is packed once, so that all workers get the same bytes."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.RLock()
        self._folders: dict[Upload, ByteRange] = {}

    def pack(self, files: Upload) -> ByteRange:
        with self._lock:
            if files not in self._folders:
                start = self._file.seek(0, os.SEEK_END)
                with self._writing():
                    _archive(files, self._file)
                self._folders[files] = ByteRange(start, self._file.tell() - start)
            return self._folders[files]

    def keep(self, data: bytes) -> ByteRange:
        with self._lock, self._writing():
            return ByteRange(self._file.seek(0, os.SEEK_END), self._file.write(data))

    def read(self, byte_range: ByteRange) -> bytes:
        return os.pread(self._file.fileno(), byte_range.size, byte_range.offset)

    def close(self) -> None:
        with suppress(OSError):  # a full disk, which `_writing` has told of
            self._file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
            self._file.flush()
        except OSError as error:
            if error.filename:
                raise InputError(
                    f"{error.filename} cannot be copied: {error.strerror}. Make it readable."
                ) from error
            raise AuditError(
                f"The workers' files cannot be packed in {tempfile.gettempdir()}: {error.strerror}. "
                "Make room there, or set TMPDIR to another folder."
            ) from error


def _archive(files: Upload, output: IO[bytes]) -> None:
    with tarfile.open(fileobj=output, mode="w|") as archive:
        archive.add(os.path.realpath(files.folder), ".", recursive=False)
        for relative, _ in walk(files):
            archive.add(os.path.join(files.folder, relative), relative, recursive=False)


def download(byte_range: ByteRange, output: IO[bytes], ask: Ask) -> None:
    for start in range(0, byte_range.size, CHUNK):
        output.write(ask("read", ByteRange(byte_range.offset + start, min(CHUNK, byte_range.size - start))))


def filled_values(suite: Suite) -> dict[str, str]:
    """By template. Filled here, so that nothing of a node's own environment gets into a machine."""
    return {
        template: literal(value)
        for env in tables(suite)
        for template, value in zip(env.values(), fill(env).values(), strict=True)
        if "${" in template
    }


class Depot:
    """On a worker."""

    def __init__(self, folder: Path, values: Mapping[str, str], ask: Ask) -> None:
        self._folder, self._values, self._ask = folder, values, ask
        self._lock = threading.Lock()
        self._fetched: dict[Upload, str] = {}

    def localise(self, part: Part) -> Part:
        """The same part of a suite, with its folders on this node and its `env` filled."""
        changes = {name: self._localise_field(name, value) for name, value in part}
        if isinstance(part, Upload):
            changes["folder"] = self._fetch(part)
        elif isinstance(part, Mount) and part.source:
            changes["source"] = self._fetch(Upload(folder=part.source))
        elif isinstance(part, MachineSpec) and part.dockerfile:
            context, name = os.path.split(part.dockerfile)
            changes["dockerfile"] = os.path.join(self._fetch(Upload(folder=context)), name)
        elif isinstance(part, SandboxCommands):
            if is_shared_folder(Path(part.folder)):
                raise InputError(
                    f"The sandbox's commands run in {part.folder}, all of which would be sent to every "
                    "node. Move the suite into a folder of its own."
                )
            changes["folder"] = self._fetch(Upload(folder=part.folder, ignore_names=(".git",)))
        return part.model_copy(update=changes)

    def _localise_field(self, name: str, value: Any) -> Any:
        if name == "env":
            return {key: self._values.get(template, template) for key, template in value.items()}
        if isinstance(value, tuple):
            return tuple(self._localise_field("", it) for it in value)
        return self.localise(value) if isinstance(value, Frozen) else value

    def _fetch(self, files: Upload) -> str:
        with self._lock:
            if files not in self._fetched:
                folder = tempfile.mkdtemp(dir=self._folder)
                with tempfile.TemporaryFile(dir=self._folder) as packed:
                    download(self._ask("pack", files), packed, self._ask)
                    packed.seek(0)
                    with tarfile.open(fileobj=packed) as archive:
                        # The audit made the archive, and links and modes must arrive as they are.
                        archive.extraction_filter = lambda member, _: member
                        archive.extractall(folder, numeric_owner=True)
                self._fetched[files] = folder
            return self._fetched[files]

    @contextmanager
    def holding(self, byte_ranges: Iterable[ByteRange], name: str) -> Iterator[str]:
        """A passing folder. In it, `name` has a file for each range, and their names sort in that order."""
        folder = tempfile.mkdtemp(dir=self._folder)
        try:
            os.mkdir(f"{folder}/{name}")
            for number, byte_range in enumerate(byte_ranges):
                with open(f"{folder}/{name}/{number:06}", "wb") as file:
                    download(byte_range, file, self._ask)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
