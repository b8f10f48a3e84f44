"""Tell from traces where files may have changed, so that a probe need not pass all that has piled up."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from probes.layers import Touched
from probes.tracing.looks import Trace

FEWEST_FILES = 200
"""To scan fewer takes under a millisecond."""
_MOST_TRACES, _MOST_PLACED = 32, 1000


class TouchedPaths:
    """A process can change only what it has looked at, if only to open it. So the looks name every change,
    as long as each process was traced from its start to its end since the last scan."""

    def __init__(self) -> None:
        self._traces: list[Trace] = []
        self._placed: list[str] = []
        self._is_whole = False

    def begin(self) -> None:
        """At a scan of a machine on which no process runs."""
        self._traces, self._placed, self._is_whole = [], [], True

    def lose_track(self) -> None:
        self._is_whole = False

    def add_trace(self, trace: Trace | None) -> None:
        """Add the trace of a command that has left no process running."""
        if self._is_whole and trace and trace.is_complete and len(self._traces) < _MOST_TRACES:
            self._traces.append(trace)
        else:
            self.lose_track()

    def add_placed(self, paths: Sequence[str]) -> None:
        """Before we write there ourselves."""
        self._is_whole &= len(self._placed) + len(paths) <= _MOST_PLACED
        if self._is_whole and all(os.path.realpath(path) == path for path in paths):
            self._placed += paths
        else:
            self.lose_track()

    def among(self, files: int) -> Touched | None:
        """None if they are not known, or if a scan of so many files would be as quick."""
        if not self._is_whole or files < FEWEST_FILES or not _are_core_dumps_plain():
            return None
        looks = [
            (look.name.removeprefix("unix:"), look.how) for trace in self._traces for look in trace.looks()
        ]
        paths = {name for name, _ in looks if name.startswith("/")}
        if len(paths) > files:
            return None
        # The kernel itself writes a core dump, into a working folder, which was looked at.
        paths |= {f"{path.rstrip('/')}/core" for path in paths}
        removed = [name for name, how in looks if how in ("move", "remove")]
        return Touched([*paths, *self._placed], [*removed, *self._placed])


def _are_core_dumps_plain() -> bool:
    """Whether they are named `core`, or go to a program of the host's."""
    with suppress(OSError):
        pattern, uses_pid = (
            Path(f"/proc/sys/kernel/core_{name}").read_bytes() for name in ("pattern", "uses_pid")
        )
        return pattern.startswith((b"|", b"@")) or (pattern, uses_pid) == (b"core\n", b"0\n")
    return False
