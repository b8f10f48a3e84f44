"""What every kind of machine offers. tests/machines/test_conformance.py holds each kind to it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from probes.files import Placement
from probes.leftovers import Activity, Capture
from probes.pretending.pretender import Pretence
from probes.tracing.looks import Disturbance, Trace

OUTPUT_LIMIT = 64 << 10
"""Bytes kept of one command's output: half from its start, half from its end."""


class Command(NamedTuple):
    script: str
    env: Mapping[str, str]
    workdir: str
    timeout: float | None
    user: str | None = None
    trace: bool = False
    """Asks for `Completed.trace`. It has no effect unless the snapshot can trace."""
    pretence: Pretence = Pretence()
    """It has no effect unless the command is traced."""


class Counters(NamedTuple):
    """Totals since the machine started. None where the machine cannot tell."""

    cpu_seconds: float | None = None
    throttled_seconds: float | None = None
    peak_memory_bytes: int | None = None
    """During the latest command alone."""
    oom_kills: int = 0
    refused_forks: int = 0
    disk_is_full: bool = False
    cpu_wait_seconds: float | None = None
    """For a CPU that something else on the host was using."""


class Completed(NamedTuple):
    exit_status: int
    timed_out: bool
    output: bytes
    counters: Counters = Counters()
    """Read as the command ended."""
    refused_hosts: tuple[str, ...] = ()
    trace: Trace | None = None
    """The looks of this command, and those of earlier traced commands' daemons since the last trace."""
    disturbance: Disturbance | None = None
    outside: tuple[str, ...] = ()
    """The listeners and files beyond the machine that it used, other than those that its trace names."""
    site_statuses: tuple[tuple[str, str], ...] = ()
    """Each host that it asked through the proxy, with the HTTP status of its last answer. That is empty if
    the host could not be reached, and 200 for a tunnel, whose answers are encrypted."""


class Machine(ABC):
    """Any method raises MachineError once the machine is dead; those that read or change its state
    raise ProbeError where a live machine does not let them. A command that fails is a result."""

    name: str
    native_activity = Activity()
    """What ran on it before any command of ours."""
    start_failure = ""
    """Why no task can run on it, although it runs our commands. A sentence."""
    invocation_folder = "/tmp/.audit-harness"
    """Where a harness finds its list of tasks, and writes its results."""

    @abstractmethod
    def run(self, command: Command) -> Completed:
        """Returns when the shell ends. What it started lives on, and may keep writing to its output."""

    @abstractmethod
    def open_shell(self, command: Command, terminal: bool) -> int:
        """Start a command for a person, and return a file descriptor for its input and output."""

    @abstractmethod
    def activity(self) -> Activity:
        """Processes, ports and the kernel's files that probes ask for, without anything of ours."""

    @abstractmethod
    def capture(self) -> Capture:
        """Activity, and every path that differs from the snapshot."""

    @abstractmethod
    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        """The contents of those that are regular files."""

    def read_folder(self, folder: str) -> dict[str, bytes]:
        """The files beneath a folder that the snapshot lacks, by their paths within it."""
        paths = [path for path in self.capture().files if path.startswith(f"{folder}/")]
        return {path.removeprefix(f"{folder}/"): data for path, data in self.read(paths).items()}

    def for_overlap(self) -> "Machine":
        """The same machine, for one thread whose untraced commands overlap those of others."""
        return self

    @abstractmethod
    def write(self, placements: Sequence[Placement]) -> None:
        """In order. Makes missing parents, and replaces or removes whatever is in the way.

        Where the machine is driven through a shell, it sets no extended attributes, and may round times down
        to whole seconds.
        """

    @abstractmethod
    def kill(self, pids: Collection[int]) -> None:
        """Returns once they are gone."""

    def slow_down(self, share: float) -> bool:
        """Leave it this share of the CPU time that it could use. Returns whether that was read back."""
        return False

    def cut_network(self) -> None:  # noqa: B027 - the caller reads back whether a route is left
        """For the rest of its life, where this kind of machine allows that."""

    @abstractmethod
    def close(self) -> None:
        """Ends every process and discards every file. Never raises."""


def clip(head: bytes, tail: bytes, total: int) -> bytes:
    omitted = total - len(head) - len(tail)
    return head + (b"\n[%d bytes left out]\n" % omitted if omitted > 0 else b"") + tail
