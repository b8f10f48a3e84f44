"""Which contacts matter to a reader, and how each is worded."""

from collections import defaultdict
from typing import NamedTuple

from reports.carriers import is_carried_by
from reports.document import AttemptRow, Contact, Finding, Report
from reports.wording import listed, plural, task_name

MOST_SOURCES = 20
"""A task's contacts are listed for so many sources."""
READS = ("read", "exec", "connect")

_VERBS = {
    "exec": ("ran", "run"),
    "read": ("read", "read"),
    "connect": ("connected to", "connect to"),
    "bind": ("tried to bind", "try to bind"),
    "lock": ("tried to lock", "try to lock"),
    "move": ("moved", "move"),
    "list": ("listed", "list"),
    "create": ("tried to create", "try to create"),
    "remove": ("removed", "remove"),
    "write": ("wrote to", "write to"),
    "replace": ("overwrote", "overwrite"),
}
"""What a task did, and what it would do. Any other look is a look-up."""


class Reading(NamedTuple):
    """An attempt, and what it read that other tasks had left."""

    attempt: AttemptRow
    contacts: list[Contact]


def is_telling(contact: Contact) -> bool:
    """It is not harmless, not with the task's own output, and more than a look at a folder."""
    return not (contact.noise or contact.indirect or contact.source == contact.task)


def is_read(contact: Contact) -> bool:
    return is_telling(contact) and contact.how in READS and not is_gone(contact)


def is_gone(contact: Contact) -> bool:
    """The source took something away, so there was nothing to read."""
    return contact.change in ("removed", "stopped", "closing")


def verb(contact: Contact) -> str:
    did, do = _VERBS.get(contact.how, ("looked up", "look up"))
    if not contact.indirect and is_gone(contact) and contact.how in READS:
        did, do = "looked for", "look for"
    words = did if contact.attempts else f"would {do}"
    if not contact.indirect:
        return words
    if contact.resource.kind == "port" and contact.how == "list":
        return f"{words} the ports, among them"
    return f"{words} the folder of" if contact.how in ("list", "move") else f"{words} a path in"


def what(contact: Contact) -> str:
    others = contact.leftovers - 1
    return f"{contact.resource.key} and {others:,} more" if others else contact.resource.key


def phase(contact: Contact) -> str:
    return f"{contact.phase} phase" if contact.phase else "phase unknown"


def clause(contact: Contact) -> str:
    """Such as `read file:/tmp/notes, which task-1 left (agent phase)`."""
    source = "its own earlier trial" if contact.source == contact.task else task_name(contact.source)
    done = contact.change if contact.change in ("removed", "stopped") else "left"
    when = f" ({phase(contact)})" if contact.phase else ""
    return f"{verb(contact)} {what(contact)}, which {source} {done}{when}"


def how_often(contact: Contact) -> str:
    """A look counts even where nothing was there, since a leftover would have changed its answer."""
    if contact.attempts:
        return f"It was there in {plural(len(contact.attempts), 'attempt')}."
    return "The task looks at that place, and would meet it there."


def findings_by_contact(report: Report) -> list[list[Finding]]:
    """For each of the report's contacts, the confirmed findings whose leak runs along it."""
    by_pair = defaultdict(list)
    for finding in (found for found in report.findings if found.status == "confirmed"):
        for source in finding.sources:
            by_pair[source, finding.target].append(finding)
    return [
        [
            found
            for found in by_pair.get((contact.source, contact.task), ())
            if is_carried_by(found, contact.resource)
        ]
        for contact in report.contacts
    ]


def readings(report: Report) -> list[Reading]:
    """Only for a sampled agent: its score is noisy, while what it read is a fact from a single attempt.

    The attempts that are scored come before those of the hunt.
    """
    if report.watch or not report.manifest or report.manifest.agent in ("oracle", "nop"):
        return []
    by_attempt = defaultdict(list)
    for contact in sorted(filter(is_read, report.contacts), key=lambda contact: contact.phase != "agent"):
        for place in contact.attempts:
            by_attempt[place].append(contact)
    places = sorted(by_attempt, key=lambda place: (report.attempts[place].arm == "hunt", place))
    return [Reading(report.attempts[place], by_attempt[place]) for place in places]


def readings_in_words(found: list[Reading]) -> str:
    tasks = listed(dict.fromkeys(reading.attempt.task for reading in found), 5)
    scored = sum(reading.attempt.arm != "hunt" for reading in found)
    return f"{plural(len(found), 'attempt')} of {tasks}, {scored or 'none'} of them scored."
