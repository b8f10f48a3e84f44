"""One machine of the suite, made ready on whichever nodes come to run it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress

from auditor.cluster.bases import Base, difference
from auditor.cluster.link import Line, RayFailure
from auditor.cluster.nodes import Needs, Nodes, RemoteWorker, Unfit, short
from auditor.cluster.shipping import ByteRange
from auditor.cluster.worker import Description
from auditor.errors import MachineError, ProbeError
from auditor.machines.contract import Machine
from auditor.machines.snapshot import Snapshot
from auditor.running.lanes import Scheduler
from auditor.running.watching import Contents, Originals
from auditor.suites.model import MachineSpec
from reports.document import MachineFacts

_SETUP_ON_EACH_NODE = (
    "What the machine's `setup` made could not be copied with its `tar`, so it ran again on each node. "
    "If it does not always make the same, results may depend on the node."
)


class ClusterSnapshot(Snapshot):
    """Stands for the snapshots on the workers, which are all held to the first."""

    def __init__(
        self, number: int, spec: MachineSpec, kind: str, nodes: Nodes, base: Base, note: Callable[[str], None]
    ) -> None:
        super().__init__(spec)
        self.kind, self.number, self._nodes, self.base, self._note = kind, number, nodes, base, note
        # A microVM takes nothing from the node that talks to it.
        self.needs = Needs() if kind == "runtime" else Needs.of(spec.limits)
        self._layer: list[ByteRange] | None = None
        self._first: Description | None = None

    def prepare_first(self, poll: Scheduler | None) -> None:
        self._portable = self.base.settle(self.spec, self.needs, poll)
        with self.reserved_worker():
            assert self._first is not None
        facts = self._first.facts
        self.kind, self.pinned_to, self.host, self.limits = (
            facts.kind,
            facts.pinned_to,
            facts.host,
            facts.limits,
        )
        self.blind_spots += self._first.blind_spots
        self.notes += self._first.notes
        self.why_untraced, self.can_trace = self._first.why_untraced, not self._first.why_untraced

    @contextmanager
    def reserved_worker(self) -> Iterator[tuple[Line, RemoteWorker]]:
        """Reserved room on a node whose worker has this snapshot."""
        while True:
            with self._nodes.reserve(self.needs, self.base.refused) as (line, node):
                ready = None
                # Until one node has made the snapshot, a failure is the suite's, not the node's.
                with self.base.judging(node, blames_machines=self._first is not None):
                    worker = self._nodes.worker_on(node)
                    self._open(line, worker)
                    ready = worker
                if ready:
                    yield line, ready
                    return

    def _open(self, line: Line, worker: RemoteWorker) -> None:
        with worker.locks[self.number]:
            if worker.node in self.base.refused:
                raise Unfit(self.base.refused[worker.node])
            if self.number in worker.machines:
                return
            self.base.supply(line, worker)
            found = self._make(line, worker) if self._first else self._make_first(line, worker)
            if reason := self.base.mismatch(found) or (self._first and difference(found, self._first)):
                worker.call_on(line, "discard", self.number)
                raise Unfit(reason)
            self._first = self._first or found
            worker.machines.add(self.number)
        if found.facts.host != self._first.facts.host:
            self._note(f"Node {short(worker.node)} ran the same image on another host: {found.facts.host}.")

    def _make_first(self, line: Line, worker: RemoteWorker) -> Description:
        # The other kinds keep their snapshots elsewhere than on the node.
        if self.spec.setup and self.kind in ("local", "docker"):
            with suppress(ProbeError):
                self._layer, self.notes = worker.call_on(line, "set_up", self._portable)
                with suppress(MachineError):
                    return self._make(line, worker)
            self._layer, self.blind_spots = None, [_SETUP_ON_EACH_NODE]
        return self._make(line, worker)

    def _make(self, line: Line, worker: RemoteWorker) -> Description:
        found: Description = worker.call_on(line, "open", self.number, self._portable, self._layer)
        return found

    def facts(self) -> MachineFacts:
        assert self._first is not None
        return self._first.facts.model_copy(update={"image": None} if self.spec.dockerfile else {})

    def drift(self) -> list[str]:
        found: list[str] = []
        for worker in self._nodes.workers:
            if self.number in worker.machines:
                with suppress(RayFailure):
                    found += [f"Node {short(worker.node)}: {it}" for it in worker.call("drift", self.number)]
        return found

    def start(self, labels: Mapping[str, str], replacing: Machine | None = None) -> Machine:
        raise MachineError("On a cluster, machines are started by lanes only.")

    def close(self) -> None:
        self._nodes.close()


class ClusterOriginals(Originals):
    def __init__(self, snapshot: ClusterSnapshot, contents: Contents) -> None:
        super().__init__(snapshot, contents)
        self._reserved_worker, self._number = snapshot.reserved_worker, snapshot.number

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        if not paths:
            return {}
        with self._reserved_worker() as (line, worker):
            try:
                return dict(worker.call_on(line, "originals", self._number, paths))
            except RayFailure as failure:
                raise MachineError(f"The worker on node {short(worker.node)} was lost.") from failure
