"""The kinds of leftover. Each is a module that follows `KindProbe`, and a line in `PROBES`."""

from collections.abc import Mapping
from typing import Protocol

from probes.kinds import file, ipc, memory, package, port, process, shared, zombie
from probes.leftovers import Activity, Capture, CapturePair, Diff, Kind, Leftover, MachineTimes, changed_files
from probes.packages import Read


class KindProbe(Protocol):
    KIND: Kind
    """Its label in reports."""

    KERNEL_FILES: tuple[str, ...]
    """Globs of small text files. Every machine reads them into `Activity.kernel_files`."""

    def compare(self, change: CapturePair) -> Diff:
        """Takes the paths that its leftovers own out of `change.paths`."""

    def describe(self, leftover: Leftover, name: str) -> str:
        """What a source did, such as `left a listener on tcp:8000`. `name` is masked."""

    def clean_up(self, leftover: Leftover, name: str) -> str:
        """What a reset would have to do, such as `delete /tmp/flag`."""

    def removal_script(self, leftover: Leftover) -> str:
        """Shell text that takes it off its machine. Empty if it goes with its paths and processes."""


# Files come after the kinds that own some paths, and get the rest.
_IN_ORDER: tuple[KindProbe, ...] = (port, process, package, file, ipc, zombie, shared, memory)
PROBES: Mapping[Kind, KindProbe] = {probe.KIND: probe for probe in _IN_ORDER}
KERNEL_FILES = tuple(glob for probe in _IN_ORDER for glob in probe.KERNEL_FILES)


def diff(
    before: Capture,
    after: Capture,
    read_before: Read,
    read_after: Read,
    native: Activity,
    times: MachineTimes,
) -> Diff:
    """The arguments are as the fields of `CapturePair`."""
    paths = changed_files(before.files, after.files)
    change = CapturePair(before, after, paths, read_before, read_after, native, times)
    result = Diff([], [])
    for probe in _IN_ORDER:
        found = probe.compare(change)
        result.left.extend(found.left)
        result.cleared.extend(found.cleared)
    return result
