"""Turn a machine's captures into leftovers.

Contents are kept only of package managers' metadata, which the package probe compares with its earlier state,
and of a few small texts, which `audit explain` shows.
"""

import shlex
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing
from itertools import islice
from posixpath import dirname
from typing import Protocol

from auditor.machines.contract import Command, Machine
from auditor.machines.snapshot import Snapshot
from probes.files import LARGE_FILE, Deviation, Entry, digest_of, parents
from probes.kinds import diff
from probes.leftovers import Capture, Diff, Leftover, MachineTimes, changed_files
from probes.packages import is_metadata

_MOST_TEXTS, _LARGEST_TEXT = 15, 256 << 10
"""The limits for one probe, or one Remove step. `audit explain` shows no more than this."""
_FILES_IN_ONE_READ = 200
_SECONDS_TO_LOOK = 120


class Contents(Protocol):
    """The file contents that are kept, by digest."""

    def has(self, digest: str) -> bool: ...
    def get(self, digest: str) -> bytes | None: ...
    def put(self, contents: Mapping[str, bytes]) -> None: ...


class Originals:
    """What files hold in the snapshot, read from an untouched machine when first needed."""

    def __init__(self, snapshot: Snapshot, contents: Contents) -> None:
        self._snapshot, self._contents = snapshot, contents
        self.ready_ns = time.time_ns()
        self._digests: dict[str, str] = {}
        self._lock = threading.Lock()
        self._existing: dict[tuple[str, ...], list[str]] = {}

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
        kept = {path: self._contents.get(self._digests[path]) for path in paths if path in self._digests}
        return {path: data for path, data in kept.items() if data is not None}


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
        new_files = [leftover for leftover in last if leftover.kind == "file" and leftover.key not in keys]
        self._random_folders = {dirname(leftover.name) for leftover in new_files}
        """Where it makes a file with a new name each time."""

    def _learn(self, resets: list[list[Leftover]]) -> list[list[Leftover]]:
        for left in resets:
            for leftover in left:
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
        left = diff(*tables, no_contents, no_contents, self.native, MachineTimes()).left
        self._touched |= {leftover.key for leftover in left if not leftover.pids}
        new_pids = {process.pid for process in capture.activity.processes} - old_pids
        self._touched |= set(map(str, new_pids))

    def probe(self, baseline: ResetBaseline) -> Diff:
        before, after = self.last, self.machine.capture()
        self._keep_metadata(before, after)
        found = diff(
            before,
            after,
            lambda path: self._read(path, before.files, after.files),
            lambda path: self._read(path, after.files, before.files),
            self.native,
            MachineTimes(time.time_ns() - self.started_ns, self._originals.ready_ns),
        )
        self.last, touched, self._touched = after, self._touched, None
        if touched is not None:
            found = _without_work_of_reset(found, touched, baseline)
        self.keep_texts(found.left)
        return found

    def keep_texts(self, leftovers: Iterable[Leftover]) -> None:
        """Keep the contents of the first few small text files among these, for `audit explain`."""
        contents = self._read_unkept(small_files(leftovers))
        if texts := {digest: data for digest, data in contents.items() if b"\0" not in data}:
            self._contents.put(texts)

    def _keep_metadata(self, before: Capture, after: Capture) -> None:
        files = [
            (path, now)
            for path, (_, now) in changed_files(before.files, after.files).items()
            if is_metadata(path) and path in after.files and now and _has_contents(now, LARGE_FILE)
        ]
        for start in range(0, len(files), _FILES_IN_ONE_READ):
            if contents := self._read_unkept(dict(files[start : start + _FILES_IN_ONE_READ])):
                self._contents.put(contents)

    def _read_unkept(self, files: Mapping[str, Entry]) -> dict[str, bytes]:
        """By digest, the contents of those that are not kept yet."""
        unkept = [path for path, entry in files.items() if not self._contents.has(entry.content)]
        if not unkept:
            return {}
        # A log that grew since the capture still begins with what was captured.
        captured = [data[: files[path].size] for path, data in self.machine.read(unkept).items()]
        return {digest_of(data): data for data in captured}

    def _read(self, path: str, files: Mapping[str, Deviation], other: Mapping[str, Deviation]) -> bytes:
        """What a metadata file held when `files` was captured. `other` is the other capture of the pair."""
        if path in files:
            entry = files[path].now
            return (entry and entry.type == "file" and self._contents.get(entry.content)) or b""
        if path in other:
            base = other[path].base
            return self._originals.read([path]).get(path, b"") if base and base.type == "file" else b""
        return self.machine.read([path]).get(path, b"")


def _without_work_of_reset(found: Diff, touched: set[str], baseline: ResetBaseline) -> Diff:
    """`touched` has the keys, paths and pids that the task itself changed before the reset ran."""
    result = Diff([], list(found.cleared))
    for leftover in found.left:
        parts = [leftover.key, *(path for path, _ in leftover.files), *map(str, leftover.pids)]
        by_task = not touched.isdisjoint(parts)
        if not (by_task and leftover.pids) and baseline.explains(leftover, by_task):
            result.cleared.append(leftover.key)
        else:
            result.left.append(leftover)
    return result


def small_files(leftovers: Iterable[Leftover]) -> dict[str, Entry]:
    """By path, the first few of these that are files and small enough to be shown."""
    files = (
        (path, entry)
        for leftover in leftovers
        if leftover.kind == "file"
        for path, entry in leftover.files
        if entry and _has_contents(entry, _LARGEST_TEXT)
    )
    return dict(islice(files, _MOST_TEXTS))


def _has_contents(entry: Entry, most_bytes: int) -> bool:
    return entry.type == "file" and 0 < entry.size <= most_bytes


def no_contents(_: str) -> bytes:
    """Reads no file, for a comparison that leaves files out."""
    return b""
