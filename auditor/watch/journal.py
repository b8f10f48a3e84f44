"""The private record of a watch. Each line is written as it happens, so a kill loses at most one."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from auditor.errors import InputError
from auditor.suites.folders import JOURNAL_FILE
from reports.document import Limit, Usage

FORMAT = 1


class Began(BaseModel):
    entry: Literal["began"] = "began"
    format: int
    run: str
    at: float
    """Every time in the journal is in seconds since 1970, by this host's clock."""
    folder: str
    """Where the command ran."""
    command: list[str]
    """With its secrets masked."""
    results: str | None = None
    places: list[str] = []
    """Where its results may appear, if `results` is not given."""
    selection: dict[str, object] = {}


class Engine(BaseModel):
    entry: Literal["engine"] = "engine"
    sees_files: bool


class ContainerMount(BaseModel):
    source: str
    target: str
    is_writable: bool
    volume: str = ""
    generation: int = 0
    """How often a volume of that name had been removed before. Each generation starts empty."""
    is_engine_socket: bool = False


class ContainerSettings(BaseModel):
    image: str
    digest: str
    limits: dict[str, Limit]
    mounts: list[ContainerMount]
    namespaces: dict[str, str]
    """Docker's modes for `network`, `ipc` and `pid`."""
    is_privileged: bool = False


class Container(BaseModel):
    """Written again whenever it changes. The last one counts."""

    entry: Literal["container"] = "container"
    id: str
    name: str
    labels: dict[str, str]
    first_seen: float
    is_older: bool = False
    """It was made before the watch began."""
    started: float | None = None
    ended: float | None = None
    settings: ContainerSettings | None = None
    """None if it was gone before we could ask."""
    usage: Usage = Field(default_factory=Usage)


class Exec(BaseModel):
    """A command that was started in one of Inspect's containers, whose names do not give their sample."""

    entry: Literal["exec"] = "exec"
    container: str
    began: float
    ended: float
    last_words: list[int]
    """As checksums, since a command may hold a secret."""


class Joined(BaseModel):
    entry: Literal["joined"] = "joined"
    container: str
    network: str
    name: str


class FileContact(BaseModel):
    entry: Literal["contact"] = "contact"
    writer: str
    reader: str
    path: str
    """In the reader's container."""
    how: Literal["read", "exec", "write", "list"]


class Gap(BaseModel):
    entry: Literal["gap"] = "gap"
    of: Literal["events", "files"]
    at: float


class RecorderStopped(BaseModel):
    """The recorder has seen the command out."""

    entry: Literal["stopped"] = "stopped"
    at: float


class Ended(BaseModel):
    entry: Literal["ended"] = "ended"
    status: int


Entry = Began | Engine | Container | Exec | Joined | FileContact | Gap | RecorderStopped | Ended
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="entry")])


def append(folder: Path, entry: Entry) -> None:
    """Two processes write, so each line is one appending write."""
    descriptor = os.open(folder / JOURNAL_FILE, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    with open(descriptor, "wb") as file:
        file.write(json.dumps(entry.model_dump()).encode() + b"\n")


@dataclass
class Seen:
    began: Began
    sees_files: bool = False
    containers: dict[str, Container] = field(default_factory=dict)
    execs: list[Exec] = field(default_factory=list)
    joined: list[Joined] = field(default_factory=list)
    contacts: list[FileContact] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    stopped: float | None = None
    status: int | None = None

    @property
    def last_sign_of_life(self) -> float:
        times = (container.ended or container.first_seen for container in self.containers.values())
        return self.stopped or max(times, default=self.began.at)


def is_watch_folder(folder: Path) -> bool:
    return (folder / JOURNAL_FILE).is_file()


def read(folder: Path) -> Seen:
    path, entries, is_damaged = folder / JOURNAL_FILE, [], False
    try:
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Ask the user who watched.") from None
    for line in lines:
        with suppress(ValueError):
            entries.append(_ENTRY.validate_python(json.loads(line)))
            continue
        is_damaged = True
    began = next((entry for entry in entries if isinstance(entry, Began)), None)
    if began is None or began.format > FORMAT:
        raise InputError(f"{path} holds no watch that this version can read. Use the version that wrote it.")
    seen = Seen(began, gaps=[Gap(of="events", at=began.at)] if is_damaged else [])
    for entry in entries:
        match entry:
            case Engine():
                seen.sees_files = entry.sees_files
            case Container():
                seen.containers[entry.id] = entry
            case Exec():
                seen.execs.append(entry)
            case Joined():
                seen.joined.append(entry)
            case FileContact():
                seen.contacts.append(entry)
            case Gap():
                seen.gaps.append(entry)
            case RecorderStopped():
                seen.stopped = entry.at
            case Ended():
                seen.status = entry.status
    return seen
