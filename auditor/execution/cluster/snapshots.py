"""Give every node the same snapshots, and leave out the nodes that cannot have them."""

import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import ray
from ray.exceptions import RayError

from auditor.errors import ImageError, MachineError, ProbeError
from auditor.execution.cluster.connection import ClusterError, Description, WorkerLost
from auditor.execution.cluster.nodes import MOST_AT_ONCE, Needs, Nodes, RemoteWorker, Reservation, Unfit
from auditor.execution.cluster.shipping import Chunks
from auditor.machines.choice import default_kind
from auditor.model.suite import MachineSpec, Suite

_MOST_LOSSES = 2
_MOST_BASES_ASKED_OF_ALL = 4
"""With more, as where each task has its own image, a node is compared when it first runs one."""
_SETUP_ON_EACH_NODE = (
    "What the machine's `setup` made could not be copied with its `tar`, so it ran again on each node. "
    "If it does not always make the same, results may depend on the node."
)


def _difference(found: Description, wanted: Description) -> str | None:
    """Any that could make a task's result depend on its node."""
    ours, theirs = wanted.facts, found.facts
    if theirs.pinned_to != ours.pinned_to:
        return _other_pin(found, ours.pinned_to)
    for name in sorted(ours.limits.keys() & theirs.limits.keys()):
        if theirs.limits[name].enforced != ours.limits[name].enforced:
            return f"It differs from the others in whether it enforces the limit on {name}."
    if spots := sorted(set(found.blind_spots) ^ set(wanted.blind_spots)):
        return f"Its machines differ from the others' in this: {spots[0]}"
    return None


def _other_pin(found: Description, pin: str) -> str:
    what = "image" if found.facts.kind != "local" else "host, in its system, tools or packages,"
    return f"Its {what} is not the run's: {found.facts.pinned_to[:19]} ({found.facts.host}), not {pin[:19]}."


class Base:
    """What snapshots are made from: a host or an image."""

    def __init__(self, nodes: Nodes, is_built: bool, earlier_pin: str | None) -> None:
        """`is_built` for the image of a Dockerfile. `earlier_pin` is that of a run which is resumed."""
        self.pin, self.asks_all = "", True
        self.refused: dict[str, str] = {}
        self._nodes, self._is_built, self._earlier_pin = nodes, is_built, earlier_pin
        self._lock = threading.Lock()
        self._failure: ImageError | None = None
        self._image_errors: list[ImageError] = []
        self._losses: Counter[str] = Counter()

    def room(self, needs: Needs) -> dict[str, int]:
        return self._nodes.room(needs, self.refused)

    def settle(self, spec: MachineSpec, needs: Needs) -> MachineSpec:
        """Choose the host or image, once, and return the spec that gives it on every node.

        Raises ImageError if the image does not build, or if no node can get it.
        """
        with self._lock:
            while not self.pin:
                if self._failure:
                    raise self._failure
                try:
                    (self._build if self._is_built else self._vote)(spec, needs)
                except ImageError as error:
                    self._failure = error
                except ClusterError:
                    if not self._image_errors:
                        raise
                    self._failure = self._image_errors[0]
        return spec.model_copy(update={"image": self.pin, "dockerfile": None}) if self._is_built else spec

    def _vote(self, spec: MachineSpec, needs: Needs) -> None:
        """Take what most nodes have, so that one odd node cannot shut out the rest."""

        def ask(node: str) -> Description | None:
            with self.refusing_unfit(node):
                return self._identify(node, spec)
            return None

        with ExitStack() as stack, ThreadPoolExecutor(MOST_AT_ONCE) as threads:
            if self.asks_all:
                nodes = list(self.room(needs))
            else:
                nodes = [stack.enter_context(closing(self._nodes.reserve(needs, self.refused))).node]
            found = {
                node: answer for node, answer in zip(nodes, threads.map(ask, nodes), strict=True) if answer
            }

        def support(candidate: Description) -> tuple[bool, int]:
            alike = sum(not _difference(other, candidate) for other in found.values())
            return candidate.facts.pinned_to == self._earlier_pin, alike

        if found:
            chosen = max(found.values(), key=support)
            self.pin = chosen.facts.pinned_to
            for node, description in found.items():
                if reason := _difference(description, chosen):
                    self.refuse(node, reason)

    def _build(self, spec: MachineSpec, needs: Needs) -> None:
        if self._earlier_pin and self._holder(self._earlier_pin):
            self.pin = self._earlier_pin
            return
        with closing(self._nodes.reserve(needs, self.refused)) as reservation:
            node = reservation.node
            with self.refusing_unfit(node):
                self._nodes.worker_on(node).call("check_engine")
            if node not in self.refused:
                with self.refusing_unfit(node, blames_node=False):
                    self.pin = self._identify(node, spec).facts.pinned_to

    def _identify(self, node: str, spec: MachineSpec) -> Description:
        bare = self._nodes.shipper.ship(spec.model_copy(update={"files": None}))
        found: Description = self._nodes.worker_on(node).call("identify", bare)
        return found

    def _holder(self, image: str) -> RemoteWorker | None:
        for node in self._nodes.room(Needs(), {}):
            with suppress(Unfit, MachineError, WorkerLost):
                if (worker := self._nodes.worker_on(node)).call("has_image", image):
                    return worker
        return None

    def supply(self, worker: RemoteWorker) -> None:
        """Copy a built image to this node. Built again there, it would be another image."""
        with worker.locks[self.pin]:
            if self._is_built and not worker.call("has_image", self.pin):
                if (holder := self._holder(self.pin)) is None:
                    raise Unfit("The image was built on a node that is gone, so it could not be copied.")
                worker.call("load_image", self.pin, holder.call("save_image", self.pin))

    @contextmanager
    def refusing_unfit(self, node: str, blames_node: bool = True) -> Iterator[None]:
        """Ends the block and refuses the node if it proves unfit, or keeps losing its worker.

        Without `blames_node`, a machine that cannot be made is the suite's fault, and that is raised.
        """
        try:
            yield
        except Unfit as error:
            self.refuse(node, str(error))
        except MachineError as error:
            if not blames_node:
                raise
            if isinstance(error, ImageError):
                self._image_errors.append(error)
            self.refuse(node, error.evidence if isinstance(error, ImageError) else str(error))
        except WorkerLost:
            self._losses[node] += 1
            if self._losses[node] > _MOST_LOSSES:
                self.refuse(node, "Its worker was lost again and again while machines were being prepared.")

    def refuse(self, node: str, reason: str) -> None:
        self.refused[node] = reason
        self._nodes.note_left_out(node, reason)


