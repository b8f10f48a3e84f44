"""Put our proxy on the loopback of a container that has no other network."""

import inspect
import socket
from collections.abc import Collection, Mapping
from contextlib import suppress

import docker

from auditor.errors import MachineError
from auditor.machines import proxy
from auditor.machines.docker import reach, tunnel
from auditor.machines.docker.containers import Containers
from auditor.machines.docker.images import DEFAULT_IMAGE, find_image
from auditor.machines.docker.machine import DockerMachine
from auditor.machines.portable.transport import PATIENCE, in_background, receive_patiently
from auditor.model.suite import MachineSpec

_HAS_PYTHON = "python3 -I -c 'import queue, socket, sys; sys.exit(sys.version_info < (3, 7))' && echo yes"


class AllowList:
    """Where a container's network is out of our reach, a second container in it relays to the proxy."""

    def __init__(
        self,
        client: docker.APIClient,
        containers: Containers,
        hosts: Collection[str],
        untouched: DockerMachine,
        is_in_reach: bool,
    ) -> None:
        self._containers, self._hosts = containers, hosts
        self._relay_image = None if is_in_reach else _image_with_python(client, untouched)

    def connect(self, machine: DockerMachine, labels: Mapping[str, str]) -> None:
        listener = None
        if self._relay_image is None:
            try:
                listener = reach.listen_inside(machine.details, proxy.PORT)
            except OSError as error:
                raise MachineError(
                    f"The allow-list's proxy cannot listen in {machine.name}: {error}."
                ) from error
        machine.proxy = proxy.Proxy(listener, self._hosts)
        machine.on_close.callback(machine.proxy.close)
        if self._relay_image:
            self._relay(self._relay_image, machine, machine.proxy, labels)

    def _relay(
        self, image: str, machine: DockerMachine, way_out: proxy.Proxy, labels: Mapping[str, str]
    ) -> None:
        program = ["python3", "-I", "-c", inspect.getsource(tunnel), str(proxy.PORT)]
        stream = self._containers.start_beside(machine, image, labels, program)
        if stream.receive(PATIENCE) != tunnel.READY:
            raise MachineError(
                f"The allow-list's relay for {machine.name} did not start. Run `audit doctor`."
            )

        def connect() -> socket.socket:
            ours, theirs = socket.socketpair()
            in_background(lambda: way_out.admit(theirs))
            return ours

        def deliver() -> None:
            with suppress(OSError):
                tunnel.Tunnel(stream.send).deliver(lambda: receive_patiently(stream), connect)
            machine.close()  # or a task would be blamed for an API that it could not reach

        in_background(deliver)


def _image_with_python(client: docker.APIClient, untouched: DockerMachine) -> str:
    if untouched.shell.ask(_HAS_PYTHON) == b"yes\n":
        return str(untouched.details["Image"])
    try:
        return str(find_image(client, MachineSpec())[0]["Id"])
    except MachineError as error:
        raise MachineError(
            "Unless the auditor runs as root on the engine's host, an allow-list needs python3 in "
            f"the suite's image, or else {DEFAULT_IMAGE}, for its relay. {error}"
        ) from error
