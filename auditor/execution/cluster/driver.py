"""The driver process: Ray's client, for as long as the audit keeps its standard input open."""

import logging
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import ray

from auditor.errors import ImageError
from auditor.execution.cluster.connection import Description, DriverManager, WorkerLost
from auditor.execution.cluster.nodes import MOST_AT_ONCE, Nodes, RemoteWorker, Reservation, last_line
from auditor.execution.cluster.snapshots import SpreadSnapshot, spread_snapshots
from auditor.machines.snapshot import Site
from auditor.model.options import Options
from auditor.model.suite import Suite

_SECONDS_TO_DISCONNECT = 3


class Driver:
    """Its public methods are all that the audit can ask. Snapshots go by their number in the suite."""

    def __init__(self, address: str) -> None:
        self._nodes = Nodes(address)
        self._reserved: dict[str, tuple[Reservation, RemoteWorker]] = {}

    def prepare(
        self, suite: Suite, options: Options, site: Site, earlier_pins: list[str]
    ) -> tuple[list[Description | ImageError], int]:
        """Make each snapshot on one node. Also returns how many machines the cluster holds at once."""
        self._nodes.serve(suite, options, site)
        self._snapshots = snapshots = spread_snapshots(suite, options.machine, self._nodes, earlier_pins)
        made = list(ThreadPoolExecutor(_room(snapshots)).map(SpreadSnapshot.prepare, snapshots))
        usable = [
            snapshot
            for snapshot, first in zip(snapshots, made, strict=True)
            if isinstance(first, Description)
        ]
        return made, _room(usable)

    def reserve(self, number: int) -> tuple[str, str]:
        """Room on a node that has the snapshot. Returns an id for `call` and `release`, and the node."""
        reservation, worker = self._snapshots[number].reserve()
        self._reserved[reservation.id] = reservation, worker
        return reservation.id, worker.name

    def call(self, reservation: str, method: str, *arguments: object) -> Any:
        return self._reserved[reservation][1].call(method, *arguments)

    def refuse(self, reservation: str, number: int, reason: str) -> None:
        self._snapshots[number].base.refuse(self._reserved[reservation][1].node, reason)

    def release(self, reservation: str) -> None:
        self._reserved.pop(reservation)[0].close()

    def drift(self, number: int) -> list[str]:
        found = []
        for worker in self._nodes.workers():
            if number in worker.snapshots:
                with suppress(WorkerLost):
                    found += [f"Node {worker.name}: {change}" for change in worker.call("drift", number)]
        return found

    def notes(self) -> list[str]:
        return list(self._nodes.notes)

    def close(self) -> None:
        self._nodes.close()


def _room(snapshots: list[SpreadSnapshot]) -> int:
    unlike = {(snapshot.needs, frozenset(snapshot.base.refused)): snapshot for snapshot in snapshots}.values()
    return min(
        max((sum(snapshot.base.room(snapshot.needs).values()) for snapshot in unlike), default=1),
        MOST_AT_ONCE,
    )


def main() -> None:
    address, path = sys.argv[2:]
    key, answer, sys.stdout = os.environ.pop("AUDIT_DRIVER_KEY"), sys.stdout, sys.stderr
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        driver = Driver(address)
        DriverManager.register("driver", lambda: driver)
        server = DriverManager(path, key.encode()).get_server()
    except Exception as error:  # Ray raises many kinds
        print(last_line(error), file=answer, flush=True)
        os._exit(0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        print("joined", file=answer, flush=True)
        sys.stdin.read()
        shutil.rmtree(os.path.dirname(path), ignore_errors=True)  # the audit may have been killed
        driver.close()
    finally:
        # Ray ends a client's actors and reservations however it goes, so a call that hangs is not awaited.
        leaving = threading.Thread(target=ray.shutdown, daemon=True)
        leaving.start()
        leaving.join(_SECONDS_TO_DISCONNECT)
        os._exit(0)
