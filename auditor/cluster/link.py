"""The audit's end of the gateway."""

import pickle
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from multiprocessing.connection import Connection
from typing import Any
from urllib.parse import urlsplit

from auditor.cluster.lines import ServerProcess
from auditor.errors import AuditError
from auditor.running.executor import Stopped

_SECONDS_TO_KNOCK, _SECONDS_TO_CONNECT = 10, 60
_RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working directory
}


class ClusterError(AuditError):
    """Ends the run."""


class RayFailure(Exception):
    """Ray could not carry out a request. Where that was for a worker, the worker is lost."""

    def __init__(self, text: str) -> None:
        super().__init__(text.splitlines()[-1].strip().rstrip("."))


class Line:
    def __init__(self, connection: Connection, link: "Link") -> None:
        self._connection, self._link = connection, link

    def request(self, name: str, *arguments: object, patience: float | None = None) -> Any:
        """Calls the method of gateway.RayRequests."""
        try:
            self._connection.send((name, arguments))
            if patience and not self._connection.poll(patience):
                raise RayFailure(f"There was no answer in {patience:g} s")
            succeeded, answer = self._connection.recv()
        except (EOFError, OSError) as error:
            raise Stopped if self._link.is_closing else self._link.failure("has stopped answering") from error
        if not succeeded:
            raise Stopped if self._link.is_closing else RayFailure(answer)
        return answer

    def tell(self, worker: str, message: object, patience: float | None = None) -> Any:
        return pickle.loads(self.request("exchange", worker, pickle.dumps(message), patience=patience))


class Link:
    def __init__(self, address: str, next_step: Callable[[], str]) -> None:
        """`next_step` ends the message if the cluster is lost."""
        if find_spec("ray") is None:
            raise ClusterError("--cluster needs Ray, which is not installed. Install `eval-auditor[ray]`.")
        _knock(address)
        self.address, self.next_step = address, next_step
        self.is_closing = False
        """From then on, a failure is our own doing and no loss."""
        self._gateway = ServerProcess("auditor.cluster.gateway", _RAY_SETTINGS, subprocess.DEVNULL)
        try:
            with self.dial() as line:
                line.request("connect", address, patience=_SECONDS_TO_CONNECT)
        except (RayFailure, ClusterError) as error:
            self.close()
            cause = error if isinstance(error, RayFailure) else "Ray ended without saying why"
            raise ClusterError(
                f"The Ray cluster at {address} cannot be joined: {cause}.\n"
                "Check it with `ray status`. This host must be one of its nodes, with the same Ray and "
                "Python; `ray start --address HOST:PORT --num-cpus 0` makes it one that runs no task."
            ) from None
        except BaseException:
            self.close()
            raise

    @contextmanager
    def dial(self) -> Iterator[Line]:
        with self._gateway.dial() as connection:
            yield Line(connection, self)

    def failure(self, what: str) -> ClusterError:
        return ClusterError(f"The Ray cluster at {self.address} {what}. {self.next_step()}")

    def close(self) -> None:
        """Cuts every line, so that whoever waits on one comes back."""
        self._gateway.close()
        try:
            self._gateway.process.wait(_SECONDS_TO_KNOCK)
        except subprocess.TimeoutExpired:
            self._gateway.process.kill()
            self._gateway.process.wait()


def _knock(address: str) -> None:
    """Ray itself would try a dead address for minutes, and take `local` as an order to start a cluster."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
        if not (host and port and parts.netloc == address):
            raise ValueError(address)
        socket.create_connection((host, port), _SECONDS_TO_KNOCK).close()
    except ValueError:
        raise ClusterError(
            f"--cluster {address!r} is not the address of a Ray head. Write HOST:PORT, as "
            "`ray start --head` prints it, or auto."
        ) from None
    except OSError as error:
        raise ClusterError(
            f"No Ray cluster answers at {address}: {error.strerror or error}. Check the address, or start a "
            "cluster with `ray start --head --disable-usage-stats`."
        ) from None
