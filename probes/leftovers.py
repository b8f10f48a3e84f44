"""What a capture of a machine holds, and the one change type that all kinds of leftover share."""

import json
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, Literal, NamedTuple

from probes.canonical import as_data
from probes.files import Deviation, Entry, digest_of
from probes.packages import Read, Stanza, source_of
from probes.ports import Port
from probes.processes import Process, Zombie, trees

Kind = Literal["file", "port", "process", "package", "ipc", "zombie", "shared", "memory"]

TOUCHED = "touched"
"""The change of a file that is as in the snapshot, but for the newer time that a write gave it."""


class Activity(NamedTuple):
    processes: Collection[Process] = ()
    ports: Collection[Port] = ()
    zombies: Collection[Zombie] = ()
    kernel_files: Mapping[str, str] = {}
    """The texts of the files that probes ask for, by path."""


class Deviations(dict[str, Deviation]):
    """One capture's files, which know how they differ from the capture before. To compare the two then costs
    what changed, and not what has piled up."""

    def __init__(self, files: Mapping[str, Deviation] | None = None) -> None:
        super().__init__(files or ())
        self.token, self.earlier_token = object(), object()
        self.changed: Collection[str] = ()

    def after(self, changed: Mapping[str, Deviation], gone: Collection[str]) -> "Deviations":
        later = Deviations(self)
        later.update(changed)
        for path in gone:
            del later[path]
        later.earlier_token, later.changed = self.token, [*changed, *gone]
        return later


class Capture(NamedTuple):
    files: Mapping[str, Deviation]
    activity: Activity = Activity()


@dataclass(frozen=True, slots=True)
class Leftover:
    kind: Kind
    name: str
    change: str = field(compare=False)
    detail: str = field(default="", compare=False)
    files: tuple[tuple[str, Entry | None], ...] = ()
    """What each of its paths holds afterwards."""
    stanza: Stanza | None = None
    other_ports: tuple[str, ...] = ()
    """Held by the same process tree, so they come and go together."""
    pids: tuple[int, ...] = field(default=(), compare=False)
    set_mtime_ns: int | None = None
    """A file's time, if a task set it on purpose."""
    has_clock_time: bool = field(default=False, compare=False)
    """A file's time is only the moment when it was written."""
    state: tuple[str, ...] = ()
    """What else tells its versions apart, in the words of its probe."""
    handles: tuple[int, ...] = field(default=(), compare=False)
    """The numbers by which the machine where it was seen knows it."""
    is_listed_only: bool = field(default=False, compare=False)
    """It is shown in reports, but no task can meet it on our machines, so it is no exposure."""
    _id: str = field(init=False, compare=False, repr=False)
    key: str = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", sys.intern(f"{self.kind}:{self.name}"))
        object.__setattr__(self, "_id", "")

    @property
    def version(self) -> str:
        """Equal for leftovers of one key that a later task could not tell apart."""
        return self.id.partition(":")[0]

    def _work_out_version(self) -> str:
        data = _compared_values(self)
        del data["kind"], data["name"]
        if self.stanza:
            data["stanza"] = as_data(self.stanza)
        if self.kind == "package" and self.files:
            # Bytecode holds the time of the install, and hard links lead into an installer's cache.
            # Either would make each install a new version.
            own = {path for path, _ in self.files}
            data["files"] = [
                (path, entry and replace(entry, same_file_as=""))
                for path, entry in self.files
                if source_of(path) == path or source_of(path) not in own
            ]
        if self.change in ("stopped", "closing"):
            data["change"] = self.change
        return digest_of(_VERSION_ENCODER.encode(data).encode())[:16]

    @property
    def id(self) -> str:
        if not self._id:
            object.__setattr__(self, "_id", f"{self._work_out_version()}:{self.key}")
        return self._id


@cache
def _compared_defaults(record: type) -> tuple[tuple[str, object], ...]:
    return tuple((part.name, part.default) for part in fields(record) if part.compare)


def _compared_values(record: object) -> dict[str, Any]:
    """The fields of a dataclass that `==` compares, unless they hold their default."""
    record_type: type = type(record)
    defaults = _compared_defaults(record_type)
    return {name: value for name, default in defaults if (value := getattr(record, name)) != default}


# It gives the text that `canonical.identity` digests. A task can leave many thousands of files, and this
# way the walk through each of them is the encoder's own, which is several times faster than ours.
_VERSION_ENCODER = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), check_circular=False, default=_compared_values
)


class Diff(NamedTuple):
    left: list[Leftover]
    cleared: list[str]
    """Keys of earlier leftovers that are as in the snapshot again."""


Changes = dict[str, tuple[Entry | None, Entry | None]]


class MachineTimes(NamedTuple):
    """What tells a file's time that a write gave it from one that a task set."""

    age_ns: int = 0
    """How long the machine has run."""
    snapshot_ns: int = 0
    """When its snapshot was ready."""

    def is_from_a_write(self, entry: Entry) -> bool:
        # A task that unpacks what the setup made gives files times from just before the machine's start.
        is_older_than_snapshot = (entry.mtime_ns or self.snapshot_ns) < self.snapshot_ns < entry.ctime_ns
        return entry.has_clock_time(self.age_ns) and not is_older_than_snapshot


class CapturePair(NamedTuple):
    """Two captures of one machine."""

    before: Capture
    after: Capture
    paths: Changes
    """What changed between them, and belongs to no leftover yet."""
    read_before: Read
    read_after: Read
    native: Activity
    """What was there before any task: ending that is a leftover, not a clean-up."""
    times: MachineTimes


def changed_files(before: Mapping[str, Deviation], after: Mapping[str, Deviation]) -> Changes:
    if (
        isinstance(before, Deviations)
        and isinstance(after, Deviations)
        and after.earlier_token is before.token
    ):
        paths = after.changed
        before, after = ({path: files[path] for path in paths if path in files} for files in (before, after))
    changes: Changes = {}
    for path, deviation in after.items():
        earlier = before.get(path)
        if earlier is None:
            changes[path] = (deviation.base, deviation.now)
        elif earlier is not deviation and Deviation(earlier.now, deviation.now).differs():
            changes[path] = (earlier.now, deviation.now)
    for path in before.keys() - after.keys():
        changes[path] = (before[path].now, before[path].base)
    return changes


def running(activity: Activity) -> list[Leftover]:
    """One leftover for each process tree, named after its port if it has one."""
    found, named = [], set()
    for root, pids in trees(activity.processes).items():
        held = {port.name for port in activity.ports if port.pid in pids}
        names = sorted(held, key=lambda name: (name.startswith("unix"), len(name), name))
        named |= held
        if names:
            others = tuple(names[1:])
            found.append(Leftover("port", names[0], "listening", root.command, (), None, others, tuple(pids)))
        else:
            found.append(Leftover("process", root.command, "running", pids=tuple(pids)))
    for port in activity.ports:
        if port.name not in named:
            named.add(port.name)
            found.append(Leftover("port", port.name, "closing" if port.closing else "listening"))
    return found
