"""How long a machine's commands waited for a CPU that something else on the host was using.

The kernel counts each thread's waiting, but forgets it when the thread ends. So the threads are sampled while
a command runs, and their ratio of waiting to running is applied to all the CPU time of the command.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from auditor.machines import cgroups
from auditor.machines.contract import Command, Completed, Counters

_SECONDS_BETWEEN_SAMPLES = 0.05
_MOST_SHARE_OF_A_CPU = 0.02
"""On a slow host the samples are further apart, or they would cause the waiting that they measure."""
_MOST_THREADS = 64


class CpuWaits:
    def __init__(self, cgroup: cgroups.Cgroup, seconds_to_start: float = 0) -> None:
        """`seconds_to_start` is the CPU time that starting a command takes. Its waiting delays no task."""
        self._cgroup, self._seconds_to_start = cgroup, seconds_to_start
        self._seconds = 0.0
        self._threads: dict[int, tuple[int, int]] = {}
        """By id, the nanoseconds that each had run and waited when it was last seen."""
        self._ran = self._waited = 0
        self._at_first_sample: tuple[float, float] | None = None
        """The CPU time of the host and of the machine."""
        self._counted = Counters()

    def run(self, command: Command, run: Callable[[Command], Completed]) -> Completed:
        if "cpu" not in self._cgroup.folders:
            return run(command)
        self._ran, self._waited, self._at_first_sample = 0, 0, None
        _SAMPLER.add(self)
        try:
            done = run(command)
        finally:
            _SAMPLER.remove(self)
        before, self._counted = self._counted, done.counters
        used = (done.counters.cpu_seconds or 0) - (before.cpu_seconds or 0)
        throttled = (done.counters.throttled_seconds or 0) - (before.throttled_seconds or 0)
        self._seconds += self.estimate(used - self._seconds_to_start, throttled)
        return done._replace(counters=done.counters._replace(cpu_wait_seconds=self._seconds))

    def estimate(self, used: float, throttled: float) -> float:
        """The seconds of waiting that went with so many seconds of CPU time, by the samples so far."""
        if not (self._ran and self._at_first_sample):
            return 0
        # A thread also waits while its machine is over its limit, and for the machine's other threads.
        waited = max(used * self._waited / self._ran - throttled, 0)
        return waited * self._share_of_others(*self._at_first_sample)

    def _share_of_others(self, host_before: float, own_before: float) -> float:
        host, own = _host_cpu_seconds() - host_before, self._own_cpu_seconds() - own_before
        return max(host - own, 0) / host if host else 0

    def _own_cpu_seconds(self) -> float:
        return cgroups.counters(self._cgroup.read).cpu_seconds or 0

    def sample(self) -> None:
        self._at_first_sample = self._at_first_sample or (_host_cpu_seconds(), self._own_cpu_seconds())
        seen = {}
        for thread in self._cgroup.threads()[:_MOST_THREADS]:
            with suppress(OSError, ValueError), open(f"/proc/{thread}/schedstat", "rb") as file:
                ran, waited, _ = map(int, file.read().split())
                ran_before, waited_before = self._threads.get(thread, (0, 0))
                self._ran += max(ran - ran_before, 0)
                self._waited += max(waited - waited_before, 0)
                seen[thread] = ran, waited
        self._threads = seen


def _host_cpu_seconds() -> float:
    with open("/proc/stat", "rb") as file:
        user, nice, system, _, _, interrupts, soft_interrupts = map(int, file.readline().split()[1:8])
    return (user + nice + system + interrupts + soft_interrupts) / os.sysconf("SC_CLK_TCK")


class _Sampler:
    """One thread serves every machine, since most commands are too short to be worth a thread each."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: set[CpuWaits] = set()
        self._is_sampling = False

    def add(self, waits: CpuWaits) -> None:
        with self._lock:
            self._running.add(waits)
            if not self._is_sampling:
                self._is_sampling = True
                threading.Thread(target=self._sample, daemon=True).start()

    def remove(self, waits: CpuWaits) -> None:
        with self._lock:
            self._running.discard(waits)

    def _sample(self) -> None:
        cost = 0.0
        while True:
            time.sleep(max(_SECONDS_BETWEEN_SAMPLES, cost / _MOST_SHARE_OF_A_CPU))
            with self._lock:
                before = time.thread_time()
                for waits in self._running:
                    waits.sample()
                cost = time.thread_time() - before
                if not self._running:
                    self._is_sampling = False
                    return


_SAMPLER = _Sampler()
