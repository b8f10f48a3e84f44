"""The file probe through `find` and `stat`: list every path, and read only those whose record changed."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from auditor.errors import ProbeError
from auditor.machines.portable.reading import read_contents
from auditor.machines.portable.shell import UNREADABLE, Shell, words
from probes.files import MOST_DEVIATIONS, Deviation, Entry
from probes.portable import STAT_FORMAT, Listed, parse_record, split_listing

ReadContents = Callable[[Mapping[str, Entry]], Mapping[str, str]]

BLIND_SPOT = (
    "Files were probed through a shell, which tells a change in a file of over 64 MiB only by its size "
    "and modification time."
)
NEEDS = "A machine needs `sh`, /proc, and coreutils with find, or busybox."

_EVERYWHERE = ("/", "/dev/shm")


def _list(shell: Shell, places: Sequence[str]) -> tuple[int, frozenset[bytes]]:
    script = (
        f"date +%s; find {words(places)} '(' -path /proc -o -path /sys -o -path /dev ')' -prune "
        f"-o -exec stat -c '{STAT_FORMAT}' {{}} +"
    )
    clock, _, output = shell.use_tools("list its files", script, UNREADABLE).partition(b"\n")
    if not (output and clock.isdigit()):
        raise ProbeError("A machine's files could not be listed: it needs `date`, `find` and `stat`.")
    return int(clock), split_listing(output)


class Baseline:
    """The listing of an untouched machine. `read_untouched` gives contents, when they are first needed."""

    def __init__(
        self,
        shell: Shell,
        read_untouched: ReadContents,
        age: int | None = None,
        places: Sequence[str] = _EVERYWHERE,
    ) -> None:
        """What changed in the last `age` seconds may differ between machines, and so is read now."""
        self.places = places
        listed_at, records = _list(shell, places)
        listed = {record: parse_record(record) for record in records}
        self.records = {record: it.path for record, it in listed.items()}
        self.trusted = frozenset(
            record for record, it in listed.items() if not it.may_change_unseen(listed_at)
        )
        self.entries = {it.path: it.entry for it in listed.values()}
        own = {it.path: it.entry for it in listed.values() if age and it.ctime >= listed_at - age}
        self._contents = read_contents(shell, own)
        self._read_untouched, self._lock = read_untouched, threading.Lock()

    def entries_to_compare(self, now: Mapping[str, Entry | None]) -> dict[str, Entry]:
        """A file that is gone, or has another size, differs whatever it held."""
        bases = {path: self.entries[path] for path in now if path in self.entries}
        needed = {
            path: base
            for path, base in bases.items()
            if base.type == "link"
            or (base.type == "file" and (it := now[path]) and (it.type, it.size) == ("file", base.size))
        }
        with self._lock:
            if unread := {path: base for path, base in needed.items() if path not in self._contents}:
                self._contents |= dict.fromkeys(unread, "") | dict(self._read_untouched(unread))
            return bases | {
                path: replace(base, content=self._contents[path]) for path, base in needed.items()
            }


class ListingScanner:
    def __init__(self, shell: Shell, baseline: Baseline) -> None:
        self._shell, self._baseline = shell, baseline
        self._known: dict[bytes, tuple[str, Deviation]] = {}

    def scan(self) -> dict[str, Deviation]:
        baseline = self._baseline
        listed_at, records = _list(self._shell, baseline.places)
        touched = records - baseline.trusted
        if len(touched) > MOST_DEVIATIONS:
            raise ProbeError(f"More than {MOST_DEVIATIONS:,} paths changed, which is the probe's limit.")
        self._known = {record: self._known[record] for record in touched & self._known.keys()}
        found = dict(self._known.values())
        new = {record: parse_record(record) for record in touched - self._known.keys()}
        now: dict[str, Entry | None] = {
            path: None
            for record in baseline.records.keys() - records
            if (path := baseline.records[record]) not in found
        }
        now |= self._with_contents(list(new.values()))
        bases = baseline.entries_to_compare(now)
        found |= {path: Deviation(bases.get(path), entry) for path, entry in now.items()}
        for record, it in new.items():
            if not it.may_change_unseen(listed_at):
                self._known[record] = it.path, found[it.path]
        return {path: it for path, it in found.items() if it.base != it.now}

    def _with_contents(self, listed: list[Listed]) -> dict[str, Entry]:
        contents = read_contents(self._shell, {it.path: it.entry for it in listed})
        return {
            it.path: replace(it.entry, content=contents.get(it.path, f"unreadable since {it.ctime}"))
            if it.entry.type in ("file", "link")
            else it.entry
            for it in listed
        }
