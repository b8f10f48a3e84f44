"""Find what carries a confirmed leak, by taking leftovers away on the real machine until the flip stops.

So a carrier is what a remedy has to clear. These trials lie outside the 1% bound, which covers the sources.
"""

import glob
import re
from collections.abc import Sequence
from dataclasses import replace
from posixpath import commonpath
from typing import NamedTuple

from auditor.model.history import Carrier
from auditor.order.collisions import Collisions
from auditor.order.evidence import Observation, Version
from auditor.order.patterns import pattern_for
from auditor.order.proofs import Proof
from auditor.order.reach import Reach
from auditor.order.shrinking import TooMany, shrink
from auditor.order.treatments import After
from auditor.order.trials import Trials
from probes.leftovers import Leftover

MOST_CARRIERS = 3
"""Where a leak needs more files of one folder than this, the folder is its carrier."""
_REPOSITORY = re.compile(r".*/\.(git|hg|svn|jj)(?=/|$)")
"""Taking a part of a repository away would only break it, so it stays whole."""


class Part(NamedTuple):
    """One leftover, or all the files at and beneath a path."""

    versions: list[Version]
    folder: str | None = None


def carriers_of(proof: Proof, reach: Reach) -> list[Carrier]:
    """Empty if no probe sees what carries the leak. Raises Unanswered."""
    evidence, suspect = proof.evidence, proof.suspect
    # What a new machine does not stop must lie in what machines share, whatever else is left beside it.
    exposed = proof.on_new_machine if proof.survives_fresh else proof.exposed
    if not isinstance(exposed, After):
        return _meeting_places(proof)
    if not suspect.sources:
        return []
    trials = Trials(evidence, suspect.target, suspect.flip)
    trials.flipping = proof.exposed
    if exposed.by_harness and (variables := _variables(trials, exposed)):
        return [Carrier((Leftover("memory", name, "changed"),)) for name in variables]
    if exposed.by_harness:
        # Source and target get an invocation each. If the flip stops, the harness's memory carried it.
        exposed = replace(exposed, by_harness=False)
        if not trials.flips(exposed):
            if evidence.capabilities.reused_channels:
                return []  # it is more likely in the sandbox, which no probe sees
            return [Carrier((Leftover("memory", evidence.capabilities.harness or "", "changed"),))]
    # A process that has just started has neither its final name nor its port, so we wait if we may.
    is_hasty = exposed.wait == "none" and evidence.wait_after(exposed.tasks) != "none"
    control = replace(exposed, removed=())
    if is_hasty and trials.flips(replace(control, wait="idle")):
        control = replace(control, wait="idle")
    if not trials.flips(control):
        return []
    seen = next(
        seen for seen in evidence.under(suspect.target, control) if suspect.flip.shows_in(seen.attempt)
    )
    return _Search(trials, control, seen, reach).carriers()


def _variables(trials: Trials, exposed: After) -> list[str]:
    """Those that have to be put back after the sources, for the target to be as it is alone."""
    evidence, put_back = trials.evidence, replace(exposed, removed=("memory:*",))
    if not evidence.capabilities.can_fork or trials.target in evidence.unforkable:
        return []
    trials.at_least(put_back, 1)
    attempt = evidence.under(trials.target, put_back)[0].attempt
    is_mended = not trials.flip.shows_in(attempt)
    return attempt.memory_changes if is_mended and len(attempt.memory_changes) <= MOST_CARRIERS else []


def _meeting_places(proof: Proof) -> list[Carrier]:
    """Where the traces show that overlapping tasks meet. Failing that, the shared state."""
    collisions, suspect = Collisions(proof.evidence), proof.suspect
    names = dict.fromkeys(
        name for task in suspect.sources for name in collisions.places(suspect.target, task)
    )
    found = [Leftover("file" if name.startswith("/") else "port", name, "used") for name in names]
    found = found or [Leftover("shared", name, "used") for name in proof.evidence.capabilities.shared]
    return [Carrier((leftover,)) for leftover in found[:MOST_CARRIERS]]


