"""The cluster's nodes: room on one is a placement group, and its worker is an actor."""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from auditor.agents.agent import Agent
from auditor.errors import AuditError, MachineError
from auditor.execution.cluster.connection import ClusterError, WorkerLost
from auditor.execution.cluster.shipping import Shipper, filled_values
from auditor.execution.cluster.worker import Worker, own_release
from auditor.machines.snapshot import Site
from auditor.model.options import Options
from auditor.model.suite import Limits, Suite

MOST_AT_ONCE = 512
_LEAST_CPUS = 0.1
_SPARE_THREADS = 16
_SECONDS_BETWEEN_LOOKS, _SECONDS_TO_START, _SECONDS_TO_CLOSE = 2, 120, 30
_MOST_REASONS_TOLD = 3


def short(node: str) -> str:
    """As `ray list nodes` begins it. A report is published, so it names no host."""
    return node[:8]


def last_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1].strip().rstrip(".")


class Needs(NamedTuple):
    cpus: float = _LEAST_CPUS
    memory: int = 0

    @classmethod
    def of(cls, limits: Limits) -> "Needs":
        """Reserves the memory at which a task is killed: a node that ran out would kill other tasks."""
        return cls(max(limits.cpus or 1, _LEAST_CPUS), limits.memory or limits.memory_guaranteed or 0)

    def times_in(self, resources: Mapping[str, float]) -> int:
        return int(min(resources.get(name, 0) / amount + 1e-9 for name, amount in self.bundle.items()))

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus} | ({"memory": self.memory} if self.memory else {})

    def __str__(self) -> str:
        memory = f" and {self.memory / (1 << 30):.3g} GiB" if self.memory else ""
        return f"{self.cpus:g} CPU(s){memory}"


class Unfit(Exception):
    """This node is not to be used. The text says why."""


class Reservation:
    def __init__(self, group: PlacementGroup, node: str) -> None:
        self._group, self.id, self.node = group, group.id.hex(), node

    def close(self) -> None:
        with suppress(RayError):
            ray.util.remove_placement_group(self._group)


class RemoteWorker:
    def __init__(self, node: str, threads: int, notes: dict[str, None]) -> None:
        self.node, self.name, self.is_lost, self._notes = node, short(node), False, notes
        self.snapshots: set[int] = set()
        self.locks: dict[object, threading.Lock] = defaultdict(threading.Lock)
        # Ray restarts and retries nothing: only the audit knows what a loss means for a score.
        self.actor: Any = (
            ray.remote(Worker)
            .options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
                num_cpus=0,
                max_concurrency=threads,
                max_restarts=0,
                max_task_retries=0,
                enable_task_events=False,
            )
            .remote()
        )

    def call(self, method: str, *arguments: object, timeout: float | None = None) -> Any:
        """Calls a method of `Worker`. Raises its AuditError, or WorkerLost."""
        try:
            return ray.get(getattr(self.actor, method).remote(*arguments), timeout=timeout)
        except RayTaskError as error:
            if isinstance(error.cause, AuditError):
                raise error.cause from None
            if isinstance(error.cause, OSError | sqlite3.Error):
                raise MachineError(f"The worker could not keep its files: {error.cause}.") from None
            if isinstance(error.cause, RayError):  # it was reading an image from a worker that is lost
                raise WorkerLost(last_line(error)) from None
            raise RuntimeError(str(error)) from None
        except RayError as error:
            ray.kill(self.actor)  # it may only be out of reach, and its lanes are about to run elsewhere
            self.is_lost = True
            if timeout is None:
                self._notes[f"The worker on node {self.name} was lost."] = None
            raise WorkerLost(last_line(error)) from None


