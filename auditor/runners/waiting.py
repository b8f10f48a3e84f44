"""Wait for the processes that a task has left, until they have ended or plainly settled.

A process has settled if it will do nothing new unless something asks it to. It is then one of these:
a server, which listens and is idle; a steady loop, which we have seen go round several times; or inert,
which is blocked with no timeout. Any other process is a job, which works or sleeps towards some later act.

A loop that counts down looks steady until it ends. So unless its script shows that it has no end, a loop is
watched for the whole of one long wait.
"""

import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from posixpath import basename
from typing import NamedTuple

from auditor.machines.contract import Machine
from auditor.model.lanes import Wait
from probes.leftovers import Activity
from probes.processes import Process, trees
from probes.threads import State, Thread

LONGEST_WAIT = 60.0
"""The limit of the wait `long`, in seconds."""
_LONGEST_START = 3.0
"""The limit of the wait `idle`."""
_SECONDS_BETWEEN_LOOKS = {"idle": 0.02, "long": 0.1}
_PAUSE_AS_SHARE_OF_WAIT = 0.02
"""As a wait goes on, its looks are further apart. On some machines each is a command."""
_SECONDS_TO_SETTLE = 1.0
"""No process counts as settled sooner, since a server may still have something to do as it starts."""
_SECONDS_OF_A_LOOP = 2.0
_ROUNDS_OF_A_LOOP = 3
_SLEEP = re.compile(r"(?:\S*/)?(?:busybox )?sleep (?P<length>infinity|inf|\d+\.?\d*)(?P<unit>[smhd]?)")
_TIMEOUT = re.compile(r"(?:\S*/)?timeout .+", re.DOTALL)
"""It waits for a timer's signal, which looks like a wait with no end."""
_LOOP_OR_WAY_OUT = re.compile(r"\b(for|while|until|break|exit|return)\b")
_ENDLESS_LOOP = re.compile(r"\bwhile (true|True|:|1|sleep [\d.]+) *[;:\n]")
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_FOR_EVER = 365 * _SECONDS_IN["d"]
"""A timeout that is longer than this is a program's way to say that it has none."""
_WAIT_FOR_INPUT = ("sh", "ash", "bash", "dash", "zsh", "cat", "tail")

Loop = tuple[str, str]
"""The command lines of a process that waits in each round, and of its parent."""


class Waited(NamedTuple):
    has_job_ended: bool = False
    """A task that follows at once then meets another machine than one that follows later."""
    waiting_jobs: tuple[str, ...] = ()
    """The command lines of the process trees that had neither ended nor settled."""


class _NewProcesses:
    """One look at the process trees that began since an earlier one."""

    def __init__(self, activity: Activity, before: Activity) -> None:
        known = {process.pid for process in before.processes}
        self.trees = {
            root: pids for root, pids in trees(activity.processes).items() if known.isdisjoint(pids)
        }
        new = {pid for pids in self.trees.values() for pid in pids}
        self.by_pid = {process.pid: process for process in activity.processes if process.pid in new}
        self._ports = {(port.pid, port.name) for port in activity.ports if port.pid in new}
        self._listeners = {pid for pid, _ in self._ports}
        self._parents = {process.parent for process in self.by_pid.values()}

    @property
    def names(self) -> set[object]:
        """These change for as long as a server is starting."""
        return {*(root.command for root in self.trees), *(name for _, name in self._ports)}

    def ancestors(self, process: Process) -> Iterator[Process]:
        for _ in self.by_pid:  # Pids that were read at different moments could form a ring.
            if process.parent not in self.by_pid:
                return
            process = self.by_pid[process.parent]
            yield process

    def is_server(self, process: Process) -> bool:
        """A server's workers run its program. Any other child, such as a pane of tmux, stands for itself."""
        return any(
            holder.pid in self._listeners and holder.name == process.name
            for holder in (process, *self.ancestors(process))
        )

    def _holds_a_server(self, process: Process) -> bool:
        return any(process in self.ancestors(self.by_pid[pid]) for pid in self._listeners)

    def is_bare_sleep(self, process: Process) -> bool:
        """Whether it is a `sleep` with nothing after it, as in `sleep 600` or `flock FILE sleep 600`.

        A `timeout` with nothing after it counts too. Its command is judged by itself.
        """
        if not (_SLEEP.fullmatch(process.command) or _TIMEOUT.fullmatch(process.command)):
            return False
        for ancestor in self.ancestors(process):
            if self.is_server(ancestor):
                break
            _, found, rest = ancestor.command.partition(basename(process.command))
            if rest.strip() or not found:
                return False
        return True

    def state_of(self, process: Process, thread: Thread) -> State:
        if thread.state == "timed" and _seconds_left(process, thread) > _FOR_EVER:
            return "blocked"
        # Around a server, a `timeout` is only a safeguard. Any other lets its script go on when it ends.
        if _TIMEOUT.fullmatch(process.command) and not self._holds_a_server(process):
            return "timed"
        # Where /proc does not tell, a lone thread that has children is taken to wait for them, and they are
        # judged in its place. A few programs never wait for anything but input.
        is_passive = process.pid in self._parents or process.name in _WAIT_FOR_INPUT
        if thread.state == "unknown" and len(process.threads) == 1 and is_passive:
            return "blocked"
        return thread.state

    def loop_of(self, process: Process) -> Loop:
        parent = self.by_pid.get(process.parent)
        return process.command, parent.command if parent else ""

    def timed_waits(self) -> Iterator[tuple[Process, Thread]]:
        """The threads that may wake by themselves, other than those of servers and of bare sleeps."""
        for process in self.by_pid.values():
            if not (self.is_server(process) or self.is_bare_sleep(process)):
                for thread in process.threads:
                    if self.state_of(process, thread) in ("timed", "unknown"):
                        yield process, thread