class SpreadSnapshot:
    """One machine of the suite. A node makes its snapshot when needed, and it must match the first."""

    def __init__(self, number: int, spec: MachineSpec, kind: str, nodes: Nodes, base: Base) -> None:
        self._number, self._spec, self._kind, self._nodes, self.base = number, spec, kind, nodes, base
        # A microVM takes nothing from the node that talks to it.
        self.needs = Needs() if kind == "runtime" else Needs.of(spec.limits)
        self._layer: Chunks | None = None
        self._first: Description | None = None
        self._notes: list[str] = []
        self._blind_spots: list[str] = []

    def prepare(self) -> Description | ImageError:
        try:
            self._spec = self.base.settle(self._spec, self.needs)
            self.reserve()[0].close()
        except ImageError as error:
            return error
        first = self._first
        assert first is not None
        return first._replace(
            notes=self._notes + first.notes, blind_spots=self._blind_spots + first.blind_spots
        )

    def reserve(self) -> tuple[Reservation, RemoteWorker]:
        """Room on a node whose worker has this snapshot."""
        while True:
            with ExitStack() as stack:
                reservation = stack.enter_context(closing(self._nodes.reserve(self.needs, self.base.refused)))
                with self.base.refusing_unfit(reservation.node, blames_node=self._first is not None):
                    worker = self._nodes.worker_on(reservation.node)
                    self._open(worker)
                    stack.pop_all()
                    return reservation, worker

    def _open(self, worker: RemoteWorker) -> None:
        with worker.locks[self._number]:
            if worker.node in self.base.refused:
                raise Unfit(self.base.refused[worker.node])
            if self._number in worker.snapshots:
                return
            self.base.supply(worker)
            found = self._make(worker) if self._first else self._make_first(worker)
            first, is_pinned = self._first or found, found.facts.pinned_to == self.base.pin
            if reason := _difference(found, first) if is_pinned else _other_pin(found, self.base.pin):
                worker.call("discard", self._number)
                raise Unfit(reason)
            self._first = first
            worker.snapshots.add(self._number)
        if (host := found.facts.host) != first.facts.host:
            self._nodes.notes[f"Node {worker.name} ran the same image on another host: {host}."] = None

    def _make_first(self, worker: RemoteWorker) -> Description:
        # The other kinds keep their snapshots elsewhere than on the node.
        if self._spec.setup and self._kind in ("local", "docker"):
            with suppress(ProbeError):
                pieces, self._notes = worker.call("set_up", self._nodes.shipper.ship(self._spec))
                try:  # An object is lost with the process that put it, so the driver puts its own.
                    self._layer = [ray.put(ray.get(piece)) for piece in pieces]
                except RayError as error:
                    raise WorkerLost from error
                with suppress(MachineError):
                    return self._make(worker)
            self._layer, self._blind_spots = None, [_SETUP_ON_EACH_NODE]
        return self._make(worker)

    def _make(self, worker: RemoteWorker) -> Description:
        spec = self._spec if self._layer is None else self._spec.model_copy(update={"files": None})
        found: Description = worker.call("open", self._number, self._nodes.shipper.ship(spec), self._layer)
        return found


def spread_snapshots(
    suite: Suite, chosen_kind: str | None, nodes: Nodes, earlier_pins: list[str]
) -> list[SpreadSnapshot]:
    bases: dict[object, Base] = {}
    snapshots = []
    for number, spec in enumerate(suite.machines):
        kind = chosen_kind or default_kind(spec)
        key = kind if kind == "local" else (kind, spec.image, spec.dockerfile, spec.sandbox)
        if key not in bases:
            is_built = kind == "docker" and bool(spec.dockerfile) and not spec.image
            bases[key] = Base(nodes, is_built, earlier_pins[number] if earlier_pins else None)
        snapshots.append(SpreadSnapshot(number, spec, kind, nodes, bases[key]))
    for base in bases.values():
        base.asks_all = len(bases) <= _MOST_BASES_ASKED_OF_ALL
    return snapshots
