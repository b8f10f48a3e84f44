"""The auditor's end of the helper process: starts it, asks it things, and says why it died."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import sendfds
from pathlib import Path
from typing import Any

import psutil

from auditor.errors import MachineError
from auditor.machines import cgroups
from auditor.machines.local import delegation, host, tools
from auditor.machines.local.plan import MountPlan

# Isolated mode, so that nothing is imported from the working directory.
_START_HELPER = (
    "import sys; sys.path += sys.argv[2:]; "
    "from auditor.machines.local.helper import main; main(int(sys.argv[1]))"
)
_SECONDS_TO_END = 5
"""How long to wait for a dying helper to give its reason."""


class HelperClient:
    def __init__(self, name: str) -> None:
        """`name` is that of the cgroup that will hold the machines."""
        self._lock = threading.Lock()
        self._plan: MountPlan | None = None
        scope_refusal = None
        if launcher := delegation.scope_launcher(name):
            scope_refusal = self._start(launcher.words, launcher.env)
            if scope_refusal is None:
                self.delegation = delegation.in_scope(name, self._process.pid)
                return
        if reason := self._start([], {}):
            raise _death(reason)
        self.delegation = delegation.without_scope(name, scope_refusal)

    def _start(self, launcher: list[str], env: dict[str, str]) -> str | None:
        """Start the helper. Return None once it answers, or else the reason why it did not."""
        self._connection, theirs = Pipe()
        # This is a file because nobody reads it while the helper lives, and a pipe would fill up.
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        imports = [
            str(Path(module).parents[depth]) for module, depth in ((__file__, 3), (psutil.__file__, 1))
        ]
        # Some Pythons, such as those of GitHub's runners, find their own library only through this.
        if "LD_LIBRARY_PATH" in os.environ:
            env = env | {"LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"]}
        with theirs:
            self._process = subprocess.Popen(
                [*launcher, sys.executable, "-I", "-S", "-c", _START_HELPER, str(theirs.fileno()), *imports],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                env=env | {"PATH": os.pathsep.join([os.defpath, *tools.path_folders()]), "LC_ALL": "C.UTF-8"},
                cwd="/",
                start_new_session=True,
            )
        try:
            self._connection.recv()
        except (EOFError, OSError):
            with self._connection, self._errors:
                return self._cause_of_death()
        except BaseException:
            self._connection.close()  # which ends the helper
            raise
        return None

    def carry_out(self, plan: MountPlan) -> list[str]:
        """Returns the host folders that could not be mounted."""
        self._plan = plan
        with suppress(OSError):  # a dead helper shows in the answer
            self._connection.send((plan, self.delegation.cgroup.paths))
        return list(self.answer(self._connection))

    def ask(self, method: str, *arguments: object, descriptor: int | None = None) -> None:
        with self._lock:
            with suppress(OSError):
                self._connection.send((method, arguments))
                if descriptor is not None:
                    with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
                        sendfds(channel, [descriptor])
            self.answer(self._connection)

    def answer(self, connection: Connection) -> Any:
        """Receive an answer from the helper, or from a machine that it has just started."""
        try:
            succeeded, answer = connection.recv()
        except (EOFError, OSError) as error:
            if self._connection.closed:
                raise MachineError("The local machines have been closed.") from error
            raise _death(self._cause_of_death()) from error
        if succeeded:
            return answer
        if isinstance(answer, OSError):
            raise MachineError(host.explain_refusal(str(answer)))
        raise _death(answer)

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_END)
        said = b""
        with suppress(ValueError):  # closed meanwhile by another thread
            said = os.pread(self._errors.fileno(), 1 << 16, 0)
        if lines := said.decode(errors="replace").strip().splitlines():
            return lines[-1].rstrip(".")
        status = self._process.returncode
        return f"it was ended by signal {-status}" if status and status < 0 else "it gave no reason"

    def close(self) -> None:
        with self._lock:
            self._connection.close()
        # The helper removes these itself, unless it died.
        if self._process.wait() and self._plan:
            cgroups.remove(self.delegation.cgroup.paths)
            with suppress(OSError):
                os.rmdir(self._plan.scratch)
        self._errors.close()


def _death(reason: str) -> MachineError:
    return MachineError(
        f"The local machines' helper process died: {reason}. It ran on {sys.executable}. "
        "Run `audit doctor`, or use --machine docker."
    )