def _seconds_left(process: Process, thread: Thread) -> float:
    """At least this long. Where we cannot read a process's memory, `sleep` still names its length."""
    if not thread.seconds_left and (sleep := _SLEEP.fullmatch(process.command)):
        return float(sleep["length"]) * _SECONDS_IN[sleep["unit"]] - process.age
    return thread.seconds_left


class _Rounds:
    """Counts the timed waits that have ended, to tell a steady loop from a job that sleeps once or twice."""

    def __init__(self) -> None:
        self._counts = Counter[int]()
        """By thread. A child that has slept and ended counts for its parent's first thread."""
        self._looping_threads: set[int] = set()
        self._looping_parents: set[int] = set()
        self._owners: set[int] = set()
        """The pids of the processes that a round was counted for."""

    def count(self, earlier: _NewProcesses, now: _NewProcesses, waited: float) -> None:
        woken, parents = set(), set()
        for process, thread in earlier.timed_waits():
            threads = now.by_pid[process.pid].threads if process.pid in now.by_pid else ()
            if any((later.id, later.switches) == (thread.id, thread.switches) for later in threads):
                continue
            # A `sleep` that has woken is about to end.
            if process.pid in now.by_pid and not _SLEEP.fullmatch(process.command):
                woken.add(thread.id)
                self._owners.add(process.pid)
            elif living := [parent.pid for parent in earlier.ancestors(process) if parent.pid in now.by_pid]:
                parents.add(living[0])
        self._owners |= parents
        self._counts.update(woken | parents)
        if waited >= _SECONDS_OF_A_LOOP:
            steady = {thread_id for thread_id, count in self._counts.items() if count >= _ROUNDS_OF_A_LOOP}
            self._looping_threads |= steady & woken
            self._looping_parents |= steady & parents

    def is_steady(self, process: Process, thread: Thread, look: _NewProcesses) -> bool:
        if thread.id in self._looping_threads | self._looping_parents:
            return True
        if any(ancestor.pid in self._looping_parents for ancestor in look.ancestors(process)):
            return True
        # A runtime such as Java's keeps house in threads with names of their own, some of which seldom wake.
        return thread.name != process.name and self._has_looping_thread(process)

    def _has_looping_thread(self, process: Process) -> bool:
        return any(thread.id in self._looping_threads for thread in process.threads)

    def has_job_woken(self, processes: Mapping[int, Process]) -> bool:
        """Whether a timed wait has ended that was no round of a loop."""
        return any(
            pid not in processes or not self._has_looping_thread(processes[pid])
            for pid in self._owners - self._looping_parents
        )


def has_new_processes(machine: Machine, before: Activity) -> bool:
    return bool(_NewProcesses(machine.activity(), before).trees)


def wait_for_processes(
    machine: Machine,
    before: Activity,
    how_long: Wait,
    limit: float = LONGEST_WAIT,
    lasting_loops: set[Loop] | None = None,
) -> Waited:
    """Waits for the process trees that began since `before`. `limit` bounds the wait `long`.

    `lasting_loops` have outlasted that before, and are not watched again. Any that now do are added.
    """
    if how_long == "none":
        return Waited()
    first = _NewProcesses(machine.activity(), before)
    if how_long == "idle":
        return _wait_until_idle(machine, before, first)
    return _LongWait(machine, before, first, limit).wait(set() if lasting_loops is None else lasting_loops)


