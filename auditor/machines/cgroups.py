"""Enforce limits and read usage through cgroups, v1 or v2. local/delegation.py says where we make them."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from auditor.machines.contract import Counters

CONTROLLERS = ("memory", "cpu", "cpuacct", "pids")
V2_CONTROLLERS = ("memory", "cpu", "pids")
CPU_PERIOD = 100_000
SHORT_CPU_PERIOD = 10_000
"""Slows a command evenly, where the usual period lets a short one run at full speed."""
_UNLIMITED = 1 << 60

Read = Callable[[str], str]
"""A cgroup file's text by its name, such as `memory.max`; empty if there is none."""

# Only one version's files exist, so reading both needs no detection.
COUNTER_FILES = (
    *("cpu.stat", "cpuacct.usage", "pids.events"),
    *("memory.events", "memory.oom_control", "memory.peak", "memory.max_usage_in_bytes"),
)
LIMIT_FILES = (
    *("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us", "pids.max"),
    *("memory.max", "memory.limit_in_bytes", "memory.low", "memory.soft_limit_in_bytes"),
)


def _number(text: str) -> int | None:
    return int(text) if text.strip().isdigit() else None


def table(read: Read, *names: str) -> dict[str, int]:
    rows = [line.split() for name in names for line in read(name).splitlines()]
    return {row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdigit()}


def oom_kills(read: Read) -> int:
    return table(read, "memory.events", "memory.oom_control").get("oom_kill", 0)


def peak_memory(read: Read) -> int | None:
    """The cgroup's peak, if the kernel gives one. Under v2 that needs Linux 5.19."""
    return _number(read("memory.peak") or read("memory.max_usage_in_bytes"))


def current_memory(read: Read) -> int:
    return _number(read("memory.current") or read("memory.usage_in_bytes")) or 0


def held_memory(read: Read) -> int:
    """What the kernel cannot take back when memory is short: all but the page cache of files on disk."""
    sizes = table(read, "memory.stat")
    names = ("total_rss", "total_shmem") if "total_rss" in sizes else ("anon", "shmem")
    return sum(sizes.get(name, 0) for name in names)


def counters(read: Read) -> Counters:
    def seconds(microseconds: int | None, nanoseconds: int | None) -> float | None:
        if microseconds is not None:
            return microseconds / 1e6
        return None if nanoseconds is None else nanoseconds / 1e9

    cpu = table(read, "cpu.stat")
    return Counters(
        cpu_seconds=seconds(cpu.get("usage_usec"), _number(read("cpuacct.usage"))),
        throttled_seconds=seconds(cpu.get("throttled_usec"), cpu.get("throttled_time")),
        peak_memory_bytes=peak_memory(read),
        oom_kills=oom_kills(read),
        refused_forks=table(read, "pids.events").get("max", 0),
    )


def limits_in_force(read: Read) -> dict[str, float]:
    cpu = read("cpu.max").split() or [read("cpu.cfs_quota_us"), read("cpu.cfs_period_us")]
    quota, period = map(_number, cpu)
    found = {
        "cpus": quota / period if quota and period else None,
        "memory": _number(read("memory.max") or read("memory.limit_in_bytes")),
        "memory_guaranteed": _number(read("memory.low") or read("memory.soft_limit_in_bytes")),
        "processes": _number(read("pids.max")),
    }
    return {name: value for name, value in found.items() if value and value < _UNLIMITED}


def slower_quota(read: Read, share: float, host_cpus: int) -> int:
    """For the short period: this share of the CPU time that the cgroup can get now."""
    cpus = min(limits_in_force(read).get("cpus", host_cpus), host_cpus)
    return round(cpus * share * SHORT_CPU_PERIOD)


def has_quota(read: Read, quota: int) -> bool:
    return limits_in_force(read).get("cpus") == quota / SHORT_CPU_PERIOD


def remove(folders: Iterable[str]) -> None:
    for folder in folders:
        for path, _, _ in os.walk(folder, topdown=False):
            with suppress(OSError):
                os.rmdir(path)


