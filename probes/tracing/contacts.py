"""A contact is a look whose answer a leftover could change.

A trace clears every leftover that it makes no contact with, so each rule errs towards a contact. No rule
depends on whether the leftover was on the machine when the look was made.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import get_args

from probes.files import Entry
from probes.leftovers import Leftover
from probes.tracing.looks import EVERY_PORT, NEW_FILE_MODE, How, Look

SMALLEST_ROOM = 64 << 20
"""Docker's /dev/shm, the smallest place that a machine has unless its suite sets a limit."""

_RANKS = {how: rank for rank, how in enumerate(get_args(How))}
CHANGES_ITS_FOLDER = ("create", "remove", "move", "bind", "write", "replace")


def _folder_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def _changed_access(leftover: Leftover) -> bool:
    """The entry tells only what is there now. What was there before may have refused what it allows."""
    return any(word in leftover.change for word in ("mode", "owner", "type", "extended attributes"))


def _can_be_overwritten(entry: Entry) -> bool:
    # A write keeps a file's attributes, and also changes what is read under its other names.
    is_plain = entry.links == 1 and not entry.same_file_as and not entry.xattrs
    return entry.type == "file" and entry.mode & 0o600 == 0o600 and is_plain


def _can_be_passed(entry: Entry) -> bool:
    return entry.type == "folder" and entry.mode & 0o111 == 0o111 and not entry.xattrs


class LeftoverIndex:
    """Finds the contacts of a trace in time that grows with its looks and contacts, not with the index."""

    def __init__(self) -> None:
        self._at: dict[str, list[int]] = defaultdict(list)
        """By path or port, every leftover that is there."""
        self._in_folder: dict[str, list[int]] = defaultdict(list)
        self._subfolders: dict[str, set[str]] = defaultdict(set)
        self._blocking_passage: dict[str, list[int]] = defaultdict(list)
        """Those that change what is found beneath their path, other than the plain files."""
        self._blocking_writes: dict[str, list[int]] = defaultdict(list)
        self._plain_files: dict[tuple[int, bool], dict[str, list[int]]] = defaultdict(dict)
        """Those that their owner can overwrite: by owner and whether the mode is a new file's, and path."""

    def add(self, number: int, leftover: Leftover) -> None:
        if leftover.kind == "port":
            for name in (leftover.name, *leftover.other_ports):
                self._at[name].append(number)
                if name.startswith("unix:/"):
                    self._add_path(number, name.removeprefix("unix:"), None)
            self._at[EVERY_PORT].append(number)
        if leftover.stanza:
            self._add_path(number, leftover.stanza.registry, None)
            self._add_path(number, f"{leftover.stanza.registry}-old", None)
        changed_access = _changed_access(leftover)
        for path, entry in leftover.files:
            self._add_path(number, path, None if changed_access else entry)
            if entry and entry.same_file_as:  # that file has gained a name, which `stat` shows
                self._at[entry.same_file_as].append(number)

    def _add_path(self, number: int, path: str, entry: Entry | None) -> None:
        """Without an entry, the leftover makes contact with every look at the path or beneath it."""
        self._at[path].append(number)
        if entry and _can_be_overwritten(entry):
            group = (entry.uid, entry.mode == NEW_FILE_MODE)
            self._plain_files[group].setdefault(path, []).append(number)
        else:
            self._blocking_writes[path].append(number)
            if not (entry and _can_be_passed(entry)):
                self._blocking_passage[path].append(number)
        folder = _folder_of(path)
        self._in_folder[folder].append(number)
        while folder != "/" and folder not in (siblings := self._subfolders[_folder_of(folder)]):
            siblings.add(folder)
            folder = _folder_of(folder)

    def contacts(self, looks: Iterable[Look]) -> dict[int, Look]:
        """Each leftover that could change the answer of one of these looks, with the most telling look."""
        found: dict[int, Look] = {}
        passed: set[str] = set()
        written_in: set[str] = set()
        # The most telling looks come first, so a folder needs to be asked about only once.
        for look in sorted(looks, key=lambda look: _RANKS[look.how]):
            for number in self._met_by(look, passed, written_in):
                found.setdefault(number, look)
        return found

    def _met_by(self, look: Look, passed: set[str], written_in: set[str]) -> Iterator[int]:
        path, how = look.name, look.how
        if not path.startswith("/"):
            yield from self._at.get(path, ())
            if not path.startswith("unix:/"):
                return
            path = path.removeprefix("unix:")
        if how in ("write", "replace", "mode"):
            yield from self._blocking_writes.get(path, ())
            for (owner, has_new_mode), by_path in self._plain_files.items():
                if owner != look.user or (how == "mode" and not has_new_mode):
                    yield from by_path.get(path, ())
        else:
            yield from self._at.get(path, ())
        if how == "list":
            yield from self._in_folder.get(path, ())
        elif how == "move":
            yield from self._beneath(path)
        folder = _folder_of(path)
        if how in CHANGES_ITS_FOLDER and folder not in written_in:
            written_in.add(folder)
            yield from self._at.get(folder, ())
        while folder not in passed:
            passed.add(folder)
            yield from self._blocking_passage.get(folder, ())
            for by_path in self._plain_files.values():
                yield from by_path.get(folder, ())
            folder = _folder_of(folder)

    def _beneath(self, path: str) -> Iterator[int]:
        folders = [path]
        for folder in folders:
            yield from self._in_folder.get(folder, ())
            folders.extend(self._subfolders.get(folder, ()))
