"""Turn a machine's captures into leftovers, and save their contents."""

import shlex
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from posixpath import dirname
from typing import Protocol

from auditor.machines.contract import Command, Machine
from auditor.machines.snapshot import Snapshot
from probes.files import LARGE_FILE, Deviation, Entry, digest_of, parents
from probes.kinds import diff
from probes.leftovers import Capture, Diff, Leftover, changed_files

MOST_SAVED_PER_PROBE = 1 << 30
_BATCH_BYTES = 32 << 20
_SECONDS_TO_LOOK = 120


class Contents(Protocol):
    """Saved file contents, by digest."""

    def has(self, digest: str) -> bool: ...
    def get(self, digest: str) -> bytes | None: ...
    def put(self, contents: Mapping[str, bytes]) -> None: ...


class Originals:
    """What files hold in the snapshot, read from an untouched machine when first needed."""

    def __init__(self, snapshot: Snapshot, contents: Contents) -> None:
        self._snapshot, self._contents = snapshot, contents
        self._digests: dict[str, str] = {}
        self._lock = threading.Lock()
        self._made_ns = time.time_ns()
        self._existing: dict[tuple[str, ...], list[str]] = {}

    def written_before_ns(self, watcher: "Watcher") -> int:
        """A moment after the last write of `setup`, which a user's sandboxes each run anew."""
        return self._made_ns if self._snapshot.kind in ("local", "docker") else watcher.started_ns

    def existing(self, paths: tuple[str, ...]) -> list[str]:
        with self._lock:
            if paths not in self._existing:
                script = f'for path in {shlex.join(paths)}; do [ ! -e "$path" ] || echo "$path"; done'
                with closing(self._snapshot.start({})) as machine:
                    done = machine.run(Command(script, {}, "/", _SECONDS_TO_LOOK))
                self._existing[paths] = done.output.decode(errors="replace").splitlines()
        return self._existing[paths]

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        with self._lock:
            if unread := [path for path in paths if path not in self._digests]:
                with closing(self._snapshot.start({})) as machine:
                    found = machine.read(unread)
                digests = {path: digest_of(data) for path, data in found.items()}
                self._contents.put({digests[path]: data for path, data in found.items()})
                self._digests |= digests
        saved = {path: self._contents.get(self._digests[path]) for path in paths if path in self._digests}
        return {path: data for path, data in saved.items() if data is not None}


class ResetBaseline:
    """What the suite's reset writes on an untouched machine, which is nobody's leftover."""

    def __init__(self, try_reset: Callable[[int], list[list[Leftover]]] = lambda times: [[]]) -> None:
        """`try_reset` runs it so many times on one untouched machine, and gives the leftovers of each."""
        self._try_reset, self._lock = try_reset, threading.Lock()
        self._versions: dict[str, set[str]] = {}
        self._looked_into: set[str] = set()
        self._learn(try_reset(2))
        keys = set(self._versions)
        (last,) = self._learn(try_reset(1))
        self._random_folders = {dirname(it.name) for it in last if it.kind == "file" and it.key not in keys}
        """Where it makes a file with a new name each time."""

    def _learn(self, resets: list[list[Leftover]]) -> list[list[Leftover]]:
        for leftover in (it for left in resets for it in left):
            self._versions.setdefault(leftover.key, set()).add(leftover.version)
        return resets

    def explains(self, leftover: Leftover, touched_by_task: bool) -> bool:
        versions = self._versions.get(leftover.key, set())
        if touched_by_task or leftover.version in versions:
            return leftover.version in versions
        if leftover.kind != "file":
            return bool(versions)
        if len(versions) != 1:
            return bool(versions) or not self._random_folders.isdisjoint(parents(leftover.name))
        # The reset has always written the same here, and now it has not. Either it copied what a task left,
        # or it writes the time. One more reset on an untouched machine tells the two apart.
        with self._lock:
            if leftover.id not in self._looked_into:
                self._looked_into.add(leftover.id)
                self._learn(self._try_reset(1))
        return len(versions) > 1