class Cgroup(NamedTuple):
    folders: Mapping[str, str]
    """The folder for each controller: one and the same under v2. Empty where we may make no cgroup."""
    is_v2: bool

    @classmethod
    def of_process(cls, pid: int | str = "self", proc: str = "/proc") -> "Cgroup":
        with open(f"{proc}/{pid}/cgroup") as file:
            rows = [line.rstrip("\n").split(":", 2) for line in file]
        paths = {controller: path for _, names, path in rows for controller in names.split(",")}
        is_v2 = "memory" not in paths
        folders = {}
        with open(f"{proc}/self/mountinfo", errors="surrogateescape") as file:
            for row in map(str.split, file):
                root, point, kind, options = row[3], row[4], row[row.index("-") + 1], row[-1].split(",")
                for controller in CONTROLLERS:
                    path = paths.get("" if is_v2 else controller, "")
                    serves = kind == "cgroup2" if is_v2 else kind == "cgroup" and controller in options
                    if serves and path.startswith(root):
                        folders[controller] = os.path.normpath(f"{point}/{path.removeprefix(root)}")
        return cls(folders, is_v2)

    @property
    def paths(self) -> list[str]:
        return sorted(set(self.folders.values()))

    @property
    def member_files(self) -> list[str]:
        """A process joins by writing 0 to each. Under v1, `tasks` spares it a global lock."""
        return [f"{path}/{'cgroup.procs' if self.is_v2 else 'tasks'}" for path in self.paths]

    def share(self, *controllers: str) -> None:
        """Under v2, let children use these controllers. Call it only on a cgroup of ours with no process.

        With a process in it the kernel refuses `memory`, but takes `cpu` and `pids` and turns the cgroup
        `domain threaded`, after which no process can join a child.
        """
        if self.is_v2:
            for controller in controllers:
                self.write("cgroup.subtree_control", f"+{controller}")

    def child(self, name: str) -> "Cgroup":
        made = set()
        for path in self.paths:
            with suppress(OSError):
                os.mkdir(f"{path}/{name}")
                made.add(path)
        return Cgroup(
            {key: f"{path}/{name}" for key, path in self.folders.items() if path in made}, self.is_v2
        )

    def _path(self, name: str) -> str:
        controller = "memory" if name.startswith("cgroup.") else name.partition(".")[0]
        return f"{self.folders[controller]}/{name}"

    def read(self, name: str) -> str:
        with suppress(OSError, KeyError), open(self._path(name), "rb", buffering=0) as file:
            return file.read(16384).decode()
        return ""

    def write(self, name: str, value: object) -> bool:
        """A refusal is not an error: limits are read back, and reported as they are."""
        with suppress(OSError, KeyError), open(self._path(name), "r+b", buffering=0) as file:
            return bool(file.write(str(value).encode()))
        return False

    def threads(self) -> list[int]:
        """The ids of those in it and beneath it."""
        found: list[int] = []
        for folder, _, _ in os.walk(self.folders["cpu"]):
            with suppress(OSError), open(f"{folder}/{'cgroup.threads' if self.is_v2 else 'tasks'}") as file:
                found += map(int, file)
        return found

    def limit_cpu(self, quota: int, period: int) -> None:
        if self.is_v2:
            self.write("cpu.max", f"{quota} {period}")
        else:
            self.write("cpu.cfs_quota_us", quota)
            self.write("cpu.cfs_period_us", period)

    def limit(self, limits: Mapping[str, float]) -> None:
        if cpus := limits.get("cpus"):
            self.limit_cpu(round(cpus * CPU_PERIOD), CPU_PERIOD)
        if memory := limits.get("memory"):
            # Swap is ruled out as well, since it would move the kill threshold.
            if self.is_v2:
                self.write("memory.max", memory)
                self.write("memory.swap.max", 0)
            else:
                self.write("memory.limit_in_bytes", memory)
                self.write("memory.memsw.limit_in_bytes", memory)
        if guaranteed := limits.get("memory_guaranteed"):
            self.write("memory.low" if self.is_v2 else "memory.soft_limit_in_bytes", guaranteed)
        if processes := limits.get("processes"):
            self.write("pids.max", processes)

    def pass_on_guarantees(self) -> None:
        """Under v2 a cgroup's memory is protected only as far as that of every cgroup above it."""
        if self.is_v2:
            self.write("memory.low", "max")

    def restart_peak(self) -> bool:
        """Reset the peak of memory. Return False where that cannot be done: under v2, or without root."""
        return not self.is_v2 and self.write("memory.max_usage_in_bytes", 0)
