"""Where no probe shows what carries a confirmed leak, the traces of its proof suggest what does."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from posixpath import dirname

from auditor.order.evidence import Observation
from auditor.order.proofs import Proof
from auditor.presenting.contacts import contact, rank
from auditor.presenting.leftovers import is_noise
from auditor.record.masking import Masker
from auditor.record.store import Shown
from probes.tracing.looks import EVERY_PORT
from reports.document import Kind, Resource

_MOST = 3
_CHANGES = ("connect", "bind", "move", "create", "remove", "write", "replace")
_WRITES = ("write", "replace", "mode")
_HOLDS_NO_STATE = re.compile(
    r"/dev/(null|zero|full|u?random|tty|ptmx|pts/|std|fd/)|/proc/(?!sys/)|/tmp/\.audit-agent|/logs/verifier"
    r"|unix:(/var)?/run/nscd/|[a-z6]+:0$"
)


def likely_carriers(proof: Proof, shown: Mapping[str, Shown], masker: Masker) -> list[Resource]:
    """What took part in most of the trials that flipped. Ports lead, since no probe sees memory."""
    if any(
        Resource(kind=left.kind, name=left.name).is_variable
        for carrier in proof.carriers or ()
        for left in carrier.leftovers
    ):
        return []
    if proof.carriers:
        return [*changed_in_memory(proof), *_set_up_by_each_start(proof, masker)]
    flipped = [seen for seen in proof.trials(proof.exposed) if proof.suspect.flip.shows_in(seen.attempt)]
    counts: Counter[tuple[Kind, str]] = Counter()
    for seen in flipped:
        counts.update(list(dict.fromkeys([*_met(proof, seen, shown), *_used_by_both(seen, masker)])))
    usual = [carrier for carrier, count in counts.items() if 2 * count > len(flipped)]
    usual.sort(key=lambda carrier: carrier[0] != "port")
    return [Resource(kind=kind, name=name) for kind, name in usual[:_MOST]]


def changed_in_memory(proof: Proof) -> list[Resource]:
    """What the sources changed in every trial that flipped. A name in the target's output leads."""
    flipped = [seen for seen in proof.trials(proof.exposed) if proof.suspect.flip.shows_in(seen.attempt)]
    if not flipped or not any(key.startswith("memory:") for key in proof.carrier_keys):
        return []
    changes = [
        [name for attempt in seen.recorded.attempts[:-1] for name in attempt.memory_changes]
        for seen in flipped
    ]
    usual = [name for name in dict.fromkeys(changes[0]) if all(name in names for names in changes)]
    words = set(re.findall(r"\w+", flipped[0].attempt.output))
    named = [name for name in usual if re.findall(r"\w+", name)[-1] in words]
    return [Resource(kind="memory", name=name) for name in (named or usual)[:_MOST]]


def _set_up_by_each_start(proof: Proof, masker: Masker) -> list[Resource]:
    """A second invocation that writes a file anew hides a leak through it, just as it hides one in memory."""
    if not any(key.startswith("memory:") for key in proof.carrier_keys):
        return []

    def paths(tasks: Iterable[str], ways: Collection[str]) -> set[str]:
        traces = (seen.attempt.trace for task in tasks for seen in proof.evidence.by_task[task])
        return {look.name for trace in traces if trace for look in trace.looks() if look.how in ways}

    target = [proof.suspect.target]
    set_up = paths(target, ("create", "write", "replace")) & paths(target, ("read", "mode", "lookup"))
    return [
        Resource(kind="file", name=masker.name("file", path))
        for path in sorted(set_up & paths(proof.suspect.sources, _CHANGES))
        if not (_HOLDS_NO_STATE.match(path) or "/.audit" in path or is_noise("file", path, ""))
    ][:_MOST]


def _met(proof: Proof, seen: Observation, shown: Mapping[str, Shown]) -> Iterator[tuple[Kind, str]]:
    """The leftovers that the target looked at, although none was proved to be needed."""
    contacts = []
    for version, look in proof.evidence.contacts_of(seen).items():
        leftover = version.leftover
        contacts.append(contact(seen.task, "", leftover, shown[leftover.id].name, look))
    for met in sorted(contacts, key=rank):
        if not (met.noise or met.indirect):
            yield met.resource.kind, met.resource.name


def _used_by_both(seen: Observation, masker: Masker) -> Iterator[tuple[Kind, str]]:
    """Where a source wrote or connected, and the target then looked.

    Failing that, a folder in which a source removed something. That gave it a time which no probe keeps.
    """
    *earlier, own = [attempt.trace.looks() if attempt.trace else [] for attempt in seen.recorded.attempts]
    changed = {look.name for look in chain(*earlier) if look.how in _CHANGES} - {EVERY_PORT}
    folders = {dirname(look.name) for look in chain(*earlier) if look.how in ("remove", "move")}
    asked = [look.name for look in own if look.how not in _WRITES and not _HOLDS_NO_STATE.match(look.name)]
    for name in [path for path in asked if path in changed] or [path for path in asked if path in folders]:
        kind: Kind = "file" if name.startswith("/") else "port"
        yield kind, masker.name(kind, name)
