"""Name what differs between the packages and harness files of two runs, and what could not be compared."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from reports.document import (
    FILE_IS_GENERATED,
    FILE_IS_MISSING,
    FILE_IS_SECRET,
    FILE_WAS_WRITTEN,
    HarnessFiles,
    MachineFacts,
    PackageGroup,
)
from reports.text import printable
from reports.wording import listed, plural

_MOST_SENTENCES, _MOST_NAMES = 20, 5
_SYSTEM_MANAGERS = ("deb", "apk")


class Inventory(BaseModel):
    """The part of a manifest, or of a card's setup, that is compared here."""

    model_config = ConfigDict(from_attributes=True, defer_build=True)

    machines: list[MachineFacts] = []
    packages: list[PackageGroup] = []
    harness: str | None = None
    harness_files: HarnessFiles | None = None


class Drift(NamedTuple):
    changes: list[str]
    """Sentences."""
    compared: list[str]
    not_compared: list[str]
    """These two hold phrases, such as `412 packages`."""


def grouped(by_machine: Sequence[Iterable[str] | None]) -> list[PackageGroup]:
    """Each package stands once, however many images have it. A machine with none still has a group."""
    holders = defaultdict(list)
    for number, packages in enumerate(by_machine):
        for package in packages or ():
            holders[printable(package)].append(number)
    groups: dict[tuple[int, ...], list[str]] = defaultdict(list)
    if all_listed := tuple(number for number, packages in enumerate(by_machine) if packages is not None):
        groups[all_listed] = []
    for package in sorted(holders):
        groups[tuple(holders[package])].append(package)
    return [PackageGroup(machines=list(numbers), installed=names) for numbers, names in groups.items()]


def drift_between(then: Inventory, now: Inventory) -> Drift:
    parts = [of_packages(then, now)]
    if now.harness:
        parts.insert(0, _of_files(then.harness_files, now.harness_files))
    return Drift(
        [change for part in parts for change in part.changes],
        [phrase for part in parts for phrase in part.compared],
        [phrase for part in parts for phrase in part.not_compared],
    )


def never_compared(machines: Sequence[MachineFacts], has_same_tasks: bool) -> list[str]:
    """What can move a score, and no two manifests show. One checksum covers the tasks and their machines."""
    phrases = [] if has_same_tasks else ["the machines' scripts and copied files, as the tasks differ"]
    if variables := sorted({name for machine in machines for name in machine.env_names}):
        phrases.append(f"the values of variables ({listed(variables, _MOST_NAMES)})")
    if any(machine.kind == "host" for machine in machines):
        phrases.append("the rest of the host that the harness runs on")
    if any(machine.network != "none" or machine.kind in ("host", "command") for machine in machines):
        phrases.append("what sites and models answered, and what tasks downloaded")
    return [*phrases, "the clock, the host's load and chance"]


def _by_machine(inventory: Inventory) -> dict[int, set[str]]:
    packages: dict[int, set[str]] = defaultdict(set)
    for group in inventory.packages:
        for number in group.machines:
            packages[number].update(group.installed)
    return dict(packages)


def of_packages(then: Inventory, now: Inventory) -> Drift:
    """A machine is held against the one that ran its tasks before."""
    old, new = _by_machine(then), _by_machine(now)
    old_number = {task: number for number, machine in enumerate(then.machines) for task in machine.tasks}
    tasks_of: dict[tuple[bool, str], set[str]] = defaultdict(set)
    names: set[str] = set()
    compared: set[str] = set()
    unlisted: set[str] = set()
    for number, machine in enumerate(now.machines):
        earlier = defaultdict(list)
        for task in filter(old_number.__contains__, machine.tasks):
            earlier[old_number[task]].append(task)
        for before, tasks in earlier.items():
            if before not in old or number not in new:
                unlisted.update(tasks)
                continue
            compared.update(tasks)
            names.update(package.partition(" ")[0] for package in new[number])
            for change in _package_changes(old[before], new[number]):
                tasks_of[change].update(tasks)
    changes = [
        f"{text}{'' if tasks == compared else f', for {listed(sorted(tasks), 3)}'}."
        for (_, text), tasks in sorted(tasks_of.items())
    ]
    whose = f" of {listed(sorted(unlisted), _MOST_NAMES)}" if compared else ""
    return Drift(
        _capped(changes, "package"),
        [plural(len(names), "package")] if names else [],
        [f"the packages{whose}, which were not listed both times"] if unlisted else [],
    )


def _package_changes(old: set[str], new: set[str]) -> Iterator[tuple[bool, str]]:
    """Each comes with whether it is of the system. Those are many and seldom the cause, so they sort last."""
    gone, added = _versions(old - new), _versions(new - old)
    for package in gone.keys() | added.keys():
        manager, _, name = package.partition(":")
        if package in gone and package in added:
            change = f"{listed(gone[package])} to {listed(added[package])}"
        else:
            change = (
                f"{listed(added[package])} was added"
                if package in added
                else f"{listed(gone[package])} was removed"
            )
        yield manager in _SYSTEM_MANAGERS, f"{name} {change} ({manager})"


def _versions(packages: Iterable[str]) -> dict[str, list[str]]:
    """One package may be installed in several environments."""
    versions = defaultdict(list)
    for package in sorted(packages):
        name, _, version = package.partition(" ")
        versions[name].append(version)
    return dict(versions)


def _of_files(then: HarnessFiles | None, now: HarnessFiles | None) -> Drift:
    if then is None or now is None:
        return Drift([], [], ["the harness's files, which were not recorded both times"])
    changes, compared = [], 0
    skipped = defaultdict(list)
    for name in sorted(then.digests.keys() | now.digests.keys()):
        old, new = pair = then.digests.get(name), now.digests.get(name)
        if FILE_WAS_WRITTEN in pair:
            skipped["changed while a run went on"].append(name)
        elif FILE_IS_GENERATED in pair:
            skipped["`setup` may make anew each time"].append(name)
        elif old is None or new is None:
            having, lacking = (now, then) if old is None else (then, now)
            # A guess at the harness's files says nothing against traces which show that it never read one.
            if FILE_IS_MISSING not in pair and (having.is_traced or not lacking.is_traced):
                skipped["only one run recorded"].append(name)
        elif old == new == FILE_IS_SECRET:
            skipped["may hold a secret"].append(name)
        elif old == new:
            compared += old != FILE_IS_MISSING
        else:
            how = "is gone" if new == FILE_IS_MISSING else "is new" if old == FILE_IS_MISSING else "changed"
            changes.append(f"{name} {how}.")
    not_compared = [f"{listed(names, _MOST_NAMES)}, which {why}" for why, names in skipped.items()]
    if not (then.is_traced or now.is_traced):
        not_compared.append("files that the harness reads and its scripts do not name, as it was not traced")
    if then.is_cut or now.is_cut:
        not_compared.append("some of the harness's files, as it has too many")
    phrases = [f"{plural(compared, 'file')} of the harness"] if compared else []
    return Drift(_capped(changes, "file"), phrases, not_compared)


def _capped(sentences: list[str], noun: str) -> list[str]:
    if len(sentences) <= _MOST_SENTENCES:
        return sentences
    return [
        *sentences[:_MOST_SENTENCES],
        f"{plural(len(sentences) - _MOST_SENTENCES, f'more {noun}')} changed.",
    ]
