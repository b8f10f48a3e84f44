"""Open a cluster for a run, and stand in for the snapshots that its workers hold."""

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Literal, NamedTuple

from auditor.agents.agent import Agent
from auditor.errors import ImageError, MachineError
from auditor.execution.cluster.connection import Connection, Description, WorkerLost
from auditor.execution.cluster.dispatch import Dispatcher
from auditor.execution.executor import RunLane
from auditor.machines.choice import default_kind
from auditor.machines.contract import Machine
from auditor.machines.snapshot import Site, Snapshot
from auditor.machines.unavailable import UnavailableSnapshot, require_one
from auditor.model.lanes import Lane, LaneResult
from auditor.model.options import Options
from auditor.model.suite import MachineSpec, Suite
from auditor.record.masking import Masker
from auditor.record.store import Record
from auditor.runners.contract import LaneListener
from auditor.runners.ready import ReadySnapshot, make_ready
from auditor.runners.registry import Runners
from auditor.runners.shared import SharedState
from auditor.runners.watching import Originals, ResetBaseline
from probes.files import digest_of
from reports.document import MachineFacts


class Cluster(NamedTuple):
    ready_snapshots: list[ReadySnapshot]
    run_lane: RunLane
    room: int
    """How many machines it holds at once."""


class _ClusterSnapshot(Snapshot):
    def __init__(self, number: int, spec: MachineSpec, first: Description, connection: Connection) -> None:
        super().__init__(spec)
        self._number, self._connection = number, connection
        self._facts, self.blind_spots, self.notes, self.why_untraced, self.packages = first
        self.kind, self.pinned_to = self._facts.kind, self._facts.pinned_to
        self.host, self.limits, self.can_trace = self._facts.host, self._facts.limits, not self.why_untraced

    def facts(self) -> MachineFacts:
        return self._facts.model_copy(update={"image": None} if self.spec.dockerfile else {})

    def drift(self) -> list[str]:
        return list(self._connection.request("drift", self._number))

    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> Machine:
        raise MachineError("On a cluster, machines are started by lanes only.")

    def close(self) -> None:
        self._connection.close()


class _ClusterOriginals(Originals):
    def __init__(self, number: int, snapshot: Snapshot, record: Record, dispatcher: Dispatcher) -> None:
        super().__init__(snapshot, record)
        self._number, self._dispatcher = number, dispatcher

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        if not paths:
            return {}
        with self._dispatcher.reserved_worker(self._number) as worker:
            try:
                found: dict[str, bytes] = worker.call("originals", self._number, paths)
            except WorkerLost as error:
                raise MachineError(f"The worker on node {worker.node} was lost.") from error
        self._contents.put({digest_of(data): data for data in found.values()})
        return found


@contextmanager
def open_cluster(
    suite: Suite, options: Options, site: Site, record: Record, runners: Runners
) -> Iterator[Cluster]:
    assert options.cluster is not None
    masker, lock = Masker.for_suite(suite), threading.Lock()
    agent, tasks = Agent(options.agent, options.timeouts), {task.id: task for task in suite.tasks}

    def remark(fact: Literal["notes", "drift"], text: str) -> None:
        """Goes to the record at once, so that an interruption loses none."""
        with lock:
            add = record.facts.add_notes if fact == "notes" else record.facts.add_drift
            add([masker.text(text)])

    def next_step() -> str:
        again = f"go on with `audit resume {record.folder}`" if record.facts.has_manifest else "run again"
        return f"When that is mended, {again}."

    def stand_in(number: int, first: Description | ImageError) -> ReadySnapshot:
        spec = suite.machines[number]
        if isinstance(first, ImageError):
            unavailable = UnavailableSnapshot(options.machine or default_kind(spec), spec, first)
            return make_ready(unavailable, tasks, agent, record)
        snapshot = _ClusterSnapshot(number, spec, first, connection)
        originals = _ClusterOriginals(number, snapshot, record, dispatcher)
        shared = SharedState((), record)
        return ReadySnapshot(snapshot, tasks, agent, record, originals, ResetBaseline(), shared, {})

    def run_lane(lane: Lane, listener: LaneListener) -> LaneResult:
        ready = ready_snapshots[lane.machine]
        if isinstance(ready.snapshot, UnavailableSnapshot):  # no machine starts, so no node is needed
            return runners.run(ready, lane, listener)
        return dispatcher.run(lane, listener)

    with closing(Connection(options.cluster, next_step)) as connection:
        dispatcher = Dispatcher(connection, record, remark)
        earlier = (
            [machine.pinned_to for machine in record.facts.manifest.machines]
            if record.facts.has_manifest
            else []
        )
        firsts, room = connection.request("prepare", suite, options, site, earlier)
        dispatcher.record_notes()
        ready_snapshots = [stand_in(number, first) for number, first in enumerate(firsts)]
        require_one([ready.snapshot for ready in ready_snapshots])
        yield Cluster(ready_snapshots, run_lane, room)
