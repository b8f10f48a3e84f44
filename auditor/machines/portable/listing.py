"""The file probe through `find` and `stat`: list every path, and read only those whose record changed."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from auditor.errors import ProbeError
from auditor.machines.portable.long_paths import IS_LONG, entering
from auditor.machines.portable.reading import read_contents
from auditor.machines.portable.shell import UNREADABLE, Shell, words
from probes.files import MOST_DEVIATIONS, SECOND_NS, Deviation, Entry
from probes.folders import MOST_PATH_BYTES, SHORT_PATH_BYTES, split_path
from probes.hard_links import Inode, mark_hard_links, may_be_relinked
from probes.portable import STAT_FORMAT, Listed, parse_record, parse_times, split_listing

ReadContents = Callable[[Mapping[str, Entry]], Mapping[str, str]]

BLIND_SPOT = (
    "Files were probed through a shell, which tells a change in a file of over 64 MiB only by its size "
    "and modification time, and sees no extended attributes."
)
NEEDS = "A machine needs `sh`, /proc, and coreutils with find, or busybox."

_EVERYWHERE = ("/",)
_KERNEL_FOLDERS = " -o ".join(f"-path {path}" for path in ("/proc", "/sys", "/dev/pts", "/dev/mqueue"))
_STAT = f"-exec stat -c '{STAT_FORMAT}' {{}} +"
_HERE = "/proc/self/cwd/"


def _list(shell: Shell, places: Sequence[str]) -> tuple[int, frozenset[bytes]]:
    script = f"date +%s; find {words(places)} '(' {_KERNEL_FOLDERS} ')' -prune -o {_STAT} {IS_LONG} -prune"
    clock, _, output = shell.use_tools("list its files", script, UNREADABLE).partition(b"\n")
    if not (output and clock.isdigit()):
        raise ProbeError("A machine's files could not be listed: it needs `date`, `find` and `stat`.")
    records = split_listing(output)
    deeper = _list_deeper(shell, _pruned(records))
    return int(clock), records.union(deeper) if deeper else records


def _pruned(records: frozenset[bytes]) -> list[str]:
    """The folders that `find` did not enter, since its tools refuse a path over PATH_MAX."""
    long = [parse_record(record) for record in records if len(record) > SHORT_PATH_BYTES]
    return [
        row.path
        for row in long
        if row.entry.type == "folder" and len(os.fsencode(row.path)) >= SHORT_PATH_BYTES
    ]


def _list_deeper(shell: Shell, folders: list[str]) -> list[bytes]:
    found = []
    while folders:
        folder = folders.pop()
        if len(folder) > MOST_PATH_BYTES:
            raise ProbeError(f"A path is over {MOST_PATH_BYTES:,} bytes long, which is the probe's limit.")
        steps, rest = split_path(folder)
        script = f"{entering((*steps, rest))}find {_HERE} -mindepth 1 {_STAT} {IS_LONG} -prune"
        records = split_listing(shell.use_tools("list its files", script, UNREADABLE))
        found += [record.replace(_HERE.encode(), os.fsencode(f"{folder}/"), 1) for record in records]
        folders += [f"{folder}/{path.removeprefix(_HERE)}" for path in _pruned(records)]
    return found


def _file_clock_ns(shell: Shell) -> int:
    """The time that a file written now would get. A new process's entry in /proc has it."""
    times = parse_times(shell.use_tools("read its clock", "stat -c '%Z %z' /proc/self/stat"))
    return times[0] if times else 0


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
        self.places, self.shell = places, shell
        listed_at, records = _list(shell, places)
        listed = {record: parse_record(record) for record in records}
        self.records = {record: row.path for record, row in listed.items()}
        self.trusted = frozenset(
            record for record, row in listed.items() if not row.may_change_unseen(listed_at)
        )
        self.entries = {row.path: row.entry for row in listed.values()}
        own = {
            row.path: row.entry
            for row in listed.values()
            if age and row.entry.ctime_ns >= (listed_at - age) * SECOND_NS
        }
        self._contents = read_contents(shell, own)
        self._read_untouched, self._lock = read_untouched, threading.Lock()

    def entries_to_compare(self, now: Mapping[str, Entry | None]) -> dict[str, Entry]:
        """A file that is gone, or has another size, differs whatever it held."""
        bases = {path: self.entries[path] for path in now if path in self.entries}
        needed = {
            path: base
            for path, base in bases.items()
            if base.type == "link"
            or (
                base.type == "file"
                and (entry := now[path])
                and (entry.type, entry.size) == ("file", base.size)
            )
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
        self._linked: dict[bytes, Listed] = {}
        self._since_ns = 0 if shell is baseline.shell else _file_clock_ns(shell)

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
        for record, row in new.items():
            if not row.may_change_unseen(listed_at):
                self._known[record] = row.path, found[row.path]
        relinked = {path: deviation for path, deviation in found.items() if may_be_relinked(deviation)}
        found = {path: deviation for path, deviation in found.items() if deviation.differs(self._since_ns)}
        self._linked = {record: row for record, row in self._linked.items() if record in touched}
        self._linked |= {record: row for record, row in new.items() if row.entry.links > 1}
        names: dict[Inode, list[str]] = {}
        for row in self._linked.values():
            # Devices are numbered anew in each container, so ctime has to tell filesystems apart.
            names.setdefault((row.inode, row.entry.ctime_ns), []).append(row.path)
        mark_hard_links(found, names, relinked)
        return found

    def _with_contents(self, listed: list[Listed]) -> dict[str, Entry]:
        contents = read_contents(self._shell, {row.path: row.entry for row in listed})
        return {
            row.path: replace(
                row.entry, content=contents.get(row.path, f"unreadable since {row.entry.ctime_ns}")
            )
            if row.entry.type in ("file", "link")
            else row.entry
            for row in listed
        }
