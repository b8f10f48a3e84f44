"""The Hold step: bring a machine to exactly one set of leftovers, and back to it after each task."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from auditor.errors import ProbeError
from auditor.running.lanes import RERUN_TRIES, Hold, Keep
from auditor.running.watching import Contents, Originals, Watcher, can_place
from probes.files import Deviation, Entry, Placement, digest_of, parents
from probes.leftovers import Activity, Leftover, running
from probes.packages import Stanza, splice

_MOST_RESTORED = 256 << 20


class Holder:
    def __init__(self, hold: Hold, watcher: Watcher, contents: Contents, originals: Originals) -> None:
        self.hold, self._watcher, self._machine = hold, watcher, watcher.machine
        self._contents, self._originals = contents, originals
        self._wanted: dict[str, Entry | None] = {}
        self._needed_folders: set[str] = set()
        self._in_place: Mapping[str, Deviation] = {}
        """As last seen. What has not changed since need not be compared again."""
        self._held = Activity()
        self.lacking: list[str] = []

    def establish(self, rerun: Callable[[str], list[Leftover]]) -> None:
        """On a machine that no task has used. `rerun` runs a source and returns its leftovers."""
        self._wanted = {path: it.now for path, it in self._watcher.last.files.items()}  # the reset's own
        kept = [it for source in self.hold.rerun for it in self._rerun(source, rerun)]
        now = self._watcher.last
        alive = {it.key for it in running(now.activity)}
        kept = [it for it in kept if it.key in alive or not it.pids]
        kept_keys = {it.key for it in kept}
        self.lacking = [
            it.key for it in self.hold.keep if it.required and not any(map(it.matches, kept_keys))
        ]
        applied = [it for it in self.hold.apply if it.key not in kept_keys]
        self._wanted |= {path: entry for it in applied for path, entry in it.files}
        self._wanted |= {
            path: now.files[path].now for it in kept for path, _ in it.files if path in now.files
        }
        self._splice([it.stanza for it in (*applied, *kept) if it.stanza])
        self._needed_folders = {it for path, entry in self._wanted.items() if entry for it in parents(path)}
        self._place(now.files)
        self._held = now.activity

    def restore(self) -> bool:
        """Undo what one task did. False where only a new machine can."""
        capture = self._machine.capture()
        held, now = running(self._held), running(capture.activity)
        held_pids = {pid for it in held for pid in it.pids}
        survivors = {it.key for it in now if not held_pids.isdisjoint(it.pids)}
        if any(it.pids and it.key not in survivors for it in held):
            return False
        if strangers := [pid for it in now if held_pids.isdisjoint(it.pids) for pid in it.pids]:
            self._machine.kill(strangers)
        ports = self._machine.activity().ports if strangers else capture.activity.ports
        if {port.name for port in ports} != {port.name for port in self._held.ports}:
            return False
        self._place(capture.files)
        return True

    def _rerun(self, source: str, rerun: Callable[[str], list[Leftover]]) -> list[Leftover]:
        exact = {keep.key for keep in self.hold.keep}
        patterns = [keep for keep in self.hold.keep if keep.pattern]
        awaited: list[Keep] = [keep for keep in self.hold.keep if keep.source == source and keep.required]
        kept = []
        for _ in range(RERUN_TRIES):
            unwanted: list[int] = []
            for leftover in rerun(source):
                if leftover.key in exact or any(keep.matches(leftover.key) for keep in patterns):
                    kept.append(leftover)
                else:
                    unwanted += leftover.pids
            if unwanted:
                self._machine.kill(unwanted)
                self._watcher.last = self._machine.capture()
            kept_keys = {it.key for it in kept}
            if all(keep.key in kept_keys or any(map(keep.matches, kept_keys)) for keep in awaited):
                break
        return kept

    def _splice(self, stanzas: list[Stanza]) -> None:
        for registry in {stanza.registry for stanza in stanzas}:
            entry = self._wanted.get(registry)
            data = (
                self._contents.get(entry.content) if entry else self._originals.read([registry]).get(registry)
            )
            data = splice(registry, data or b"", [it for it in stanzas if it.registry == registry])
            self._contents.put({digest_of(data): data})
            self._wanted[registry] = replace(
                entry or Entry("file", 0o644), size=len(data), content=digest_of(data)
            )

    def _place(self, files: Mapping[str, Deviation]) -> None:
        wanted, in_place = self._wanted, self._in_place
        changed = {path: it for path, it in files.items() if in_place.get(path) is not it}
        wrong = {path: wanted[path] for path in wanted.keys() - files.keys()}
        wrong |= {path: wanted[path] for path, it in changed.items() if wanted.get(path, it.now) != it.now}
        strays = {
            path: it
            for path, it in changed.items()
            if path not in wanted
            and not (path in self._needed_folders and it.base is None and it.now and it.now.type == "folder")
            and not any(_covers(wanted, parents(path)))
        }
        self._in_place = right = dict(files)
        for path in (*wrong, *strays):
            right.pop(path, None)
        bases = {path: it.base for path, it in strays.items() if it.base and it.base.type == "file"}
        if sum(entry.size for entry in bases.values()) > _MOST_RESTORED:
            raise ProbeError("Too much of the snapshot was changed to put it back.")
        originals = self._originals.read(bases) if bases else {}
        lost = [path for path in bases if path not in originals]
        lost += [path for path, entry in wrong.items() if not can_place(entry, self._contents)]
        if lost:
            raise ProbeError(f"{lost[0]} cannot be put back: its contents were not saved.")
        placements = [Placement(path, it.base, originals.get(path, b"")) for path, it in strays.items()]
        placements += [Placement(path, entry, self._data(entry)) for path, entry in wrong.items()]
        if placements:
            self._machine.write(sorted(placements, key=lambda it: it.path))

    def _data(self, entry: Entry | None) -> bytes:
        return (entry and entry.type == "file" and entry.size and self._contents.get(entry.content)) or b""


def _covers(wanted: Mapping[str, Entry | None], folders: Iterable[str]) -> Iterable[bool]:
    """Whether each folder is to be absent or something else, which settles all beneath it."""
    return (path in wanted and ((it := wanted[path]) is None or it.type != "folder") for path in folders)