class _Search:
    def __init__(self, trials: Trials, control: After, seen: Observation, reach: Reach) -> None:
        self._trials, self._control, self._seen, self._reach = trials, control, seen, reach
        self._met = seen.met()

    def carriers(self) -> list[Carrier]:
        lasting = [version for version in self._met if version.leftover.change in ("closing", "stopped")]
        removable = [version for version in self._met if version not in lasting]
        read = self._read_first(removable)
        if found := self._each_enough(read):
            return list(map(self._carrier, found))
        for versions in (read, removable):
            if versions and self._stops(parts := _top_parts(versions)):
                return list(map(self._carrier, self._descend(parts)))
        # It flips with all taken away that can be, so the carrier is among what cannot.
        return [self._carrier(Part([version])) for version in lasting[:MOST_CARRIERS]]

    def _read_first(self, versions: list[Version]) -> list[Version]:
        """Those that the target read, the most telling first. Without a trace, all of them."""
        evidence, task = self._trials.evidence, self._seen.task
        if not evidence.traced_attempts(task):
            return versions
        read, among = self._reach.read_by(task), set(versions)
        ranked = dict.fromkeys([*evidence.contacts_of(self._seen), *versions])
        return [version for version in ranked if version in read and version in among]

    def _each_enough(self, read: list[Version]) -> list[Part]:
        """Where the target read only a few leftovers: each one without which the flip stops."""
        parts = {}
        for version in read:
            if match := _REPOSITORY.match(version.leftover.name):
                parts[match[0]] = self._whole_folder(match[0])
            elif not any(other.key.startswith(f"{version.key}/") for other in read):
                parts[version.key] = Part([version])
            if len(parts) > MOST_CARRIERS:
                return []
        return [part for part in parts.values() if part.versions and self._stops([part])]

    def _whole_folder(self, folder: str) -> Part:
        inside = [version for version in self._met if f"{version.key}/".startswith(f"file:{folder}/")]
        return Part(inside, folder)

    def _stops(self, parts: Sequence[Part]) -> bool:
        globs = []
        for part in parts:
            key = f"file:{part.folder}" if part.folder else part.versions[0].key
            name = self._pattern(part) or glob.escape(key)
            globs += [name, f"{name.rstrip('/')}/*"] if part.folder else [name]
        return not self._trials.still_flips(replace(self._control, removed=tuple(sorted(globs))))

    def _descend(self, parts: list[Part]) -> list[Part]:
        """Go down the tree of folders for as long as few parts have to be taken away."""
        pending, whole = shrink(parts, self._stops, len(parts)), list[Part]()
        while pending:
            part = pending.pop()
            if part.folder is None or _REPOSITORY.fullmatch(part.folder):
                whole.append(part)
                continue
            rest = [*whole, *pending]
            try:
                pending += self._needed_within(part, rest)
            except TooMany:
                whole.append(part)
        return whole[::-1][:MOST_CARRIERS]

    def _needed_within(self, part: Part, rest: list[Part]) -> list[Part]:
        children = _children(part)
        if not self._stops([*rest, *children]):  # as when their names differ in every run
            raise TooMany
        return shrink(children, lambda some: self._stops([*rest, *some]), max(MOST_CARRIERS - len(rest), 1))

    def _pattern(self, part: Part) -> str | None:
        """A glob for its key, if its source gives it another name from run to run."""
        key = f"file:{part.folder}" if part.folder else part.versions[0].key
        maker = self._met[part.versions[0]]
        # Trials that are made meanwhile must not change the glob, or the same question would never end.
        others = [
            seen
            for seen in self._trials.evidence.by_task[maker.task]
            if seen.attempt.probed and seen.recorded.id < maker.recorded.id and key not in seen.left
        ]
        runs = [[name for name in seen.left if name not in maker.left] for seen in others]
        return pattern_for(key, runs, maker.attempt.began_at)

    def _carrier(self, part: Part) -> Carrier:
        pattern = self._pattern(part)
        leftovers = tuple(version.leftover for version in part.versions)
        return Carrier(leftovers, part.folder, pattern and pattern.partition(":")[2])


def _top_parts(versions: Sequence[Version]) -> list[Part]:
    files = [version for version in versions if version.leftover.kind == "file"]
    others = [Part([version]) for version in versions if version.leftover.kind != "file"]
    return [_part(files), *others] if files else others


def _part(files: list[Version]) -> Part:
    names = [version.leftover.name for version in files]
    if len(files) == 1:
        return Part(files)
    folder = commonpath(names)
    repository = _REPOSITORY.match(folder)
    return Part(files, repository[0] if repository else folder)


def _children(part: Part) -> list[Part]:
    """The parts within a folder, and last the folder's own change, since a new one goes with all in it."""
    start = len((part.folder or "").rstrip("/")) + 1
    by_name: dict[str, list[Version]] = {}
    for version in part.versions:
        by_name.setdefault(version.leftover.name[start:].partition("/")[0], []).append(version)
    own = by_name.pop("", [])
    return [*map(_part, by_name.values()), *(Part([version]) for version in own)]