class Watcher:
    """Follows one machine."""

    def __init__(self, machine: Machine, contents: Contents, originals: Originals, has_history: bool) -> None:
        self.machine, self._contents, self._originals = machine, contents, originals
        self.started_ns = time.time_ns()
        self.last = machine.capture() if has_history else Capture({}, machine.native_activity)
        self.native = self.last.activity
        self._touched: set[str] | None = None

    def before_reset(self) -> None:
        """Note what the task itself touched, to tell it from what the reset is about to write."""
        capture = self.machine.capture()
        old_pids = {process.pid for process in self.last.activity.processes}
        self._touched = set(changed_files(self.last.files, capture.files))
        tables = Capture({}, self.last.activity), Capture({}, capture.activity)
        self._touched |= {
            it.key for it in diff(*tables, no_contents, no_contents, self.native).left if not it.pids
        }
        self._touched |= {str(it.pid) for it in capture.activity.processes if it.pid not in old_pids}

    def probe(self, baseline: ResetBaseline) -> Diff:
        before, after = self.last, self.machine.capture()
        changes = changed_files(before.files, after.files)
        self._save({path: now for path, (_, now) in changes.items() if now and path in after.files})
        found = diff(
            before,
            after,
            lambda path: self._read(path, before.files, after.files),
            lambda path: self._read(path, after.files, before.files),
            self.native,
            time.time_ns() - self.started_ns,
        )
        self.last, touched, self._touched = after, self._touched, None
        left = []
        for leftover in found.left:
            parts = [leftover.key, *(path for path, _ in leftover.files), *map(str, leftover.pids)]
            by_task = touched is None or not touched.isdisjoint(parts)
            if (
                touched is not None
                and not (by_task and leftover.pids)
                and baseline.explains(leftover, by_task)
            ):
                found.cleared.append(leftover.key)
            else:
                left.append(replace(leftover, saved=self._is_saved(leftover)))
        return Diff(left, found.cleared)

    def _is_saved(self, leftover: Leftover) -> bool:
        return leftover.kind in ("file", "package") and all(
            can_place(entry, self._contents) and (entry is None or self.machine.can_write(path, entry))
            for path, entry in leftover.files
        )

    def _save(self, entries: Mapping[str, Entry]) -> None:
        wanted = {
            entry.content: (path, entry.size)
            for path, entry in entries.items()
            if entry.type == "file" and 0 < entry.size <= LARGE_FILE
        }
        unsaved = [it for digest, it in wanted.items() if not self._contents.has(digest)]
        for batch in _batches(sorted(unsaved, key=lambda it: it[1])):
            # A log that grew since the capture still begins with what was captured.
            read = [data[: entries[path].size] for path, data in self.machine.read(batch).items()]
            self._contents.put({digest_of(data): data for data in read})

    def _read(self, path: str, files: Mapping[str, Deviation], other: Mapping[str, Deviation]) -> bytes:
        if path in files:
            entry = files[path].now
            return (entry and entry.type == "file" and self._contents.get(entry.content)) or b""
        if path in other:
            base = other[path].base
            return self._originals.read([path]).get(path, b"") if base and base.type == "file" else b""
        return self.machine.read([path]).get(path, b"")


def no_contents(_: str) -> bytes:
    """Reads no file, for a comparison that leaves files out."""
    return b""


def can_place(entry: Entry | None, contents: Contents) -> bool:
    if entry is None or entry.type in ("folder", "link", "fifo"):
        return True
    return entry.type == "file" and (entry.size == 0 or contents.has(entry.content))


def _batches(files: Iterable[tuple[str, int]]) -> Iterator[list[str]]:
    batch: list[str] = []
    total = flushed = 0
    for path, size in files:
        total += size
        if total > MOST_SAVED_PER_PROBE:
            break
        batch.append(path)
        if total - flushed > _BATCH_BYTES:
            yield batch
            batch, flushed = [], total
    if batch:
        yield batch
