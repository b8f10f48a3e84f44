"""The report's contacts: what each task looked at that a task leaves. A contact by itself proves no leak."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import get_args

from auditor.order.evidence import Evidence, Observation, Order, Version
from auditor.order.verdict import Conclusion
from auditor.presenting.leftovers import is_noise
from auditor.record.store import Shown
from probes.leftovers import TOUCHED, Leftover
from probes.tracing.looks import How, Look, Trace
from reports.contacts import MOST_SOURCES, READS, is_gone, is_read
from reports.document import Contact, Resource

_MOST_ALIKE = 3
"""Of the leftovers of one source that a task looks at in one way, the last row stands for the rest."""
_RANKS = {how: rank for rank, how in enumerate(get_args(How))}
_READ_BY_TOOLS = re.compile(
    r"/(__pycache__|\.[a-z]+_cache|\.hypothesis|\.npm|\.cache/(pip|uv|go-build))(/|$)"
    r"|^/var/(cache|lib/apt/lists)/|(\.pyc|/\.git/index)$"
)


class _Makers:
    """Says which attempt left a version that another met, without a walk through all of their lane."""

    def __init__(self) -> None:
        self._by_order: dict[Version, dict[Order, list[Observation]]] = {}
        self._main_sources: dict[Version, list[str]] = {}

    def of(self, version: Version, seen: Observation) -> Observation | None:
        """None if the version was not on the machine as this attempt began."""
        if version not in self._by_order:
            self._by_order[version] = {}
            for maker in version.makers:
                self._by_order[version].setdefault(maker.order, []).append(maker)
        makers = self._by_order[version].get(seen.order, [])
        earlier = bisect_left(makers, seen.position, key=lambda maker: maker.position)
        return makers[earlier - 1] if earlier and seen.meets(makers[earlier - 1], version.key) else None

    def main_sources(self, version: Version) -> list[str]:
        if version not in self._main_sources:
            self._main_sources[version] = version.sources[:MOST_SOURCES]
        return self._main_sources[version]


def contacts_of(
    conclusion: Conclusion, shown: Mapping[str, Shown], places: Mapping[int, int]
) -> list[Contact]:
    """`places` gives each attempt's index in the report, by its id."""
    # A folder that is a carrier may hold any number of files, so those are folded like others.
    carriers = {carrier.leftovers[0].key for proof in conclusion.findings for carrier in proof.carriers or ()}
    carried = {key for proof in conclusion.findings for key in proof.carrier_keys}
    found, makers = [], _Makers()
    for evidence in conclusion.table.index.machines:
        for task in evidence.by_task:
            rows_by_source: dict[str, dict[tuple[str, str, str], Contact]] = defaultdict(dict)
            met = set()
            for version, source, look, seen in _contacts(evidence, task, makers):
                if seen:
                    met.add((source, version.key))
                elif (source, version.key) in met:
                    continue
                rows, key = rows_by_source[source], (version.key, look.how, look.phase)
                if key not in rows:
                    rows[key] = contact(task, source, version.leftover, shown[version.leftover.id].name, look)
                    rows[key].noise &= version.key not in carried
                if seen:
                    rows[key].attempts.append(places[seen.attempt.id])
            found += _of_main_sources([_folded(rows, carriers) for rows in rows_by_source.values()])
    return found


def contact(task: str, source: str, leftover: Leftover, name: str, look: Look) -> Contact:
    """`name` is the leftover's, masked. The look's own is never shown, since nothing has masked it."""
    own_names = {leftover.name, leftover.name.removeprefix("unix:"), *leftover.other_ports}
    is_direct = look.name in own_names or any(look.name == path for path, _ in leftover.files)
    # Python lists every folder on its path, and a package may have brought such a folder.
    is_direct &= not (leftover.kind == "package" and look.how in ("list", "lookup"))
    if is_direct and look.how in READS:
        # Another task's log or shell history may well hold an answer.
        is_harmless = leftover.kind == "file" and (
            leftover.change == TOUCHED or bool(_READ_BY_TOOLS.search(name))
        )
    else:
        is_harmless = is_noise(leftover.kind, name, leftover.change)
    return Contact(
        task=task,
        source=source,
        resource=Resource(kind=leftover.kind, name=name),
        how=look.how,
        phase=look.phase,
        change=leftover.change,
        indirect=not is_direct,
        noise=is_harmless,
    )


def rank(row: Contact) -> tuple[bool, bool, bool, int]:
    """The most telling sorts first."""
    return row.noise, row.source == row.task, row.indirect, _RANKS[row.how]


def _contacts(
    evidence: Evidence, task: str, makers: _Makers
) -> Iterator[tuple[Version, str, Look, Observation | None]]:
    """First those in which the leftover was really there, with the attempt."""
    contacts = evidence.contacts(evidence.traces[task].looks)
    if not contacts:
        return
    looks_by_trace: dict[Trace, dict[Version, Look]] = {}
    for seen in evidence.by_task[task]:
        trace = seen.attempt.trace
        if not (trace and seen.position and seen.lane.purpose in ("arm", "hunt")):
            continue
        if trace not in looks_by_trace:
            looks_by_trace[trace] = _looks_at_leftovers(evidence, trace)
        for version, look in looks_by_trace[trace].items():
            if maker := makers.of(version, seen):
                yield version, maker.task, look, seen
    for version, look in contacts.items():
        yield from ((version, source, look, None) for source in makers.main_sources(version))


def _looks_at_leftovers(evidence: Evidence, trace: Trace) -> dict[Version, Look]:
    """By version. What a task reads at a path that it has first cleared is its own, so that is no read."""
    looks = trace.looks()
    found = evidence.contacts(looks)
    clearings: dict[str, Look] = {}
    instead: dict[Look, Look] = {}
    for look in looks:
        if look.how in ("remove", "move"):
            clearings.setdefault(look.name, look)
        elif look.how in READS and look.name in clearings:
            instead[look] = clearings[look.name]
    return {version: instead.get(look, look) for version, look in found.items()}


def _folded(rows: Mapping[tuple[str, str, str], Contact], carriers: Collection[str]) -> list[Contact]:
    """One source's. Only like looks share a row, so that no attempt is said to have read what it listed."""
    alike: dict[object, list[Contact]] = defaultdict(list)
    for key in sorted(rows, key=lambda key: (key[0] not in carriers, rank(rows[key]))):
        row = rows[key]
        group = alike[row.noise or (row.how, row.phase, row.indirect, is_gone(row))]
        if key[0] in carriers or len(group) < (1 if row.noise or row.indirect else _MOST_ALIKE):
            group.append(row)
        else:
            group[-1].leftovers += 1
            group[-1].attempts += row.attempts
    folded = [row for group in alike.values() for row in group]
    for row in folded:
        row.attempts = sorted(set(row.attempts))
    return folded


def _of_main_sources(by_source: list[list[Contact]]) -> list[Contact]:
    """Tasks that list one folder make contacts in the square of their number. Past the most telling sources,
    a row is kept only for an attempt whose reading would otherwise go unlisted."""
    kept: list[Contact] = []
    listed: set[int] = set()
    for number, rows in enumerate(sorted(by_source, key=lambda rows: min(map(rank, rows)))):
        for row in rows:
            if number < MOST_SOURCES or (is_read(row) and not listed.issuperset(row.attempts)):
                kept.append(row)
                listed.update(row.attempts if is_read(row) else ())
    return kept
