"""Create and remove the containers and volumes of one snapshot, from any thread."""

import logging
import os
import re
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import docker
from docker.types import LogConfig, Mount

from auditor.machines import cgroups
from auditor.machines.docker.engine import FAILURES, asking_engine, labelled, labels_for
from auditor.machines.docker.machine import INIT, DockerMachine
from auditor.machines.docker.streams import Stream, attach
from auditor.machines.limits import MOST_PROCESSES
from auditor.machines.snapshot import Gate

HOSTNAME = "machine"
_SNAPSHOT_LABEL = "eval-auditor.snapshot"


def _new_name() -> str:
    return f"audit-{os.urandom(6).hex()}"


def without_own_entries(hosts: bytes) -> bytes:
    """An /etc/hosts that fits every container. Engines put in each one's address, and Podman its name."""
    name = rb"audit-[0-9a-f]{12}"
    hosts = re.sub(
        rb"(?m)^\S+\t%b( %b)?$" % (HOSTNAME.encode(), name), b"127.0.1.1\t" + HOSTNAME.encode(), hosts
    )
    return re.sub(rb"(?m)^.*\s%b\n" % name, b"", hosts)  # the allow-list's relay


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
        self.image_volumes: list[str] = [
            os.path.normpath(path) for path in image["Config"].get("Volumes") or ()
        ]
        self._id = os.urandom(8).hex()
        self._machines: set[DockerMachine] = set()
        self._removals: dict[str, Future[None]] = {}
        self._remover = ThreadPoolExecutor(4)
        self._gate, self._lock = Gate("Docker"), threading.Lock()

    @contextmanager
    def _creating(self, purpose: str) -> Iterator[None]:
        with self._gate.passing(), asking_engine(purpose):
            yield

    def start(
        self,
        image: str,
        labels: Mapping[str, str],
        limits: Mapping[str, float],
        mounts: Collection[str] = (),
        inherited: Mapping[str, str] | None = None,
    ) -> DockerMachine:
        """The engine fills a new volume with what the image has at its target, which makes it pristine."""
        name, labels = _new_name(), self._labels(labels)
        volumes = dict(inherited or {target: f"{name}-{number}" for number, target in enumerate(mounts)})
        sources = dict.fromkeys(self.image_volumes, "") | volumes
        options = _limit_options({"processes": MOST_PROCESSES, **limits}) | {
            "network_mode": "default" if self._is_online else "none",
            "mounts": [
                Mount(target, source, labels=labels, no_copy=target in (inherited or ()))
                for target, source in sources.items()
            ],
        }
        with self._creating("start a container"):
            try:
                self._create(name, image, INIT, labels, options, HOSTNAME)
                machine = DockerMachine(self._client, name, self._user, volumes)
            except FAILURES:
                self._remove(name, volumes.values())
                raise
            machine.on_close.callback(self._discard, machine)
            with self._lock:
                self._machines.add(machine)
        return machine

    def start_beside(
        self, machine: DockerMachine, image: str, labels: Mapping[str, str], program: Sequence[str]
    ) -> Stream:
        """A container that shares only the machine's network, and is removed with it."""
        name = _new_name()
        options = _limit_options({"processes": MOST_PROCESSES}) | {
            "network_mode": f"container:{machine.name}"
        }
        with self._creating("start the allow-list's relay"):
            machine.on_close.callback(self._remover.submit, self._remove, name, ())
            self._create(name, image, program, self._labels(labels), options, None)
            stream = attach(self._client, name)
            machine.on_close.callback(stream.close)
            self._client.start(name)
        return stream

    def _labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        return labels_for(self._run, labels) | {_SNAPSHOT_LABEL: self._id}

    def _create(
        self,
        name: str,
        image: str,
        program: Sequence[str],
        labels: Mapping[str, str],
        options: Mapping[str, Any],
        hostname: str | None,
    ) -> None:
        self._client.create_container(
            image,
            [],
            name=name,
            entrypoint=list(program),
            user="0",
            hostname=hostname,
            working_dir="/",
            stdin_open=True,
            labels=dict(labels),
            host_config=self._client.create_host_config(
                log_config=LogConfig(type="none"), init=False, **options
            ),
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,
        )

    def commit(self, machine: DockerMachine) -> str:
        with self._creating("save the snapshot"):
            return str(self._client.commit(machine.name)["Id"])  # with the container's labels

    def take_volumes(self, machine: DockerMachine) -> dict[str, str]:
        """Close the machine, and return its volumes once none of its processes can write to them."""
        volumes, machine.volumes = machine.volumes, {}
        machine.close()
        if volumes and (removal := self._removals.get(machine.name)):
            removal.result()
        return volumes

    def _discard(self, machine: DockerMachine) -> None:
        with self._lock:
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
        self._gate.close()
        with self._lock:
            machines = list(self._machines)
        for machine in machines:
            machine.close()
        self._remover.shutdown()
        # Removing by label also finds what a call made just as Ctrl-C interrupted it.
        try:
            for _, remove in labelled(self._client, _SNAPSHOT_LABEL, self._id.__eq__):
                with suppress(*FAILURES):
                    remove()
        except FAILURES:
            logging.getLogger(__name__).warning("Docker does not answer. Once it does, run `audit clean`.")
