"""The audit's connection to its driver process, and the types that both know. Imports nothing of Ray."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from multiprocessing.managers import BaseManager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from auditor.errors import AuditError
from auditor.execution.executor import Stopped
from reports.document import MachineFacts

PACKAGES_FOLDER = Path(__file__).parents[3]

_SECONDS_TO_KNOCK, _SECONDS_TO_CONNECT, _SECONDS_TO_CLOSE = 10, 60, 45
_START = "import sys; sys.path.append(sys.argv[1]); from auditor.execution.cluster.driver import main; main()"
_RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working directory
}


class ClusterError(AuditError):
    """Ends the run."""


class WorkerLost(Exception):
    """Its process or its node is gone, or out of reach."""


class Description(NamedTuple):
    """What one node says of its snapshot."""

    facts: MachineFacts
    blind_spots: list[str]
    notes: list[str]
    why_untraced: str
    packages: list[str] | None


class DriverManager(BaseManager):
    """Serves `driver.Driver`. Each thread of the audit gets a connection of its own."""


DriverManager.register("driver")


class Connection:
    def __init__(self, address: str, next_step: Callable[[], str]) -> None:
        """`next_step` ends the message if the cluster fails later."""
        if find_spec("ray") is None:
            raise ClusterError("--cluster needs Ray, which is not installed. Install `eval-auditor[ray]`.")
        _knock(address)
        self._address, self._next_step, self._is_closing = address, next_step, False
        self._folder = tempfile.TemporaryDirectory(prefix="audit-")
        path, key = f"{self._folder.name}/driver", os.urandom(16).hex()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, PACKAGES_FOLDER, address, path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _RAY_SETTINGS | {"AUDIT_DRIVER_KEY": key},
            cwd="/",
            text=True,
            start_new_session=True,
        )
        try:
            self._wait_until_joined()
            manager: Any = DriverManager(path, key.encode())
            manager.connect()
            self._driver = manager.driver()
        except BaseException:
            self._process.kill()
            self.close()
            raise

    def _wait_until_joined(self) -> None:
        assert self._process.stdout
        timer = threading.Timer(_SECONDS_TO_CONNECT, self._process.kill)
        timer.start()
        try:
            answer = self._process.stdout.readline().strip()
        finally:
            timer.cancel()
        if answer != "joined":
            raise ClusterError(
                f"The Ray cluster at {self._address} cannot be joined: {answer or 'Ray gave no answer'}.\n"
                "Check it with `ray status`. This host must be one of its nodes, with the same Ray and "
                "Python; `ray start --address HOST:PORT --num-cpus 0` makes it one that runs no task."
            )

    def request(self, method: str, *arguments: object) -> Any:
        """Calls a method of `driver.Driver`."""
        try:
            return getattr(self._driver, method)(*arguments)
        except (EOFError, OSError) as error:
            lost = f"The Ray cluster at {self._address} has stopped answering."
            raise ClusterError(f"{lost} {self._next_step()}") from error
        except ClusterError as error:
            raise ClusterError(f"{error}\n{self._next_step()}") from None
        finally:
            if self._is_closing:  # whatever came back met our own closing, and is no result
                raise Stopped

    def close(self) -> None:
        """Returns once the workers have removed their machines. Safe to call twice, from any thread."""
        assert self._process.stdin and self._process.stdout
        self._is_closing = True
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CLOSE)
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        self._folder.cleanup()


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
