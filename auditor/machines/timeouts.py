"""End a phase's foreground work and spare its daemons, on any kind of machine."""

from collections.abc import Callable, Collection

from probes.processes import Stat, foreground

_MOST_SWEEPS = 20


def end_foreground(
    shell: int, process_table: Callable[[], Collection[Stat]], stop: Callable[[Collection[int]], None]
) -> set[int]:
    """Stop the foreground and return its pids, for the caller to kill.

    Stopped first, because a child forked while its parent is killed would pass for a daemon.
    """
    stopped = {shell}
    stop(stopped)
    for _ in range(_MOST_SWEEPS):
        new = foreground(process_table(), shell) - stopped
        if not new:
            break
        stop(new)
        stopped |= new
    return stopped