def _wait_until_idle(machine: Machine, before: Activity, first: _NewProcesses) -> Waited:
    """A server that was started with `&` may not have bound its port yet."""
    look, deadline = first, time.monotonic() + _LONGEST_START
    while look.trees and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_LOOKS["idle"])
        earlier, look = look, _NewProcesses(machine.activity(), before)
        if look.names == earlier.names and not any(process.busy for process in look.by_pid.values()):
            break
    # Trees are counted, and not compared: a daemon's starter ends, but the daemon takes its place.
    return Waited(len(look.trees) < len(first.trees))


class _LongWait:
    def __init__(self, machine: Machine, before: Activity, first: _NewProcesses, limit: float) -> None:
        self._machine, self._before, self._first, self._limit = machine, before, first, limit
        self._look, self._rounds = first, _Rounds()
        self._began, self._waited = time.monotonic(), 0.0
        self._has_rested = not first.trees

    def wait(self, lasting_loops: set[Loop]) -> Waited:
        waiting = self._until_settled()
        has_job_ended = self._rounds.has_job_woken(self._look.by_pid) or not self._has_rested
        while loops := self._loops_that_may_end() - lasting_loops:
            if self._last_to_the_limit(loops):
                lasting_loops |= loops
                break
            waiting, has_job_ended = self._until_settled(), True
        return Waited(has_job_ended or len(self._look.trees) < len(self._first.trees), waiting)

    def _look_again(self) -> None:
        time.sleep(max(_SECONDS_BETWEEN_LOOKS["long"], self._waited * _PAUSE_AS_SHARE_OF_WAIT))
        earlier, self._look = self._look, _NewProcesses(self._machine.activity(), self._before)
        self._waited = time.monotonic() - self._began
        self._rounds.count(earlier, self._look, self._waited)
        # Work that outlasts the wait `idle` calls for this wait in later lanes too.
        is_resting = not any(map(_is_working, self._look.by_pid.values()))
        self._has_rested |= is_resting and self._waited < _LONGEST_START

    def _until_settled(self) -> tuple[str, ...]:
        """Returns the command lines of the process trees that cannot settle within the limit."""
        jobs = _jobs(self._look, self._rounds)
        while self._look.trees:
            self._look_again()
            # Two looks must agree, since a job that is between two of its steps can seem to have settled.
            earlier_jobs, jobs = jobs, _jobs(self._look, self._rounds)
            ends = [self._waited + seconds for seconds in (*earlier_jobs.values(), *jobs.values())]
            if self._waited >= _SECONDS_TO_SETTLE and all(end > self._limit for end in ends):
                break
        trees = self._look.trees.items()
        return tuple(root.command for root, pids in trees if not jobs.keys().isdisjoint(pids))

    def _loops_that_may_end(self) -> set[Loop]:
        look = self._look
        steady = (
            process for process, thread in look.timed_waits() if self._rounds.is_steady(process, thread, look)
        )
        return {loop for loop in map(look.loop_of, steady) if not _is_plainly_endless(loop)}

    def _last_to_the_limit(self, loops: set[Loop]) -> bool:
        """One that is between two waits can seem to have ended, so again two looks must agree."""
        gone: set[Loop] = set()
        while self._waited <= self._limit:
            self._look_again()
            look = self._look
            active = [
                *(process for process, _ in look.timed_waits()),
                *filter(_is_working, look.by_pid.values()),
            ]
            gone_before, gone = gone, loops.difference(map(look.loop_of, active))
            if gone & gone_before:
                return False
        return True


def _jobs(look: _NewProcesses, rounds: _Rounds) -> dict[int, float]:
    """By pid, for each process that has not settled: the seconds that must pass before it can."""
    jobs: dict[int, float] = {}
    for process, thread in look.timed_waits():
        if not rounds.is_steady(process, thread, look):
            seconds = max(_seconds_left(process, thread), 0)
            jobs[process.pid] = min(seconds, jobs.get(process.pid, seconds))
    for process in look.by_pid.values():
        if _is_working(process):
            jobs[process.pid] = 0
    return jobs


def _is_plainly_endless(loop: Loop) -> bool:
    """Whether the script that runs it is in sight, and has only loops such as `while true` and no way out."""
    command, parent = loop
    script = parent if _SLEEP.fullmatch(command) else command
    return 0 < len(_ENDLESS_LOOP.findall(script)) == len(_LOOP_OR_WAY_OUT.findall(script))


def _is_working(process: Process) -> bool:
    """One whose threads could not be read has only just begun or ended."""
    return process.busy or not process.threads or any(thread.state == "working" for thread in process.threads)
