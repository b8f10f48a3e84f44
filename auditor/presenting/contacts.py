"""The report's contacts: what each task looked at that a task leaves. A contact by itself proves no leak."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import get_args

from auditor.analysis.check import Conclusion
from auditor.analysis.evidence import Evidence, Observation, Version, mask_of_numbers
from auditor.presenting.leftovers import is_noise
from auditor.running.record import Shown
from probes.tracing.looks import How, Look
from reports.document import Contact, Resource

_MOST_SOURCES, _MOST_FOR_ONE_SOURCE = 20, 3
"""Of one task. Further contacts with one source are counted in its last row."""
_RANKS = {how: rank for rank, how in enumerate(get_args(How))}


def contacts_of(
    conclusion: Conclusion, shown: Mapping[str, Shown], places: Mapping[int, int]
) -> list[Contact]:
    """`places` gives each attempt's index in the report, by its id."""
    carriers = {key for it in conclusion.findings for key in it.carrier_keys}
    found = []
    for assessment in conclusion.assessments:
        sources: dict[Version, list[str]] = {}
        for task in assessment.evidence.by_task:
            rows: dict[tuple[str, bool], dict[str, Contact]] = defaultdict(dict)
            for version, source, look, seen in _contacts(assessment.evidence, task, sources):
                leftover, name = version.leftover, shown[version.leftover.id].name
                is_harmless = version.key not in carriers and is_noise(leftover.kind, name, leftover.change)
                resource = Resource(kind=leftover.kind, name=name)
                new = Contact(
                    task=task,
                    source=source,
                    resource=resource,
                    how=look.how,
                    phase=look.phase,
                    noise=is_harmless,
                )
                row = rows[source, is_harmless].setdefault(version.key, new)
                row.attempts += [places[seen.attempt.id]] if seen else []
            for (_, is_harmless), by_key in sorted(rows.items(), key=lambda it: it[0][1])[:_MOST_SOURCES]:
                ranked = sorted(by_key, key=lambda key: (key not in carriers, _RANKS[by_key[key].how]))
                found += _folded([by_key[key] for key in ranked], 1 if is_harmless else _MOST_FOR_ONE_SOURCE)
    return found


def _contacts(
    evidence: Evidence, task: str, sources: dict[Version, list[str]]
) -> Iterator[tuple[Version, str, Look, Observation | None]]:
    """First those in which the leftover was really there, with the attempt. `sources` is a cache."""
    contacts = evidence.contacts(task)
    mask = mask_of_numbers(list(contacts))
    for number in contacts:
        if (version := evidence.versions[number]) not in sources:
            sources[version] = version.sources[:_MOST_SOURCES]
    for seen in evidence.by_task[task]:
        if seen.met & mask and seen.recorded.lane.purpose in ("arm", "hunt"):
            for number, look in evidence.contacts_of(seen).items():
                version = evidence.versions[number]
                earlier = (it for it in reversed(version.makers) if it.recorded is seen.recorded)
                maker = next((it for it in earlier if it.position < seen.position), None)
                yield version, maker.task if maker else sources[version][0], look, seen
    for number, look in contacts.items():
        version = evidence.versions[number]
        yield from ((version, source, look, None) for source in sources[version])


def _folded(rows: list[Contact], most: int) -> list[Contact]:
    for row in rows[most:]:
        rows[most - 1].leftovers += 1
        rows[most - 1].attempts += row.attempts
    for row in rows[:most]:
        row.attempts = sorted(set(row.attempts))
    return rows[:most]
