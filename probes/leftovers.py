"""Compare two captures of one machine. All four probes share the one change type, `Leftover`."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from probes.canonical import as_data, identity
from probes.files import Deviation, Entry, describe_change, parents
from probes.packages import PackageChange, Read, Stanza, package_changes
from probes.ports import Port
from probes.processes import Process, trees

Kind = Literal["file", "port", "process", "package"]

_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]*pyc$")


class Activity(NamedTuple):
    processes: Collection[Process] = ()
    ports: Collection[Port] = ()


class Capture(NamedTuple):
    files: Mapping[str, Deviation]
    activity: Activity = Activity()


@dataclass(frozen=True)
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
    saved: bool = field(default=False, compare=False)
    """Whether it can be put on another machine without running its source again."""

    @cached_property
    def key(self) -> str:
        return f"{self.kind}:{self.name}"

    @cached_property
    def version(self) -> str:
        """Equal for leftovers of one key that a later task could not tell apart."""
        data = as_data(self, only_compared=True)
        del data["kind"], data["name"]
        if self.kind == "package" and self.files:
            # Bytecode holds the time of the install, which would make each install a new version.
            own = {path for path, _ in self.files}
            data["files"] = [
                it for it in data["files"] if not (_BYTECODE.search(it[0]) and _source_of(it[0]) in own)
            ]
        if self.change in ("stopped", "closing"):
            data["change"] = self.change
        return identity(data)

    @cached_property
    def id(self) -> str:
        return f"{self.version}:{self.key}"


class Diff(NamedTuple):
    left: list[Leftover]
    cleared: list[str]
    """Keys of earlier leftovers that are as in the snapshot again."""


Changes = dict[str, tuple[Entry | None, Entry | None]]


def changed_files(before: Mapping[str, Deviation], after: Mapping[str, Deviation]) -> Changes:
    changes: Changes = {}
    for path, deviation in after.items():
        earlier = before.get(path)
        if earlier is None:
            changes[path] = (deviation.base, deviation.now)
        elif earlier is not deviation and earlier.now != deviation.now:
            changes[path] = (earlier.now, deviation.now)
    for path in before.keys() - after.keys():
        changes[path] = (before[path].now, before[path].base)
    return changes


def diff(before: Capture, after: Capture, read_before: Read, read_after: Read, native: Activity) -> Diff:
    """`native` is what ran on the machine before any task: ending that is a leftover, not a clean-up."""
    changes = changed_files(before.files, after.files)
    result = Diff([], [])
    for leftover in _started(before.activity, after.activity):
        sockets = [name.removeprefix("unix:") for name in (leftover.name, *leftover.other_ports)]
        owned = [path for path in sockets if leftover.kind == "port" and path in changes]
        result.left.append(replace(leftover, files=tuple((path, changes.pop(path)[1]) for path in owned)))
    native_keys = {leftover.key for leftover in running(native)}
    still_there = {leftover.key for leftover in running(after.activity)}
    for leftover in running(before.activity):
        if leftover.key in still_there:
            continue
        if leftover.key in native_keys:
            result.left.append(replace(leftover, change="stopped", pids=()))
        else:
            result.cleared.append(leftover.key)
    for leftover in (*_packages(changes, read_before, read_after), *_files(changes)):
        if any(path in after.files for path, _ in leftover.files) or not leftover.files:
            result.left.append(leftover)
        else:
            result.cleared.append(leftover.key)
    return result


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


def _started(before: Activity, after: Activity) -> Iterator[Leftover]:
    old_pids = {process.pid for process in before.processes}
    old_ports = {port.name for port in before.ports}
    for leftover in running(after):
        new_tree = leftover.pids and old_pids.isdisjoint(leftover.pids)
        new_port = leftover.kind == "port" and not old_ports >= {leftover.name, *leftover.other_ports}
        if new_tree or new_port:
            yield leftover


def _files(changes: Changes) -> Iterator[Leftover]:
    for path in sorted(changes):
        before, after = changes[path]
        yield Leftover("file", path, describe_change(before, after), files=((path, after),))


def _source_of(path: str) -> str:
    return _BYTECODE.sub(r"/\1.py", path)


def _packages(changes: Changes, read_before: Read, read_after: Read) -> list[Leftover]:
    """Takes each package's paths out of `changes`."""
    packages = package_changes(changes, read_before, read_after)
    if not packages:
        return []
    owners: dict[str, str] = {}
    folder_owners: dict[str, str] = {}
    for change in packages:
        for package in filter(None, (change.before, change.after)):
            owners = dict.fromkeys(package.files, change.name) | owners
            folder_owners = dict.fromkeys(package.folders, change.name) | folder_owners
            if package.stanza:
                changes.pop(package.stanza.registry, None)
                changes.pop(f"{package.stanza.registry}-old", None)

    members: dict[str, list[str]] = {change.name: [] for change in packages}
    child_owners: dict[str, list[str | None]] = {}
    for path in sorted(changes, reverse=True):  # children before their folders
        owner = owners.get(_source_of(path)) or owners.get(path)
        owner = owner or next(filter(None, map(folder_owners.get, (path, *parents(path)))), None)
        beneath = child_owners.get(path, [])
        if owner is None and beneath and all(beneath):
            owner = beneath[0]
        child_owners.setdefault(path.rpartition("/")[0], []).append(owner)
        if owner:
            members[owner].append(path)
    return [
        _package(change, tuple((path, changes.pop(path)[1]) for path in reversed(members[change.name])))
        for change in packages
    ]


def _package(change: PackageChange, files: tuple[tuple[str, Entry | None], ...]) -> Leftover:
    name, before, after = change
    if after is None:
        assert before is not None
        stanza = before.stanza and before.stanza._replace(text="")
        return Leftover("package", name, "removed", before.version, files, stanza)
    if before is None:
        return Leftover("package", name, "installed", after.version, files, after.stanza)
    if before.version == after.version:
        return Leftover("package", name, "changed", after.version, files, after.stanza)
    return Leftover("package", name, "version", f"{before.version} → {after.version}", files, after.stanza)
