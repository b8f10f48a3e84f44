"""One container."""

import shutil
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import docker

from auditor.errors import MachineError
from auditor.machines import cgroups, proxy
from auditor.machines.contract import Command, Completed, Counters
from auditor.machines.cpu_waits import CpuWaits
from auditor.machines.docker.engine import FAILURES, asking_engine
from auditor.machines.docker.file_probe import FileProbe
from auditor.machines.docker.streams import Stream, attach
from auditor.machines.docker.tracing import ContainerTracer
from auditor.machines.portable.commands import launcher
from auditor.machines.portable.machine import ShellMachine
from auditor.machines.portable.shell import SHELL_REPLACED, words
from auditor.machines.portable.transport import Transport, as_descriptor
from auditor.machines.tracing import UntracedProcesses
from probes.files import Placement
from probes.leftovers import Activity, Capture

INIT = ("/bin/sh", "-c", f"while /bin/sh; [ $? -gt 128 ]; do echo {SHELL_REPLACED}; done 2>/dev/null")
"""PID 1 reaps orphans while it waits for the shell that answers us, and starts another if a task kills
that one. When the auditor dies, that shell's input ends, and with it the container."""


class DockerMachine(ShellMachine):
    has_private_network = has_our_init = True

    def __init__(self, client: docker.APIClient, name: str, user: str, volumes: dict[str, str]) -> None:
        """Starts a container that has been created."""
        self._client, self._user = client, user
        self.volumes = volumes
        """Those of the suite's mounts, by target."""
        self.on_close, self._using_layers = ExitStack(), threading.RLock()
        self.proxy: proxy.Proxy | None = None
        self.restart_peak: Callable[[], bool] = lambda: False
        self.cpu_waits: CpuWaits | None = None
        """Set where its cgroup is in reach."""
        self.file_probe: FileProbe | None = None
        """Set where its upper layer is in reach."""
        self._known_peak = 0
        self._probing_seconds = 0.0
        self._tracer: ContainerTracer | None = None
        self._untraced: UntracedProcesses | None = None
        control = attach(client, name)
        super().__init__(name, control, changes_user=True)
        try:
            client.start(name)
            self.details: dict[str, Any] = dict(client.inspect_container(name))
        except BaseException:
            control.close()
            raise

    def _exec(self, program: list[str], user: str | None, terminal: bool) -> Stream:
        client = self._client

        def inspect() -> dict[str, Any]:
            with asking_engine(f"describe a command in {self.name}"):
                return dict(client.exec_inspect(started))

        with asking_engine(f"run a command in {self.name}"):
            started = client.exec_create(
                self.name, program, stdin=True, tty=terminal, user=user or self._user
            )["Id"]
            stream = Stream(client.exec_start(started, tty=terminal, socket=True), not terminal, inspect)
        if terminal:
            with suppress(*FAILURES):
                client.exec_resize(started, *reversed(shutil.get_terminal_size()))
        return stream

    def connect(self, user: str | None) -> Stream:
        return self._exec(["/bin/sh"], user, terminal=False)

    def allow_tracing(self) -> None:
        volumes = [mount["Destination"] for mount in self.details["Mounts"]]
        self._tracer = ContainerTracer(self.name, self.details["State"]["Pid"], volumes)
        self._untraced = UntracedProcesses(self)
        self.on_close.callback(self._tracer.close)

    def connect_for(self, command: Command) -> Transport:
        if self._tracer and command.trace:
            return self._tracer.connect(lambda: self.connect(command.user), command.pretence)
        return self.connect(command.user)

    def run(self, command: Command) -> Completed:
        return self.cpu_waits.run(command, self._run_traced) if self.cpu_waits else self._run_traced(command)

    def _run_traced(self, command: Command) -> Completed:
        return self._untraced.run(command, self._run) if self._untraced else self._run(command)

    def _run(self, command: Command) -> Completed:
        if self.restart_peak():
            self._known_peak = 0
        trace = None
        try:
            done = super().run(command)
            if self._tracer and command.trace:
                # Asked first, since a process could still change a file after the trace is taken.
                can_follow = self.file_probe is not None and self.file_probe.can_follow_traces()
                done = self._tracer.with_trace(done)
                trace = done.trace if can_follow else None
        finally:
            if self.file_probe:
                self.file_probe.note_command(trace)
        return self.proxy.add_to(done) if self.proxy else done

    def is_idle(self) -> bool:
        return not super().activity().processes

    def write(self, placements: Sequence[Placement]) -> None:
        if self.file_probe:
            self.file_probe.note_writes([placement.path for placement in placements])
        super().write(placements)

    def open_shell(self, command: Command, terminal: bool) -> int:
        if self.file_probe:
            self.file_probe.note_command(None)
        if not terminal:
            return super().open_shell(command, terminal)
        return as_descriptor(self._exec(["/bin/sh", "-c", launcher(command)], command.user, terminal))

    def read_cgroup(self, names: Collection[str]) -> cgroups.Read:
        """From inside, where any engine mounts it: v2 in one folder, v1 in one for each controller."""
        paths = [path for name in names for path in (name, f"{name.partition('.')[0]}/{name}")]
        script = (
            f'for name in {words(paths)}; do [ -f "/sys/fs/cgroup/$name" ] && '
            'while read -r line; do echo "${name#*/} $line"; done <"/sys/fs/cgroup/$name"; done'
        )
        texts = dict.fromkeys(names, "")
        for row in self.shell.ask(script).decode(errors="replace").splitlines():
            name, _, line = row.partition(" ")
            texts[name] = f"{texts.get(name, '')}{line}\n"
        return lambda name: texts.get(name, "")

    def _cgroup_counters(self) -> Counters:
        """A peak that has not risen since the last reading is an earlier command's, so ours is unknown."""
        counted = cgroups.counters(self.read_cgroup(cgroups.COUNTER_FILES))
        earlier, self._known_peak = self._known_peak, counted.peak_memory_bytes or 0
        return counted if self._known_peak > earlier else counted._replace(peak_memory_bytes=None)

    def counters(self, ended: Transport) -> Counters:
        counted = self._cgroup_counters()
        return counted._replace(
            cpu_seconds=counted.cpu_seconds and counted.cpu_seconds - self._probing_seconds
        )

    def activity(self) -> Activity:
        activity = self._tracer.with_callers_busy(super().activity) if self._tracer else super().activity()
        return activity._replace(
            ports=[port for port in activity.ports if not self.proxy or port.name != f"tcp:{proxy.PORT}"]
        )

    def capture(self) -> Capture:
        # A listing runs in the container's cgroup, and its time is not the next task's.
        before = self._cgroup_counters().cpu_seconds or 0
        with self._using_layers:
            if self._is_closed:
                raise MachineError(f"The machine {self.name} has been closed.")
            capture = super().capture()
        self._probing_seconds += (self._cgroup_counters().cpu_seconds or 0) - before
        return capture

    def slow_down(self, share: float) -> bool:
        with suppress(*FAILURES):
            quota = cgroups.slower_quota(
                self.read_cgroup(cgroups.LIMIT_FILES), share, self._client.info()["NCPU"]
            )
            # The engine sets the period first, and the old quota is too large for the short one.
            self._client.update_container(self.name, cpu_quota=quota)
            self._client.update_container(self.name, cpu_period=cgroups.SHORT_CPU_PERIOD, cpu_quota=quota)
            return cgroups.has_quota(self.read_cgroup(cgroups.LIMIT_FILES), quota)
        return False

    def cut_network(self) -> None:
        for network in self.details["NetworkSettings"].get("Networks") or ():
            with suppress(*FAILURES):
                self._client.disconnect_container_from_network(self.name, network)

    def close(self) -> None:
        super().close()
        with self._using_layers:
            self.on_close.close()
