"""Packages, each with all the paths that it owns."""

from probes.files import Entry, parents
from probes.leftovers import CapturePair, Changes, Diff, Kind, Leftover
from probes.packages import PackageChange, Read, package_changes, source_of

KIND: Kind = "package"
KERNEL_FILES: tuple[str, ...] = ()


def compare(change: CapturePair) -> Diff:
    result, paths, now = Diff([], []), dict(change.paths), change.after.files
    for leftover in _packages(change.paths, change.read_before, change.read_after):
        differs = any(path in now and now[path].base != entry for path, entry in leftover.files)
        if differs or not leftover.files:
            result.left.append(leftover)
        else:
            # It is the snapshot's package again, though its files may have other times.
            result.cleared.append(leftover.key)
            change.paths.update((path, paths[path]) for path, _ in leftover.files if path in now)
    return result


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
        owner = owners.get(source_of(path)) or owners.get(path)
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


def describe(leftover: Leftover, name: str) -> str:
    verb = leftover.change if leftover.change in ("installed", "removed") else "changed"
    return f"{verb} the package {name}"


def clean_up(leftover: Leftover, name: str) -> str:
    return f"uninstall {name}" if leftover.change == "installed" else f"reinstall the original {name}"


def removal_script(leftover: Leftover) -> str:
    return ""
