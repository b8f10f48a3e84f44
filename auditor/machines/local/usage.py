"""What one local machine's commands use. Its limits hold for the whole, and each command is counted apart.

A cgroup's peak of memory covers its whole life, and the page cache stays charged to whoever filled it.
So each command gets a new cgroup beneath the machine's, for memory alone.
"""

import itertools

from auditor.machines import cgroups
from auditor.machines.cgroups import Cgroup
from auditor.machines.contract import Counters


class MachineCgroup:
    def __init__(self, whole: Cgroup) -> None:
        self.whole = whole
        whole.share("memory")
        self._numbers = itertools.count()
        self._shells: Cgroup | None = None
        self._commands: list[Cgroup] = []
        """The cgroups of earlier commands that still have a process, and last that of the latest command."""
        self._kills_in_removed = 0
        self._held_at_start = 0
        self._daemons_at_start: list[tuple[Cgroup, int, int]] = []
        """The cgroup of each such earlier command, with its memory in use and its peak at that time."""

    def for_shells(self) -> Cgroup:
        self._shells = self._shells or self._make_part("shells")
        return self._shells

    def for_next_command(self) -> Cgroup:
        ended = [part for part in self._commands if not part.read("cgroup.procs")]
        daemons = [part for part in self._commands if part not in ended]
        for part in ended:
            self._kills_in_removed += cgroups.oom_kills(part.read)
            cgroups.remove([part.folders["memory"]])
        self._held_at_start = cgroups.held_memory(self.whole.read)
        self._daemons_at_start = [
            (daemon, cgroups.current_memory(daemon.read), cgroups.peak_memory(daemon.read) or 0)
            for daemon in daemons
        ]
        part = self._make_part(f"command-{next(self._numbers)}")
        self._commands = [*daemons, part] if part != self.whole else []
        return part

    def _make_part(self, name: str) -> Cgroup:
        """Make a cgroup beneath the machine's. Without a memory controller, the machine's own serves."""
        if "memory" not in self.whole.folders:
            return self.whole
        folders = self.whole.folders
        # Under v2, and where v1 mounts controllers together, others share the folder with memory.
        beside_memory = {key: path for key, path in folders.items() if path == folders["memory"]}
        part = Cgroup(beside_memory, self.whole.is_v2).child(name)
        part.pass_on_guarantees()
        return Cgroup({**folders, **part.folders}, self.whole.is_v2)

    def oom_kills(self) -> int:
        """Under v1 a kill is counted only in the victim's own cgroup."""
        parts = [*self._commands, *filter(None, [self._shells])]
        return self._kills_in_removed + sum(cgroups.oom_kills(part.read) for part in parts)

    def counters(self) -> Counters:
        whole = cgroups.counters(self.whole.read)
        own = cgroups.peak_memory(self._commands[-1].read) if self._commands else None
        if own is None or whole.peak_memory_bytes is None:
            return whole._replace(oom_kills=self.oom_kills(), peak_memory_bytes=None)
        # What earlier commands still hold counts against the limit, and so does a daemon that grows.
        growth = sum(
            peak - used
            for daemon, used, old_peak in self._daemons_at_start
            if (peak := cgroups.peak_memory(daemon.read) or 0) > old_peak
        )
        # The parts may have peaked at different moments.
        peak = min(own + self._held_at_start + growth, whole.peak_memory_bytes)
        return whole._replace(oom_kills=self.oom_kills(), peak_memory_bytes=peak)
