"""What our tracing has disturbed in a run. The record holds it, so that a resumed run spares the same."""

import threading
from dataclasses import replace

from auditor.model.lanes import HARNESS_ID, RESET_ID, Disturbed, Lane
from auditor.record.facts import DisturbedLane
from auditor.record.store import Record

_NAMES = {HARNESS_ID: "the harness", RESET_ID: "the suite's `reset`"}


class Disturbances:
    def __init__(self, record: Record) -> None:
        self._record, self._lock = record, threading.Lock()
        self._entries = record.facts.disturbances

    @property
    def executions(self) -> int:
        """How many were discarded. They are in no score, but they did cost their time."""
        return sum(entry.executions for entry in self._entries)

    def add(self, machine: int, disturbed: Disturbed, executions: int) -> None:
        name = _NAMES.get(disturbed.subject, disturbed.subject)
        note = f"Our tracing may have disturbed {name}, so that was discarded and run again. {disturbed.why}"
        with self._lock:
            self._entries.append(
                DisturbedLane(
                    machine=machine,
                    subject=disturbed.subject,
                    outside=list(disturbed.outside),
                    executions=executions,
                )
            )
            self._record.facts.disturbances = self._entries
            self._record.facts.add_notes([note])

    def sparing(self, lane: Lane) -> Lane:
        """The lane as it is to be run now."""
        return replace(lane, disturbed=frozenset(entry.subject for entry in self._on(lane.machine)))

    def outside(self, machine: int) -> list[str]:
        """What the discarded attempts used beyond their machines, which no untraced attempt can show."""
        return [name for entry in self._on(machine) for name in entry.outside]

    def _on(self, machine: int) -> list[DisturbedLane]:
        return [entry for entry in self._entries if entry.machine == machine]
