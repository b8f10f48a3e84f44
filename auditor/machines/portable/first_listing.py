"""The file probe for sandboxes that do not start quite alike: each is compared with its own first listing."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing

from auditor.errors import MachineError, ProbeError
from auditor.machines.portable import listing
from auditor.machines.portable.machine import ShellMachine
from auditor.machines.portable.reading import read_contents
from probes.files import Entry

BLIND_SPOTS = (
    "Each sandbox is compared with its own first listing, so what it inherits from an earlier one "
    "shows only in results.",
    listing.BLIND_SPOT,
    "An orphaned process that the sandbox's own init reaps is not listed as a zombie.",
)


class FirstListings:
    def __init__(self, start_untouched: Callable[[], ShellMachine]) -> None:
        self._start_untouched = start_untouched
        self._untouched: dict[str, str] = {}

    def watch(self, machine: ShellMachine, began: float) -> None:
        """Give the machine its file probe. `began` is when its creation began, by `time.monotonic`."""
        try:
            age = math.ceil(time.monotonic() - began) + 2
            baseline = listing.Baseline(machine.shell, self._read_untouched, age)
            machine.scan = listing.ListingScanner(machine.shell, baseline).scan
            machine.native_activity = machine.activity()
        except ProbeError as error:
            raise MachineError(f"{error}\n{listing.NEEDS}") from error

    def _read_untouched(self, entries: Mapping[str, Entry]) -> dict[str, str]:
        if unread := {path: entry for path, entry in entries.items() if path not in self._untouched}:
            with closing(self._start_untouched()) as machine:
                self._untouched |= dict.fromkeys(unread, "") | read_contents(machine.shell, unread)
        return {path: self._untouched[path] for path in entries}
