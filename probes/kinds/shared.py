"""State outside every machine, as the dump of a [[shared]] block shows it."""

from collections import Counter

from probes.files import digest_of
from probes.leftovers import CapturePair, Diff, Kind, Leftover

KIND: Kind = "shared"
KERNEL_FILES: tuple[str, ...] = ()
UNSEEN = "unseen"
"""The change that every task is taken to make where there is no dump."""


def compare(change: CapturePair) -> Diff:
    """No capture of a machine holds it."""
    return Diff([], [])


def difference(start: bytes, now: bytes) -> bytes:
    """The items that are gone, marked -, and the new ones, marked +. Their order does not count."""
    old, new = (Counter(filter(bytes.strip, dump.splitlines())) for dump in (start, now))
    gone = [b"-" + line for line in sorted((old - new).elements())]
    added = [b"+" + line for line in sorted((new - old).elements())]
    return b"\n".join(gone + added)


def leftover_of(name: str, changes: bytes | None) -> Leftover:
    """Its `state` is the digest under which the changes are kept."""
    if changes is None:
        return Leftover(KIND, name, UNSEEN)
    return Leftover(KIND, name, "changed", state=(digest_of(changes),))


def describe(leftover: Leftover, name: str) -> str:
    verb = "may have changed" if leftover.change == UNSEEN else "changed"
    return f"{verb} the shared state {name}"


def clean_up(leftover: Leftover, name: str) -> str:
    return f"reset {name}"


def removal_script(leftover: Leftover) -> str:
    return ""
