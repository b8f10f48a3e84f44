"""The cluster's nodes as the audit sees them: room on one, and the worker there."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from auditor.cluster.audit_requests import AuditRequests
from auditor.cluster.link import ClusterError, Line, Link, RayFailure
from auditor.cluster.release import own_release
from auditor.errors import MachineError
from auditor.running.executor import Stopped
from auditor.suites.model import Limits

LEAST_CPUS = 0.1
MOST_AT_ONCE = 512
_SPARE_LINES = 16
_SECONDS_BETWEEN_LOOKS, _SECONDS_TO_START, _SECONDS_TO_CLOSE = 2, 120, 30
_MOST_REASONS_TOLD = 3


def short(node: str) -> str:
    """As `ray list nodes` begins it. A report is published, so it names no host."""
    return node[:8]


class Needs(NamedTuple):
    cpus: float = LEAST_CPUS
    memory: int = 0

    @classmethod
    def of(cls, limits: Limits) -> "Needs":
        """The kill threshold, not the guarantee: a node that runs out would kill the innocent."""
        return cls(max(limits.cpus or 1, LEAST_CPUS), limits.memory or limits.memory_guaranteed or 0)

    def times_in(self, resources: Mapping[str, float]) -> int:
        return int(min(resources.get(name, 0) / it + 1e-9 for name, it in self.bundle.items()))

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus} | ({"memory": self.memory} if self.memory else {})

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU(s)" + f" and {self.memory / (1 << 30):.3g} GiB" * bool(self.memory)


class Unfit(Exception):
    """This node is not to be used. The text says why."""


class RemoteWorker:
    def __init__(
        self, node: str, link: Link, requests: AuditRequests, on_loss: Callable[[str], None]
    ) -> None:
        self.node, self.name, self.is_lost = node, os.urandom(8).hex(), False
        self.machines: set[int] = set()
        self.locks: dict[object, threading.Lock] = defaultdict(threading.Lock)
        self._link, self._requests, self._on_loss = link, requests, on_loss

    def call(self, method: str, *arguments: object, listener: object = None) -> Any:
        with self._link.dial() as line:
            return self.call_on(line, method, *arguments, listener=listener)

    def call_on(self, line: Line, method: str, *arguments: object, listener: object = None) -> Any:
        """Of worker.Worker. `listener` is asked before `AuditRequests`.

        Raises RayFailure if the worker is lost.
        """
        name, value = self._tell(line, (method, arguments))
        while name not in ("done", "failed"):
            answer = getattr(listener if hasattr(listener, name) else self._requests, name)
            name, value = self._tell(line, answer(*value))
        if name == "failed":
            raise value
        return value

    def _tell(self, line: Line, message: object) -> Any:
        try:
            return line.tell(self.name, message)
        except RayFailure:
            self.is_lost = True
            self._on_loss(f"The worker on node {short(self.node)} was lost.")
            raise


class Nodes:
    def __init__(
        self, link: Link, requests: AuditRequests, joining: tuple[object, ...], note: Callable[[str], None]
    ) -> None:
        """`joining` is what Worker.join takes after the node's name."""
        self.link, self._requests, self._joining, self._note = link, requests, joining, note
        self._release = own_release()
        self._workers: dict[str, RemoteWorker] = {}
        self._unfit: dict[str, str] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._queue, self._closing = threading.Lock(), threading.Lock()

    @property
    def workers(self) -> list[RemoteWorker]:
        return [it for it in list(self._workers.values()) if not it.is_lost]

    def with_room(self, needs: Needs, refused: Mapping[str, str]) -> dict[str, int]:
        """How many such machines each usable node holds. Raises if none holds any."""
        alive = self._alive()
        reasons = {**self._unfit, **refused}
        room = {node: needs.times_in(it) for node, it in alive.items() if node not in reasons}
        if any(room.values()):
            return {node: count for node, count in room.items() if count}
        told = [f"Node {short(node)}: {why}" for node, why in reasons.items() if node in alive]
        others = " other" * bool(told)
        lacking = [f"No{others} node has {needs} to reserve for a machine."] * bool(room)
        raise ClusterError(
            "\n".join(
                [
                    f"No node of the cluster at {self.link.address} can run the tasks.",
                    *told[:_MOST_REASONS_TOLD],
                    *lacking,
                    self.link.next_step(),
                ]
            )
        )

    @contextmanager
    def reserve(self, needs: Needs, refused: Mapping[str, str]) -> Iterator[tuple[Line, str]]:
        """Waits for room, which is held until the line is hung up."""
        with self.link.dial() as line:
            # One request at a time, or Ray would let short lanes overtake a long one for ever.
            with self._queue, self._asking():
                avoided = [*self._unfit, *refused]
                while not (node := line.request("reserve", needs.bundle, avoided, _SECONDS_BETWEEN_LOOKS)):
                    self.with_room(needs, refused)
            yield line, node
            with suppress(RayFailure):
                line.request("release")  # before the next lane asks, which would otherwise be put off

    def worker_on(self, node: str) -> RemoteWorker:
        """Starts one if need be. Raises Unfit."""
        with self._locks[node]:
            if node not in self._unfit and (node not in self._workers or self._workers[node].is_lost):
                try:
                    self._start(node)
                except (Unfit, MachineError, RayFailure) as error:
                    self._workers.pop(node, None)
                    cannot_start = f"Is eval-auditor installed there? Its worker did not start: {error}."
                    self._unfit[node] = cannot_start if isinstance(error, RayFailure) else str(error)
                    self._note(f"Node {short(node)} was left out. {self._unfit[node]}")
            if node in self._unfit:
                raise Unfit(self._unfit[node])
            return self._workers[node]

    def _start(self, node: str) -> None:
        worker = RemoteWorker(node, self.link, self._requests, self._note)
        lines = min(Needs().times_in(self._alive().get(node, {})), MOST_AT_ONCE) + _SPARE_LINES
        with self.link.dial() as line:
            release = line.request("start_relay", worker.name, node, lines, patience=_SECONDS_TO_START)
            if release != self._release:
                raise Unfit(f"It has eval-auditor {release}, and this host has {self._release}.")
            worker.call_on(line, "join", short(node), *self._joining)
        self._workers[node] = worker

    def _alive(self) -> dict[str, dict[str, float]]:
        with self.link.dial() as line, self._asking():
            return dict(line.request("nodes"))

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except RayFailure as failure:
            raise self.link.failure(f"failed: {failure}") from None

    def close(self) -> None:
        """Returns once the workers have removed their machines. Safe to call twice, from any thread."""

        def dismiss(worker: RemoteWorker) -> None:
            with self.link.dial() as line, suppress(RayFailure, Stopped):
                line.tell(worker.name, ("close", ()), _SECONDS_TO_CLOSE)

        with self._closing:
            if self.link.is_closing:
                return
            self.link.is_closing = True
            try:
                with ThreadPoolExecutor(MOST_AT_ONCE) as threads:
                    list(threads.map(dismiss, self.workers))
            finally:
                self.link.close()