class Nodes:
    def __init__(self, address: str) -> None:
        self.notes: dict[str, None] = {}
        """For the report, each once and in order."""
        self.shipper = Shipper()
        self._address, self._release = address, own_release()
        self._workers: dict[str, RemoteWorker] = {}
        self._unfit: dict[str, str] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._queue = threading.Lock()

    def serve(self, suite: Suite, options: Options, site: Site) -> None:
        # Ray may spill a large argument to disk, so the passed-in values are a small one of their own.
        agent, values = Agent(options.agent, options.timeouts), filled_values(suite)
        self._joining = options.machine, agent, site, values, self.shipper.ship(suite.tasks)

    def workers(self) -> list[RemoteWorker]:
        return [worker for worker in list(self._workers.values()) if not worker.is_lost]

    def room(self, needs: Needs, refused: Mapping[str, str]) -> dict[str, int]:
        """How many such machines each usable node holds. Raises if none holds any."""
        alive, reasons = self._alive(), {**self._unfit, **refused}
        room = {node: needs.times_in(resources) for node, resources in alive.items() if node not in reasons}
        if any(room.values()):
            return {node: count for node, count in room.items() if count}
        told = [f"Node {short(node)}: {why}" for node, why in reasons.items() if node in alive]
        no_node = "No other node" if told else "No node"
        lacking = [f"{no_node} has {needs} to reserve for a machine."] if room else []
        opening = f"No node of the cluster at {self._address} can run the tasks."
        raise ClusterError("\n".join([opening, *told[:_MOST_REASONS_TOLD], *lacking]))

    def reserve(self, needs: Needs, refused: Mapping[str, str]) -> Reservation:
        """Waits for room. One asks at a time, or Ray would let small machines keep a large one waiting."""
        with self._queue, self._asking_ray():
            avoided = ",".join([*self._unfit, *refused])
            selector = {"ray.io/node-id": f"!in({avoided})"} if avoided else {}
            group = ray.util.placement_group([needs.bundle], bundle_label_selector=[selector])
            try:
                while not (
                    group.wait(_SECONDS_BETWEEN_LOOKS)
                    and (node := ray.util.placement_group_table(group)["bundles_to_node_id"][0])
                ):
                    self.room(needs, refused)
            except ClusterError:
                ray.util.remove_placement_group(group)
                raise
            return Reservation(group, node)

    def worker_on(self, node: str) -> RemoteWorker:
        """Starts one if need be. Raises Unfit."""
        with self._locks[node]:
            if node not in self._unfit and (node not in self._workers or self._workers[node].is_lost):
                try:
                    self._workers[node] = self._start(node)
                except (Unfit, MachineError, WorkerLost) as error:
                    cannot_start = f"Is eval-auditor installed there? Its worker did not start: {error}."
                    self._unfit[node] = cannot_start if isinstance(error, WorkerLost) else str(error)
                    self.note_left_out(node, self._unfit[node])
            if node in self._unfit:
                raise Unfit(self._unfit[node])
            return self._workers[node]

    def note_left_out(self, node: str, reason: str) -> None:
        # What follows the first line is the output of a command, which is not to be published.
        self.notes[f"Node {short(node)} was left out. {reason.splitlines()[0]}"] = None

    def close(self) -> None:
        if closings := [worker.actor.close.remote() for worker in self.workers()]:
            ray.wait(closings, num_returns=len(closings), timeout=_SECONDS_TO_CLOSE)

    def _start(self, node: str) -> RemoteWorker:
        threads = min(Needs().times_in(self._alive().get(node, {})), MOST_AT_ONCE) + _SPARE_THREADS
        worker = RemoteWorker(node, threads, self.notes)
        if (release := worker.call("release", timeout=_SECONDS_TO_START)) != self._release:
            raise Unfit(f"It has eval-auditor {release}, and this host has {self._release}.")
        worker.call("join", worker.name, *self._joining)
        return worker

    def _alive(self) -> dict[str, dict[str, float]]:
        """The resources of each node. The head comes last, since it has other work."""
        with self._asking_ray():
            alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        alive.sort(key=lambda node: "node:__internal_head__" in node["Resources"])
        return {node["NodeID"]: node["Resources"] for node in alive}

    @contextmanager
    def _asking_ray(self) -> Iterator[None]:
        try:
            yield
        except ClusterError:
            raise
        except Exception as error:  # Ray raises many kinds
            raise ClusterError(f"The Ray cluster at {self._address} failed: {last_line(error)}.") from None
