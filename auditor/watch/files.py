"""Who wrote and who read each file in the containers' mounts.

Each container has a queue for its own mounts, so an event needs no pid to say whose it is. Those mounts exist
only once it runs. Until we have marked them, the folders on the host are watched in their place, and there
an event counts only if it cannot be another container's.
"""

import os
import select
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from time import sleep, time
from typing import Literal

from auditor.machines.local.plan import is_within
from auditor.watch import fanotify
from auditor.watch.fanotify import Event, Group
from auditor.watch.journal import Entry, FileContact, Gap

_MOST_FOLDERS_BEFORE_START = 256
_MOST_CONTACTS_OF_A_PAIR = 20
_MOST_READS_OF_A_QUEUE = 8
_SECONDS_TO_GATHER = 0.01
"""The kernel merges equal events while they wait, so a pause makes a flood of writes cheap."""

How = Literal["read", "exec", "write", "list"]


@dataclass
class _Watched:
    container: str
    mounts: Sequence[tuple[str, str]]
    """Pairs of a source on the host and its target."""
    before_start: Group | None = None
    own: Group | None = None
    has_rivals: bool = False
    """Another container has had one of its folders at the same time."""
    has_ended: bool = False
    told: set[tuple[str, bytes, str]] = field(default_factory=set)
    told_by_writer: Counter[str] = field(default_factory=Counter)


def can_watch_files() -> bool:
    with suppress(OSError, AttributeError):
        if not os.geteuid():
            Group().close()
            return True
    return False


