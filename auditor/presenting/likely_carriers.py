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
    if proof.carriers:
        return [*changed_in_memory(proof), *_set_up_by_each_start(proof, masker)]
    flipped = [it for it in proof.trials(proof.exposed) if proof.suspect.flip.shows_in(it.reward)]
    counts: Counter[tuple[Kind, str]] = Counter()
    for seen in flipped:
        counts.update(list(dict.fromkeys([*_met(proof, seen, shown), *_used_by_both(seen, masker)])))
    usual = [it for it, count in counts.items() if 2 * count > len(flipped)]
    usual.sort(key=lambda it: it[0] != "port")
    return [Resource(kind=kind, name=name) for kind, name in usual[:_MOST]]


def changed_in_memory(proof: Proof) -> list[Resource]:
    """What the sources changed in every trial that flipped. A name in the target's output leads."""
    flipped = [it for it in proof.trials(proof.exposed) if proof.suspect.flip.shows_in(it.reward)]
    if not flipped or not any(key.startswith("memory:") for key in proof.carrier_keys):
        return []
    changes = [[name for it in seen.recorded.attempts[:-1] for name in it.memory_changes] for seen in flipped]
    usual = [it for it in dict.fromkeys(changes[0]) if all(it in names for names in changes)]
    words = set(re.findall(r"\w+", flipped[0].attempt.output))
    named = [it for it in usual if re.findall(r"\w+", it)[-1] in words]
    return [Resource(kind="memory", name=it) for it in (named or usual)[:_MOST]]


def _set_up_by_each_start(proof: Proof, masker: Masker) -> list[Resource]:
    """A second invocation that writes a file anew hides a leak through it, just as it hides one in memory."""
    if not any(key.startswith("memory:") for key in proof.carrier_keys):
        return []

    def paths(tasks: Iterable[str], ways: Collection[str]) -> set[str]:
        traces = (it.attempt.trace for task in tasks for it in proof.evidence.by_task[task] if it.is_alone)
        return {it.name for trace in traces if trace for it in trace.looks() if it.how in ways}

    target = [proof.suspect.target]
    set_up = paths(target, ("create", "write", "replace")) & paths(target, ("read", "mode", "lookup"))
    return [
        Resource(kind="file", name=masker.name("file", it))
        for it in sorted(set_up & paths(proof.suspect.sources, _CHANGES))
        if not (_HOLDS_NO_STATE.match(it) or "/.audit" in it or is_noise("file", it, ""))
    ][:_MOST]


def _met(proof: Proof, seen: Observation, shown: Mapping[str, Shown]) -> Iterator[tuple[Kind, str]]:
    """The leftovers that the target looked at, although none was proved to be needed."""
    contacts = []
    for version, look in proof.evidence.contacts_of(seen).items():
        leftover = version.leftover
        contacts.append(contact(seen.task, "", leftover, shown[leftover.id].name, look))
    for it in sorted(contacts, key=rank):
        if not (it.noise or it.indirect):
            yield it.resource.kind, it.resource.name


def _used_by_both(seen: Observation, masker: Masker) -> Iterator[tuple[Kind, str]]:
    """Where a source wrote or connected, and the target then looked.

    Failing that, a folder in which a source removed something. That gave it a time which no probe keeps.
    """
    *earlier, own = [it.trace.looks() if it.trace else [] for it in seen.recorded.attempts]
    changed = {it.name for it in chain(*earlier) if it.how in _CHANGES} - {EVERY_PORT}
    folders = {dirname(it.name) for it in chain(*earlier) if it.how in ("remove", "move")}
    asked = [it.name for it in own if it.how not in _WRITES and not _HOLDS_NO_STATE.match(it.name)]
    for name in [it for it in asked if it in changed] or [it for it in asked if it in folders]:
        kind: Kind = "file" if name.startswith("/") else "port"
        yield kind, masker.name(kind, name)
