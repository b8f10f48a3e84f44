"""The process probe. A process tree is one leftover."""

import math
import signal
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

import psutil

from probes.threads import Thread, capture_threads

_BACKGROUND_MARK = 1 << (signal.SIGINT - 1) | 1 << (signal.SIGQUIT - 1)


class Process(NamedTuple):
    pid: int
    parent: int
    command: str
    busy: bool
    """Running or waiting for the disk: it may still be starting up."""
    name: str = ""
    """The kernel's short name for its program."""
    age: float = math.inf
    """In seconds."""
    threads: tuple[Thread, ...] = ()


class Zombie(NamedTuple):
    name: str
    number: int
    """Tells it from earlier ones of that name."""


class Stat(NamedTuple):
    """The fields of /proc/PID/stat that we use."""

    pid: int
    name: str
    state: str
    parent: int
    session: int
    ignored_signals: int


def parse_stat(text: str) -> Stat:
    pid, _, rest = text.partition(" (")
    name, _, rest = rest.rpartition(") ")
    fields = rest.split()
    return Stat(int(pid), name, fields[0], int(fields[1]), int(fields[3]), int(fields[30]))


def capture_processes(pids: Iterable[int]) -> list[Process]:
    found = []
    for pid in pids:
        try:
            process = psutil.Process(pid)
            with process.oneshot():
                status = process.status()
                if status != psutil.STATUS_ZOMBIE:
                    command = " ".join(process.cmdline()) or process.name()
                    busy = status in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
                    age = time.time() - process.create_time()
                    threads = capture_threads(pid, age)
                    name = next((thread.name for thread in threads if thread.id == pid), "")
                    found.append(Process(pid, process.ppid(), command, busy, name, age, threads))
        except psutil.NoSuchProcess:
            continue
    return found


def trees(processes: Collection[Process]) -> dict[Process, list[int]]:
    """Each process that has no parent among these, with its own pid and its descendants'."""
    by_pid = {process.pid: process for process in processes}
    found: dict[Process, list[int]] = {}
    for process in sorted(processes):
        root = process
        for _ in processes:  # bounded, since pids read at different moments could form a loop
            if root.parent not in by_pid:
                break
            root = by_pid[root.parent]
        found.setdefault(root, []).append(process.pid)
    return found


def foreground(table: Collection[Stat], shell: int) -> set[int]:
    """The work that a shell is waiting for: what a timeout ends.

    A daemon has left the shell's session or its tree. A job started with `&` has not, but a shell
    without job control marks it by making it ignore SIGINT and SIGQUIT.
    """
    children: dict[int, list[Stat]] = {}
    for process in table:
        children.setdefault(process.parent, []).append(process)

    def marked(process: Stat) -> bool:
        return process.ignored_signals & _BACKGROUND_MARK == _BACKGROUND_MARK

    found = [process for process in table if process.pid == shell]
    for parent in found:
        found.extend(
            child
            for child in children.pop(parent.pid, ())
            if child.session == parent.session and (marked(parent) or not marked(child))
        )
    return {process.pid for process in found}