class FileWatcher:
    def __init__(self, write: Callable[[Entry], None]) -> None:
        self._write, self._lock = write, threading.Lock()
        self._watched: dict[str, _Watched] = {}
        self._has_told_gap = self._is_stopping = False
        # On disk, so that memory does not grow with the files.
        self._writers = sqlite3.connect("", check_same_thread=False)
        self._writers.execute("PRAGMA journal_mode = OFF")
        self._writers.execute("CREATE TABLE writers (file PRIMARY KEY, container, name) WITHOUT ROWID")
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def before_start(self, container: str, mounts: Sequence[tuple[str, str]]) -> None:
        folders = [folder for source, _ in mounts for folder in _first_folders(source)]
        with self._lock:
            watched = self._watched.setdefault(container, _Watched(container, mounts))
            for other in self._watched.values():
                if other is not watched and not other.has_ended and _overlap(other.mounts, mounts):
                    other.has_rivals = watched.has_rivals = True
            if watched.own is None:
                watched.before_start = self._group(Group.watch_children, folders)

    def started(self, container: str, mounts: Sequence[tuple[str, str]], pid: int) -> None:
        try:
            table = Path(f"/proc/{pid}/mountinfo").read_text(errors="surrogateescape")
        except OSError:  # it has ended already
            return
        # A target behind a link is no mount point, and the link could lead out of the container.
        points = {row.split(" ")[4].replace("\\040", " ") for row in table.splitlines()}
        paths = [f"/proc/{pid}/root{target}" for _, target in mounts if target in points]
        with self._lock:
            watched = self._watched.setdefault(container, _Watched(container, mounts))
            watched.own = watched.own or self._group(Group.watch_mount, paths)

    def ended(self, container: str) -> None:
        if watched := self._watched.get(container):
            watched.has_ended = True

    def close(self) -> None:
        self._is_stopping = True
        self._thread.join()

    def _group(self, mark: Callable[[Group, str], None], paths: Sequence[str]) -> Group | None:
        group = None
        for path in paths:
            try:
                group = group or Group()
                mark(group, path)
            except (FileNotFoundError, ProcessLookupError):
                continue
            except OSError:  # too many groups, or a filesystem that has no handles
                self._tell_gap()
        return group

    def _tell_gap(self) -> None:
        if not self._has_told_gap:
            self._has_told_gap = True
            self._write(Gap(of="files", at=time()))

    def _run(self) -> None:
        while True:
            is_last = self._is_stopping
            with self._lock:
                watched = list(self._watched.values())
            self._take_turn(watched)
            if is_last:
                return
            sleep(_SECONDS_TO_GATHER)
            waiting = select.poll()
            for group in (group for own in watched for group in (own.before_start, own.own) if group):
                waiting.register(group, select.POLLIN)
            waiting.poll(100)

    def _take_turn(self, watched: Sequence[_Watched]) -> None:
        """Across queues the order of events is unknown, so a write counts only from the next turn on."""
        written: list[tuple[bytes, str, bytes]] = []
        for own in watched:
            has_ended, early, late = own.has_ended, own.before_start, own.own
            events = [event for event in self._drain(early) if self._is_its_own(event, own)]
            written += self._follow(own, [*events, *self._drain(late)])
            if early and (late or has_ended):
                own.before_start = None
                early.close()
            if has_ended:
                with self._lock:
                    del self._watched[own.container]
                if late:
                    late.close()
        self._writers.executemany("INSERT OR REPLACE INTO writers VALUES (?, ?, ?)", written)

    def _drain(self, group: Group | None) -> Iterator[Event]:
        for events in islice(iter(group.read, []), _MOST_READS_OF_A_QUEUE) if group else ():
            if events[-1].mask & fanotify.OVERFLOW:
                self._tell_gap()
            yield from events

    def _is_its_own(self, event: Event, watched: _Watched) -> bool:
        try:
            table = Path(f"/proc/{event.pid}/cgroup").read_text()
            has_ended = not Path(f"/proc/{event.pid}/cmdline").read_bytes()
        except OSError:
            table, has_ended = "", True
        return watched.container in table or (has_ended and not watched.has_rivals)

    def _follow(self, watched: _Watched, events: Sequence[Event]) -> list[tuple[bytes, str, bytes]]:
        """Tells the contacts among one container's events, and returns what it wrote."""
        written: dict[bytes, bytes] = {}
        for event in events:
            file = event.folder if event.mask & fanotify.ON_FOLDER else event.file
            if not file or file in written:
                continue
            last = self._writers.execute(
                "SELECT container, name FROM writers WHERE file = ?", (file,)
            ).fetchone()
            how = _how(event.mask, is_known=bool(last))
            if how and last and last[0] != watched.container:
                self._tell(watched, last[0], event, last[1] if how == "list" else event.name, how)
            if how == "write":
                written[file] = written[event.folder] = event.name
        return [(file, watched.container, name) for file, name in written.items()]

    def _tell(self, reader: _Watched, writer: str, event: Event, name: bytes, how: How) -> None:
        key = writer, event.file or event.folder, how
        if key not in reader.told and reader.told_by_writer[writer] < _MOST_CONTACTS_OF_A_PAIR:
            reader.told.add(key)
            reader.told_by_writer[writer] += 1
            path = _path_inside(reader.mounts, event.folder, os.fsdecode(name))
            self._write(FileContact(writer=writer, reader=reader.container, path=path, how=how))


def _how(mask: int, is_known: bool) -> How | None:
    if mask & fanotify.ON_FOLDER:
        return "list" if mask & fanotify.ACCESS else None
    if mask & fanotify.MODIFY:
        return "write"
    if mask & fanotify.OPEN_EXEC:
        return "exec"
    if mask & (fanotify.ACCESS | fanotify.CLOSE_NOWRITE):
        return "read"
    # It was only opened for writing, which is how an empty file is made.
    return None if is_known else "write"


def _first_folders(source: str) -> list[str]:
    folders = (folder for folder, _, _ in os.walk(source))
    return list(islice(folders, _MOST_FOLDERS_BEFORE_START)) or [source]


def _overlap(one: Sequence[tuple[str, str]], other: Sequence[tuple[str, str]]) -> bool:
    return any(is_within(a, b) or is_within(b, a) for a, _ in one for b, _ in other)


def _path_inside(mounts: Sequence[tuple[str, str]], folder: bytes, name: str) -> str:
    for source, target in mounts:
        with suppress(OSError):
            beside = source if os.path.isdir(source) else os.path.dirname(source)
            path = os.path.join(fanotify.path_of(folder, beside), name)
            if is_within(path, source):
                return os.path.normpath(os.path.join(target, os.path.relpath(path, source)))
    return name
