"""The auditor's end of one local machine."""

import os
import socket
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recvfds, sendfds
from typing import Any

from auditor.errors import MachineError, ProbeError
from auditor.machines import cgroups
from auditor.machines.cgroups import Cgroup
from auditor.machines.contract import Command, Completed, Machine
from auditor.machines.cpu_waits import CpuWaits
from auditor.machines.local.usage import MachineCgroup
from auditor.machines.proxy import Proxy
from auditor.machines.tracing import UntracedProcesses
from probes.files import Placement
from probes.leftovers import Activity, Capture, Deviations


class LocalMachine(Machine):
    def __init__(self, name: str, connection: Connection, cgroup: MachineCgroup) -> None:
        self.name, self.cgroup = name, cgroup
        self.on_close = ExitStack()
        self.on_close.callback(connection.close)
        self.network = self.on_close.enter_context(ExitStack())
        """Closing it ends the machine's way out."""
        self.proxy: Proxy | None = None
        self._cpu_waits = CpuWaits(cgroup.whole)
        self.untraced: UntracedProcesses | None = None
        """Set where the machine can trace."""
        self._connection = connection
        self._files = Deviations()
        self._is_for_overlap = False

    def _ask(
        self, method: str, *arguments: object, descriptors: Sequence[int] = (), gives_descriptor: bool = False
    ) -> Any:
        try:
            self._connection.send((method, arguments))
            if descriptors:
                with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
                    sendfds(channel, list(descriptors))
            if gives_descriptor:
                with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
                    (descriptor,) = recvfds(channel, 1)
            succeeded, answer = self._connection.recv()
        except (EOFError, OSError) as error:
            raise MachineError(f"The local machine {self.name} died: its first process is gone.") from error
        if not succeeded:
            failure = MachineError if method == "run" else ProbeError
            raise failure(f"The local machine {self.name} could not {method}: {answer}")
        return descriptor if gives_descriptor else answer

    def run(self, command: Command) -> Completed:
        return self._cpu_waits.run(command, self._run_traced)

    def _run_traced(self, command: Command) -> Completed:
        if self.untraced:
            return self.untraced.run(command, self._run)
        return self._run(command._replace(trace=False))

    def _run(self, command: Command) -> Completed:
        cgroup = self.cgroup.for_shells() if self._is_for_overlap else self.cgroup.for_next_command()
        with self._joining(cgroup) as files:
            done: Completed = self._ask("run", command, len(files), descriptors=files)
        # A cgroup also counts daemons; the exit statuses that init saw are the fallback.
        measured = {
            key: value for key, value in self.cgroup.counters()._asdict().items() if value is not None
        }
        measured["disk_is_full"] = done.counters.disk_is_full
        done = done._replace(counters=done.counters._replace(**measured))
        return self.proxy.add_to(done) if self.proxy else done

    def for_overlap(self) -> "LocalMachine":
        ours, theirs = Pipe()
        with theirs:
            self._ask("admit", descriptors=[theirs.fileno()])
        self.cgroup.for_shells()  # made now, since threads would each make it
        other = LocalMachine(self.name, ours, self.cgroup)
        other.proxy, other._is_for_overlap = self.proxy, True
        self.on_close.callback(other.close)
        return other

    def share_mount(self, target: str, lender: "LocalMachine") -> None:
        descriptor = lender._ask("lend_mount", target, gives_descriptor=True)
        try:
            self._ask("take_mount", target, descriptors=[descriptor])
        finally:
            os.close(descriptor)

    def open_shell(self, command: Command, terminal: bool) -> int:
        with self._joining(self.cgroup.for_shells()) as files:
            return int(
                self._ask(
                    "open_shell", command, terminal, len(files), descriptors=files, gives_descriptor=True
                )
            )

    @contextmanager
    def _joining(self, cgroup: Cgroup) -> Iterator[list[int]]:
        """We open the files and pass them in, so that nothing inside the machine can reach a cgroup."""
        with ExitStack() as stack:
            try:
                files = [stack.enter_context(open(path, "r+b", buffering=0)) for path in cgroup.member_files]
            except OSError as error:
                raise MachineError(f"The local machine {self.name} has lost its cgroup: {error}.") from error
            yield [file.fileno() for file in files]

    def listen(self, port: int) -> socket.socket:
        return socket.socket(fileno=self._ask("listen", port, gives_descriptor=True))

    def disk_size(self) -> int:
        return int(self._ask("disk_size"))

    def activity(self) -> Activity:
        activity: Activity = self._ask("activity")
        return activity

    def capture(self) -> Capture:
        changed, gone, activity = self._ask("capture")
        self._files = self._files.after(changed, gone)
        return Capture(self._files, activity)

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        return dict(self._ask("read", list(paths)))

    def write(self, placements: Sequence[Placement]) -> None:
        self._ask("write", placements)

    def kill(self, pids: Collection[int]) -> None:
        self._ask("kill", set(pids))

    def slow_down(self, share: float) -> bool:
        whole = self.cgroup.whole
        quota = cgroups.slower_quota(whole.read, share, len(os.sched_getaffinity(0)))
        whole.limit_cpu(quota, cgroups.SHORT_CPU_PERIOD)
        return cgroups.has_quota(whole.read, quota)

    def cut_network(self) -> None:
        self.network.close()

    def close(self) -> None:
        self.on_close.close()
        self._files = Deviations()
        self.untraced = None  # it refers back to us, which would delay the freeing of this object
