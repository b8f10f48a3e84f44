"""The gateway process, which is Ray's driver. It passes messages on without reading them."""

import logging
import os
import threading
from multiprocessing.connection import Connection
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from auditor.cluster.lines import serve
from auditor.cluster.relay import Relay

_SECONDS_TO_DISCONNECT = 3

_relays: dict[str, Any] = {}


class RayRequests:
    """Attends one line. Each method is a request that the line may make."""

    def __init__(self) -> None:
        self._line = os.urandom(8).hex()
        self._reservation: PlacementGroup | None = None
        self._relay: Any = None

    def connect(self, address: str) -> None:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)

    def nodes(self) -> list[tuple[str, dict[str, float]]]:
        """The head last, since it has other work."""
        alive = [(it["NodeID"], it["Resources"]) for it in ray.nodes() if it["Alive"]]  # type: ignore[no-untyped-call]
        return sorted(alive, key=lambda it: "node:__internal_head__" in it[1])

    def reserve(self, needs: dict[str, float], avoided: list[str], patience: float) -> str | None:
        """The node, or None while the request is still queued. It lasts as long as the line."""
        if self._reservation is None:
            selector = {"ray.io/node-id": f"!in({','.join(avoided)})"} if avoided else {}
            self._reservation = ray.util.placement_group([needs], bundle_label_selector=[selector])
        if not self._reservation.wait(patience):
            return None
        return ray.util.placement_group_table(self._reservation)["bundles_to_node_id"][0] or None

    def start_relay(self, name: str, node: str, lines: int) -> str:
        """Returns the node's release of the auditor."""
        _relays[name] = (
            ray.remote(Relay)
            .options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
                num_cpus=0,
                max_concurrency=lines,
                max_restarts=0,
                max_task_retries=0,
                enable_task_events=False,
            )
            .remote()
        )
        return str(ray.get(_relays[name].release.remote()))

    def exchange(self, name: str, message: bytes) -> bytes:
        self._relay = _relays[name]
        try:
            return bytes(ray.get(self._relay.exchange.remote(self._line, message)))
        except RayError:
            ray.kill(self._relay)  # it may only be out of reach, and its lanes are about to run elsewhere
            raise

    def release(self) -> None:
        if self._reservation is not None:
            ray.util.remove_placement_group(self._reservation)
            self._reservation = None

    def hang_up(self) -> None:
        if self._relay is not None:
            self._relay.hang_up.remote(self._line)
        self.release()


def _attend(line: Connection) -> None:
    requests = RayRequests()
    try:
        while True:
            request, arguments = line.recv()
            try:
                answer = True, getattr(requests, request)(*arguments)
            except Exception as error:  # Ray raises many kinds, and only their text is of use without Ray
                answer = False, str(error).strip() or type(error).__name__
            line.send(answer)
    finally:
        requests.hang_up()


def main(descriptor: int) -> None:
    serve(descriptor, _attend)
    # Ray ends a driver's actors and reservations however it goes, so a call that hangs need not be awaited.
    leaving = threading.Thread(target=ray.shutdown, daemon=True)
    leaving.start()
    leaving.join(_SECONDS_TO_DISCONNECT)
    os._exit(0)
