"""Create and remove the containers and volumes of one snapshot, from any thread."""

import os
import threading
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import docker
from docker.types import LogConfig, Mount

from auditor.errors import MachineError
from auditor.machines import cgroups
from auditor.machines.docker.engine import FAILURES, asking_engine, labelled, labels_for
from auditor.machines.docker.machine import INIT, DockerMachine

HOSTNAME = "machine"
_SNAPSHOT_LABEL = "eval-auditor.snapshot"


def _limit_options(limits: Mapping[str, float]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if cpus := limits.get("cpus"):
        options |= {"cpu_period": cgroups.CPU_PERIOD, "cpu_quota": round(cpus * cgroups.CPU_PERIOD)}
    if memory := limits.get("memory"):
        options |= {"mem_limit": memory, "memswap_limit": memory}  # or swap would move the kill threshold
    if guaranteed := limits.get("memory_guaranteed"):
        options["mem_reservation"] = guaranteed
    if processes := limits.get("processes"):
        options["pids_limit"] = processes
    if disk := limits.get("disk"):
        options["storage_opt"] = {"size": str(disk)}
    return options


class Containers:
    def __init__(self, client: docker.APIClient, run: str, image: Mapping[str, Any], is_online: bool) -> None:
        self._client, self._run, self._is_online = client, run, is_online
        self._user = image["Config"].get("User") or "0"
        self.image_volumes: list[str] = [os.path.normpath(it) for it in image["Config"].get("Volumes") or ()]
        self._id = os.urandom(8).hex()
        self._machines: set[DockerMachine] = set()
        self._removals: dict[str, Future[None]] = {}
        self._remover = ThreadPoolExecutor(4)
        self._changed, self._calls, self._is_closed = threading.Condition(), 0, False

    @contextmanager
    def _creating(self, purpose: str) -> Iterator[None]:
        """`close` waits for these calls, so that nothing is made behind its back."""
        with self._changed:
            if self._is_closed:
                raise MachineError("The Docker machines have been closed.")
            self._calls += 1
        try:
            with asking_engine(purpose):
                yield
        finally:
            with self._changed:
                self._calls -= 1
                self._changed.notify_all()

    def start(
        self,
        image: str,
        labels: Mapping[str, str],
        limits: Mapping[str, float],
        mounts: Collection[str] = (),
        inherited: Mapping[str, str] | None = None,
    ) -> DockerMachine:
        """The engine fills a new volume with what the image has at its target, which makes it pristine."""
        name = f"audit-{os.urandom(6).hex()}"
        labels = labels_for(self._run, labels) | {_SNAPSHOT_LABEL: self._id}
        volumes = dict(inherited or {target: f"{name}-{number}" for number, target in enumerate(mounts)})
        sources = dict.fromkeys(self.image_volumes, "") | volumes
        config = self._client.create_host_config(
            network_mode="default" if self._is_online else "none",
            log_config=LogConfig(type="none"),
            init=False,
            mounts=[
                Mount(target, source, labels=labels, no_copy=target in (inherited or ()))
                for target, source in sources.items()
            ],
            **_limit_options(limits),
        )
        with self._creating("start a container"):
            try:
                self._client.create_container(
                    image,
                    [],
                    name=name,
                    entrypoint=list(INIT),
                    user="0",
                    hostname=HOSTNAME,
                    working_dir="/",
                    stdin_open=True,
                    labels=labels,
                    host_config=config,
                    healthcheck={"test": ["NONE"]},
                    use_config_proxy=False,
                )
                machine = DockerMachine(self._client, name, self._user, volumes)
            except FAILURES:
                self._remove(name, volumes.values())
                raise
            machine.on_close.callback(self._discard, machine)
            with self._changed:
                self._machines.add(machine)
        return machine

    def commit(self, machine: DockerMachine) -> str:
        with self._creating("save the snapshot"):
            return str(self._client.commit(machine.name)["Id"])  # with the container's labels

    def take_volumes(self, machine: DockerMachine) -> dict[str, str]:
        """Closes the machine. Returns once none of its processes can write to them."""
        volumes, machine.volumes = machine.volumes, {}
        machine.close()
        if volumes and (removal := self._removals.get(machine.name)):
            removal.result()
        return volumes

    def _discard(self, machine: DockerMachine) -> None:
        with self._changed:
            self._machines.discard(machine)
            removal = self._remover.submit(self._remove, machine.name, machine.volumes.values())
            self._removals[machine.name] = removal
        removal.add_done_callback(lambda _: self._removals.pop(machine.name, None))

    def _remove(self, name: str, volumes: Collection[str]) -> None:
        with suppress(*FAILURES):
            self._client.remove_container(name, v=True, force=True)
        for volume in volumes:
            with suppress(*FAILURES):
                self._client.remove_volume(volume)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._calls)
            machines = list(self._machines)
        for machine in machines:
            machine.close()
        self._remover.shutdown()
        # By label, which also finds what a call made just as Ctrl-C cut it short.
        with suppress(*FAILURES):
            for _, remove in labelled(self._client, _SNAPSHOT_LABEL, self._id.__eq__):
                with suppress(*FAILURES):
                    remove()
