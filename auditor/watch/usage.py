"""What a running container has used. Its counters go with it, so they are read again and again."""

import time
from contextlib import suppress
from pathlib import Path

import docker

from auditor.machines import cgroups
from auditor.machines.cpu_waits import CpuWaits
from auditor.machines.docker.engine import FAILURES
from reports.document import Usage

_SECONDS_BETWEEN_REQUESTS = 5


def cgroup_of(container: str, pid: int) -> cgroups.Cgroup | None:
    """A remote engine's pid names some other process here, or none."""
    with suppress(OSError):
        if container in Path(f"/proc/{pid}/cgroup").read_text():
            cgroup = cgroups.Cgroup.of_process(pid)
            # Asked again, since a process that has ended meanwhile shows the root cgroup.
            return cgroup if container in cgroup.folders.get("memory", "") else None
    return None


class CgroupMeter:
    def __init__(self, cgroup: cgroups.Cgroup) -> None:
        self._cgroup, self._waits = cgroup, CpuWaits(cgroup)

    def read(self) -> Usage | None:
        if "cpu" in self._cgroup.folders:
            self._waits.sample()
        counters = cgroups.counters(self._cgroup.read)
        if counters.cpu_seconds is None:
            return None
        return Usage(
            cpu_seconds=counters.cpu_seconds,
            throttled_seconds=counters.throttled_seconds,
            peak_memory_bytes=counters.peak_memory_bytes or cgroups.current_memory(self._cgroup.read) or None,
            oom_kills=counters.oom_kills,
            refused_forks=counters.refused_forks,
            cpu_wait_seconds=self._waits.estimate(counters.cpu_seconds, counters.throttled_seconds or 0),
        )


class EngineMeter:
    """For a container whose cgroup is out of our reach. The engine does not say how long one waited."""

    def __init__(self, client: docker.APIClient, container: str) -> None:
        self._client, self._container, self._next = client, container, 0.0

    def read(self) -> Usage | None:
        if time.monotonic() < self._next:
            return None
        self._next = time.monotonic() + _SECONDS_BETWEEN_REQUESTS
        with suppress(*FAILURES, KeyError, ValueError):
            stats = self._client.stats(self._container, stream=False, one_shot=True)
            cpu, memory = stats["cpu_stats"], stats["memory_stats"]
            return Usage(
                cpu_seconds=cpu["cpu_usage"]["total_usage"] / 1e9,
                throttled_seconds=cpu["throttling_data"]["throttled_time"] / 1e9,
                peak_memory_bytes=memory.get("max_usage") or memory["usage"],
            )
        return None


def greatest(one: Usage, other: Usage) -> Usage:
    """Every figure only grows while a container lives, and a reading may lack some."""
    figures = {
        name: max(known)
        for name in Usage.model_fields
        if (known := [value for value in (getattr(one, name), getattr(other, name)) if value is not None])
    }
    return Usage(**figures)
