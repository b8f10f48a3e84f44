"""The Remove step: take chosen leftovers off a real machine, to see whether a leak then stops."""

import re
from collections.abc import Collection, Iterable
from fnmatch import translate

from auditor.machines.contract import Command
from auditor.runners.shared import SharedState
from auditor.runners.watching import Originals, Watcher
from probes.files import Placement
from probes.kinds import PROBES
from probes.leftovers import Leftover, running

_ENV = {"PATH": "/usr/bin:/bin"}
_SECONDS = 60


def remove(
    globs: Collection[str],
    present: Iterable[Leftover],
    watcher: Watcher,
    originals: Originals,
    shared: SharedState,
) -> None:
    """With no globs it goes through the same motions, so that it can be the experiment's control."""
    machine, present = watcher.machine, list(present)
    matches = re.compile("|".join(map(translate, globs)) or "(?!)").match
    chosen = [leftover for leftover in present if matches(leftover.key)]
    # A process may have started children since it was probed.
    known = {pid for leftover in chosen for pid in leftover.pids}
    trees = (tree.pids for tree in running(machine.activity()) if not known.isdisjoint(tree.pids))
    if pids := [pid for tree in trees for pid in tree]:
        machine.kill(pids)
    if script := "\n".join(filter(None, (PROBES[left.kind].removal_script(left) for left in chosen))):
        machine.run(Command(script, _ENV, "/", _SECONDS))
    if any(leftover.kind == "shared" for leftover in chosen):
        shared.reset(but=[leftover.key for leftover in present if leftover not in chosen])
    paths = {path for leftover in chosen for path, _ in leftover.files}
    paths |= {leftover.stanza.registry for leftover in chosen if leftover.stanza}
    changed = machine.capture().files
    bases = {path: changed[path].base for path in sorted(paths) if path in changed}
    contents = originals.read([path for path, base in bases.items() if base and base.type == "file"])
    # A file that is too large to be read from the snapshot stays as the task left it.
    placements = [
        Placement(path, base, contents.get(path, b""))
        for path, base in bases.items()
        if base is None or path in contents or base.type in ("folder", "link", "fifo")
    ]
    if placements:
        machine.write(placements)
    watcher.last = machine.capture()
