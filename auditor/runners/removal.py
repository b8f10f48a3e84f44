"""The Remove step: take chosen leftovers off a real machine, to see whether a leak then stops."""

import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import translate

from auditor.machines.contract import Command, Machine
from auditor.runners.shared import SharedState
from auditor.runners.watching import Originals, Watcher
from probes.files import Deviation, Placement
from probes.kinds import PROBES
from probes.leftovers import Leftover, running
from probes.packages import with_original_paragraphs

_ENV = {"PATH": "/usr/bin:/bin"}
_SECONDS = 60


def matching(globs: Collection[str], leftovers: Iterable[Leftover]) -> list[Leftover]:
    """Those whose key matches one of the globs."""
    if not globs:
        return []
    pattern = re.compile("|".join(map(translate, globs)))
    return [leftover for leftover in leftovers if pattern.match(leftover.key)]


def remove(
    globs: Collection[str],
    present: Iterable[Leftover],
    watcher: Watcher,
    originals: Originals,
    shared: SharedState,
) -> None:
    """With no globs it goes through the same motions, so that it can be the experiment's control."""
    machine, present = watcher.machine, list(present)
    chosen = matching(globs, present)
    # The search for carriers ends by removing just them, so theirs are kept however much a task has left.
    watcher.keep_texts(chosen)
    # A process may have started children since it was probed.
    known = {pid for leftover in chosen for pid in leftover.pids}
    trees = (tree.pids for tree in running(machine.activity()) if not known.isdisjoint(tree.pids))
    if pids := [pid for tree in trees for pid in tree]:
        machine.kill(pids)
    if script := "\n".join(filter(None, (PROBES[left.kind].removal_script(left) for left in chosen))):
        machine.run(Command(script, _ENV, "/", _SECONDS))
    if any(leftover.kind == "shared" for leftover in chosen):
        chosen_keys = {leftover.key for leftover in chosen}
        shared.reset(but=[leftover.key for leftover in present if leftover.key not in chosen_keys])
    changed = machine.capture().files
    paths = sorted({path for leftover in chosen for path, _ in leftover.files if path in changed})
    placements = _original_files({path: changed[path] for path in paths}, originals)
    placements += _registries_without(chosen, changed, machine, originals)
    if placements:
        machine.write(placements)
    watcher.last = machine.capture()


def _original_files(changed: Mapping[str, Deviation], originals: Originals) -> list[Placement]:
    """Orders that make these paths as the snapshot has them."""
    contents = originals.read([path for path, (base, _) in changed.items() if base and base.type == "file"])
    removals, replacements = [], []
    for path, (base, now) in changed.items():
        if base is None:
            removals.append(Placement(path, None))
        # A file that is too large to be read from the snapshot stays as the task left it.
        elif path in contents or base.type in ("folder", "link", "fifo"):
            # A shell cannot take extended attributes off a file, but a new file has none.
            if path in contents and now and now.xattrs != base.xattrs:
                removals.append(Placement(path, None))
            replacements.append(Placement(path, base, contents.get(path, b"")))
    # Removals come first. Once a link is back in a folder's place, they would reach through it.
    return removals + replacements


def _registries_without(
    chosen: Iterable[Leftover], changed: Mapping[str, Deviation], machine: Machine, originals: Originals
) -> list[Placement]:
    """System packages share one file. The others must stay in it, or the wrong one would seem to carry."""
    packages: dict[str, list[str]] = {}
    for leftover in chosen:
        if leftover.stanza and leftover.stanza.registry in changed:
            packages.setdefault(leftover.stanza.registry, []).append(leftover.stanza.package)
    placements = []
    for registry, names in packages.items():
        base, now = changed[registry]
        original = originals.read([registry]).get(registry, b"")
        current = machine.read([registry]).get(registry, b"")
        data = with_original_paragraphs(registry, current, original, names)
        placements.append(Placement(registry, base if data == original else now or base, data))
    return placements
