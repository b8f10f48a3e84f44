"""To /proc, a process that waits for the supervisor is asleep."""

from collections.abc import Collection, Iterable

from probes.processes import Process


def as_busy(processes: Iterable[Process], callers: Collection[int]) -> list[Process]:
    """If that passed for idleness, a server that is starting would be probed before it has its port."""
    return [process._replace(busy=True) if process.pid in callers else process for process in processes]
