"""What machines stand on, a host or an image, and the nodes that do not have the same."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace

from auditor.cluster.link import ClusterError, Line, RayFailure
from auditor.cluster.nodes import Needs, Nodes, RemoteWorker, Unfit, short
from auditor.cluster.worker import Description
from auditor.errors import ImageError, MachineError
from auditor.running.lanes import Scheduler
from auditor.suites.model import MachineSpec

_MOST_LOSSES = 2


def _other_pin(found: Description, pin: str) -> str:
    what = "image" if found.facts.kind != "local" else "host, in its system, tools or packages,"
    return f"Its {what} is not the run's: {found.facts.pinned_to[:19]} ({found.facts.host}), not {pin[:19]}."


def difference(found: Description, wanted: Description) -> str | None:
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


class Base:
    def __init__(
        self, nodes: Nodes, is_built: bool, earlier_pin: str | None, note: Callable[[str], None]
    ) -> None:
        """`is_built` for the image of a Dockerfile. `earlier_pin` is that of a run which is resumed."""
        self.refused: dict[str, str] = {}
        self.pin: str | None = None
        self._nodes, self._is_built, self._earlier_pin, self._note = nodes, is_built, earlier_pin, note
        self._lock = threading.Lock()
        self._image_errors: dict[str, ImageError] = {}
        """By the node that was refused for it."""
        self._failure: ImageError | None = None
        self._losses: Counter[str] = Counter()

    def settle(self, spec: MachineSpec, needs: Needs, poll: Scheduler | None) -> MachineSpec:
        """Choose the host or image, once, and return the spec that gives it on every node.

        With `poll`, all nodes are asked side by side. Without, the first that has room decides.
        Raises ImageError if the image does not build, or if no node can get it.
        """
        with self._lock:
            while self.pin is None:
                if self._failure:
                    raise self._failure
                try:
                    if self._is_built:
                        self._build(spec, needs)
                    else:
                        self._vote(spec, needs, poll)
                except ImageError as error:
                    self._failure = error
                except ClusterError:
                    if not self._image_errors:
                        raise
                    self._failure = next(iter(self._image_errors.values()))
        return spec.model_copy(update={"image": self.pin, "dockerfile": None}) if self._is_built else spec

    def _vote(self, spec: MachineSpec, needs: Needs, poll: Scheduler | None) -> None:
        """What most nodes have, so that one odd node cannot shut out the rest."""
        found: dict[str, Description] = {}

        def ask(node: str) -> None:
            with self.judging(node):
                found[node] = self._nodes.worker_on(node).call("identify", spec)

        if poll:
            nodes = list(self._nodes.with_room(needs, self.refused))
            poll.each(ask, nodes)
            found = {node: found[node] for node in nodes if node in found}
        else:
            with self._nodes.reserve(needs, self.refused) as (_, node):
                ask(node)

        def support(candidate: Description) -> tuple[bool, int]:
            alike = sum(not difference(it, candidate) for it in found.values())
            return candidate.facts.pinned_to == self._earlier_pin, alike

        if found:
            chosen = max(found.values(), key=support)
            self.pin = chosen.facts.pinned_to
            for node, description in found.items():
                if reason := difference(description, chosen):
                    self.refuse(node, reason)

    def _build(self, spec: MachineSpec, needs: Needs) -> None:
        if self._earlier_pin and self._holder(self._earlier_pin, needs):
            self.pin = self._earlier_pin
            return
        with self._nodes.reserve(needs, self.refused) as (line, node):
            with self.judging(node):
                worker = self._nodes.worker_on(node)
                worker.call_on(line, "images", "check_engine")
            if node not in self.refused:
                with self.judging(node, blames_machines=False):
                    self.pin = worker.call_on(line, "identify", spec).facts.pinned_to

    def _holder(self, image: str, needs: Needs) -> RemoteWorker | None:
        for node in self._nodes.with_room(needs, {}):
            with suppress(Unfit, MachineError, RayFailure):
                if (worker := self._nodes.worker_on(node)).call("images", "has", image):
                    return worker
        return None

    def mismatch(self, found: Description) -> str | None:
        assert self.pin is not None
        return _other_pin(found, self.pin) if found.facts.pinned_to != self.pin else None

    def supply(self, line: Line, worker: RemoteWorker) -> None:
        """See that this node has the built image."""
        if not (self._is_built and self.pin):
            return
        with worker.locks[self.pin]:
            if worker.call_on(line, "images", "has", self.pin):
                return
            if (holder := self._holder(self.pin, Needs())) is None:
                raise Unfit("The image was built on a node that is gone, so it could not be copied.")
            with self._nodes.link.dial() as source:
                reader = SimpleNamespace(
                    next_chunk=partial(holder.call_on, source, "images", "next_chunk", self.pin)
                )
                worker.call("images", "receive", self.pin, listener=reader)

    @contextmanager
    def judging(self, node: str, blames_machines: bool = True) -> Iterator[None]:
        """Ends the block and refuses the node if it proves unfit, or keeps losing its worker."""
        try:
            yield
        except Unfit as error:
            self.refuse(node, str(error))
        except MachineError as error:
            if not blames_machines:
                raise
            if isinstance(error, ImageError):
                self._image_errors[node] = error
            self.refuse(node, error.evidence if isinstance(error, ImageError) else str(error))
        except RayFailure:
            self._losses[node] += 1
            if self._losses[node] > _MOST_LOSSES:
                self.refuse(node, "Its worker was lost again and again while machines were being prepared.")

    def refuse(self, node: str, reason: str) -> None:
        self.refused[node] = reason
        # What follows the first line is the output of a command, which is not to be published.
        self._note(f"Node {short(node)} was left out. {reason.splitlines()[0]}")
