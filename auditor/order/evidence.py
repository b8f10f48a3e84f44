"""The lanes of one machine, indexed: for each attempt, what ran before it, what it met and what it left."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from auditor.model.history import Capabilities, History, RecordedLane
from auditor.model.lanes import RESET_ID, Attempt, Lane, NewMachine, Probe, Remove, Reset, Run, Wait
from auditor.order.treatments import After, Alone, During, Loaded, Treatment
from probes.files import parents
from probes.leftovers import Leftover
from probes.tracing.contacts import LeftoverIndex
from probes.tracing.looks import Look, Trace

SCAN = "scan"
"""The arm of a target's forks along an order. They only point to a source, and are evidence of nothing."""


@dataclass(eq=False, slots=True)
class Version:
    """A leftover with one particular content."""

    leftover: Leftover
    makers: list["Observation"] = field(default_factory=list)
    """The attempts that left it."""

    @property
    def key(self) -> str:
        return self.leftover.key

    @property
    def size(self) -> int:
        return sum(entry.size for _, entry in self.leftover.files if entry)

    @property
    def sources(self) -> list[str]:
        """The tasks that leave it alone or, where none does, all that were seen to."""
        makers = [maker for maker in self.makers if maker.is_alone] or self.makers
        return list(dict.fromkeys(maker.task for maker in makers))


@dataclass(eq=False)
class Order:
    """The attempts of one lane, in the order in which they ran. Forked ones follow it, but are not in it."""

    observations: list["Observation"] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    by_task: dict[str, list["Observation"]] = field(default_factory=dict)


@dataclass(eq=False)
class Observation:
    """One attempt, with its place in its lane."""

    attempt: Attempt
    recorded: RecordedLane
    order: Order
    position: int
    is_alone: bool
    is_fresh: bool = False
    """It had a new machine, which shared only the mounts with the tasks before it."""
    removed: tuple[str, ...] | None = None
    """As in `After`."""
    left: dict[str, Version] = field(default_factory=dict)
    """By key."""
    gone_at: dict[str, int] = field(default_factory=dict)
    """For each key in `left` that did not last: the position of the first attempt that no longer met it."""

    @property
    def task(self) -> str:
        return self.attempt.task

    @property
    def reward(self) -> float:
        return self.attempt.reward

    @property
    def result(self) -> tuple[float, str | None]:
        return self.attempt.reward, self.attempt.state

    @property
    def lane(self) -> Lane:
        return self.recorded.lane

    @property
    def before(self) -> tuple[str, ...]:
        return () if self.lane.offsets else tuple(self.order.tasks[: self.position])

    @property
    def company(self) -> tuple[str, ...]:
        """The tasks that could have changed its result. A harness may load its whole list at once."""
        if self.lane.is_serial or self.attempt.is_forked:
            return self.before
        return (*self.order.tasks[: self.position], *self.order.tasks[self.position + 1 :])

    @property
    def overlapped(self) -> list[str]:
        """The tasks that were really running at some moment of it."""
        others = self.order.observations if self.lane.offsets else ()
        return [other.task for other in others if other is not self and _do_overlap(other, self)]

    @property
    def treatment(self) -> Treatment:
        lane = self.lane
        if self.is_alone:
            return Alone()
        if lane.busy_loops or len(lane.offsets) == 1:
            return Loaded(lane.busy_loops)
        if lane.offsets:
            offsets = [round(offset - lane.offsets[self.position], 3) for offset in lane.offsets]
            del offsets[self.position]
            return During(self.company, tuple(offsets), self.is_fresh)
        if lane.by_harness:
            return After(self.before or self.company, by_harness=True, removed=self.removed)
        wait = lane.wait if self.position else "none"
        return After(self.before, self.is_fresh, wait, removed=self.removed)

    def latest(self, task: str) -> "Observation | None":
        """That task's last attempt before this one, in this lane."""
        earlier = (seen for seen in reversed(self.order.by_task.get(task, ())))
        return next((seen for seen in earlier if seen.position < self.position), None)

    def meets(self, maker: "Observation", key: str) -> bool:
        """Whether what an earlier attempt of its lane left at this key was still there."""
        return maker.gone_at.get(key, self.position + 1) > self.position

    def met(self) -> dict[Version, "Observation"]:
        """The leftovers that were on its machine as it began, each with the attempt that left it."""
        return {
            version: maker
            for maker in self.order.observations[: self.position]
            for key, version in maker.left.items()
            if self.meets(maker, key)
        }


def _do_overlap(first: Observation, second: Observation) -> bool:
    attempts = first.attempt, second.attempt
    ends = [attempt.began_at + (attempt.usage.wall_seconds if attempt.usage else 0) for attempt in attempts]
    return max(attempt.began_at for attempt in attempts) <= min(ends)


class Traces:
    """All that one task, or the reset, looked at in any of its attempts."""

    def __init__(self) -> None:
        self.count, self.are_complete = 0, True
        self.looks: dict[Look, None] = {}
        self.set_before_listing: set[str] = set()
        """The paths that it always writes before it lists their folder. Its listings show such a name
        whether or not another task has left it."""
        self._added: set[Trace] = set()

    def add(self, trace: Trace, known: dict[Look, Look]) -> None:
        """`known` lets all tasks share one copy of each look."""
        self.count += 1
        if trace in self._added:
            return
        looks, listed, written = trace.looks(), set(), set()
        for look in looks:
            self.looks[known.setdefault(look, look)] = None
            if look.how == "list":
                listed.add(look.name)
            elif look.how in ("write", "replace") and (look.name.rpartition("/")[0] or "/") not in listed:
                written.add(look.name)
        self.set_before_listing = self.set_before_listing & written if self._added else written
        self.are_complete &= trace.is_complete
        self._added.add(trace)


class Evidence:
    def __init__(self, machine: int, tasks: Iterable[str], capabilities: Capabilities) -> None:
        self.machine, self.capabilities = machine, capabilities
        self.tasks = list(tasks)
        self.task_array = np.array(self.tasks, dtype=object)
        self._first_places: dict[Order, NDArray[np.float64]] = {}
        self.by_task: dict[str, list[Observation]] = {
            task: [] for task in (*self.tasks, *capabilities.test_files)
        }
        self._alone: dict[str, list[Observation]] = defaultdict(list)
        self.after_removal: dict[str, list[Observation]] = defaultdict(list)
        """By task: the attempts before which we took leftovers away. They name carriers, and nothing else."""
        self.trials: dict[int, list[Observation]] = defaultdict(list)
        """By suspect: the last attempt of each lane that was run for it."""
        self.by_key: dict[str, list[Version]] = defaultdict(list)
        self.versions: list[Version] = []
        self.traces: dict[str, Traces] = defaultdict(Traces)
        self.waits: dict[str, Wait] = {}
        """For each task that leaves processes: how long they take to settle."""
        self.scans: dict[str, dict[tuple[str, ...], list[Observation]]] = defaultdict(dict)
        """By task, and then by the order along which it was forked."""
        self.unforkable: set[str] = set()
        """The tasks whose fork gave no result, or another than a real start."""
        self.replacements: dict[int, Attempt] = {}
        """By the id of such a fork alone: the attempt of the real start."""
        self.changes: dict[str, list[str]] = {}
        """By task: the paths and variables that it changed, alone in a fork."""
        self.changed_paths: dict[str, None] = {}
        self.longest_seconds = 0.0
        self.sweeps: list[list[Attempt]] = []
        """For each sweep, the attempts before its forks."""
        self._lost_forks: dict[str, list[Attempt]] = defaultdict(list)
        self._by_id: dict[str, Version] = {}
        self._index = LeftoverIndex()
        self._known_looks: dict[Look, Look] = {}

    def add(self, recorded: RecordedLane) -> None:
        lane = recorded.lane
        order = self._follow_steps(recorded) if lane.is_serial else self._follow_together(recorded)
        for seen in (*order.observations, *self._follow_forks(recorded, order)):
            if seen.removed is not None:
                self.after_removal[seen.task].append(seen)
                continue
            if self.capabilities.can_fork and not seen.attempt.is_forked:
                self._note_real_start(seen)
            self.by_task[seen.task].append(seen)
            if seen.is_alone:
                self._alone[seen.task].append(seen)
            for whose, trace in ((seen.task, seen.attempt.trace), (RESET_ID, seen.attempt.reset_trace)):
                if trace:
                    self.traces[whose].add(trace, self._known_looks)
            if seen.attempt.left_brief_process:
                self.waits[seen.task] = "long"
            elif any(leftover.pids for leftover in seen.attempt.left):
                self.waits.setdefault(seen.task, "idle")
        if lane.suspect is not None and len(order.observations) == len(lane.runs):
            self.trials[lane.suspect].append(order.observations[-1])

    def _follow_together(self, recorded: RecordedLane) -> Order:
        """Nothing is probed between these attempts, so they meet and leave nothing that we know of."""
        lane, order = recorded.lane, Order()
        attempts = [attempt for attempt in recorded.attempts if not attempt.void]
        if lane.offsets and len(attempts) < len(lane.runs):
            return order
        is_alone = len(lane.runs) == 1 and not (lane.busy_loops or lane.offsets)
        is_fresh, removed = NewMachine() in lane.steps, _removed_in(lane)
        for attempt in (attempt for attempt in attempts if not attempt.is_forked):
            seen = _observe(order, attempt, recorded, is_alone)
            seen.is_fresh, seen.removed = is_fresh, removed
        return order

    def _follow_forks(self, recorded: RecordedLane, order: Order) -> Iterator[Observation]:
        """Those that are evidence. The others are only noted."""
        lane, position = recorded.lane, 0
        if not lane.has_forks:
            return
        runs, removed = lane.runs, _removed_in(lane)
        trunk = tuple(run.task for run in runs if not run.is_forked)
        scans = defaultdict(list)
        if trunk and lane.purpose == "hunt" and recorded.attempts:
            self.sweeps.append(recorded.attempts[: len(trunk)])
        for run, attempt in zip(runs, recorded.attempts, strict=False):
            if not run.is_forked:
                position += 1
                continue
            seen = Observation(attempt, recorded, order, position, is_alone=not trunk, removed=removed)
            if attempt.void:
                self.unforkable.add(run.task)
                self._lost_forks[run.task] += [] if trunk else [attempt]
            elif run.arm == SCAN:
                scans[run.task].append(seen)
            else:
                if run.suspect is not None:
                    self.trials[run.suspect].append(seen)
                elif lane.purpose == "arm":
                    self.changes.setdefault(run.task, attempt.memory_changes)
                yield seen
        for task, forks in scans.items():
            self.scans[task].setdefault(trunk, forks)

    def _note_real_start(self, real: Observation) -> None:
        """A fork is our apparatus. Where the first real start that does the same disagrees, the fork goes."""
        task, attempt = real.task, real.attempt
        if real.lane.purpose == "arm":
            self.changed_paths.update(dict.fromkeys(attempt.changed_paths))
            self.longest_seconds = max(
                self.longest_seconds, attempt.usage.wall_seconds if attempt.usage else 0
            )
        alike = [
            seen
            for seen in self.by_task[task]
            if (seen.position, seen.is_alone) == (real.position, real.is_alone) and seen.before == real.before
        ]
        if not all(seen.attempt.is_forked for seen in alike):
            return
        if real.is_alone:
            self.replacements |= {lost.id: attempt for lost in self._lost_forks.pop(task, ())}
        if any(seen.result == real.result for seen in alike):
            return
        for seen in alike:
            self.by_task[task].remove(seen)
            if seen.is_alone:
                self._alone[task].remove(seen)
                self.unforkable.add(task)
                self.replacements[seen.attempt.id] = attempt

    def _follow_steps(self, recorded: RecordedLane) -> Order:
        order, attempts, steps = Order(), iter(recorded.attempts), recorded.lane.steps
        holders: dict[str, list[Observation]] = {}
        """By key: the attempts that left the version which is on the machine now."""
        is_used = is_fresh = False
        removed = None

        def end(keys: Iterable[str]) -> None:
            for key in keys:
                for maker in holders.pop(key, ()):
                    maker.gone_at[key] = len(order.tasks)

        for step, following in zip_longest(steps, steps[1:]):
            if isinstance(step, NewMachine):
                end([key for key, held in holders.items() if not self.is_mounted(held[0].left[key].leftover)])
                is_fresh = True
            elif isinstance(step, Reset):
                is_used |= self.capabilities.has_reset
            elif isinstance(step, Remove):
                removed = step.globs
            elif isinstance(step, Run):
                if (attempt := next(attempts, None)) is None or attempt.void:
                    break
                seen = _observe(order, attempt, recorded, not is_used)
                seen.is_fresh, seen.removed, is_used = is_fresh, removed, True
                self._note_leftovers(seen, self.capabilities.has_reset and isinstance(following, Probe))
                held = seen.left.keys() & holders.keys()
                end([key for key in held if holders[key][0].left[key] is not seen.left[key]])
                end(attempt.cleared)
                for key in seen.left:
                    holders.setdefault(key, []).append(seen)
        return order

    def _note_leftovers(self, seen: Observation, is_before_reset: bool) -> None:
        for leftover in seen.attempt.left:
            # Where a new machine follows in the reset's place, only the mounts reach any task.
            if leftover.is_listed_only or (is_before_reset and not self.is_mounted(leftover)):
                continue
            if (version := self._by_id.get(leftover.id)) is None:
                version = self._by_id[leftover.id] = Version(leftover)
                self._index.add(len(self.versions), leftover)
                self.versions.append(version)
                self.by_key[leftover.key].append(version)
            version.makers.append(seen)
            seen.left[leftover.key] = version

    def is_mounted(self, leftover: Leftover) -> bool:
        """Shared state outlives a machine as a mount does."""
        if leftover.kind == "shared":
            return True
        mounts = set(self.capabilities.mounts)
        return any(not mounts.isdisjoint((path, *parents(path))) for path, _ in leftover.files)

    def alone(self, task: str) -> Sequence[Observation]:
        return self._alone[task]

    def first_places(self, order: Order) -> NDArray[np.float64]:
        """For each of the machine's tasks, the position at which it first ran. Infinite if it did not."""
        if order not in self._first_places:
            runs = map(order.by_task.get, self.tasks)
            self._first_places[order] = np.array([own[0].position if own else np.inf for own in runs])
        return self._first_places[order]

    def imported_for(self, seen: Observation) -> tuple[str, ...]:
        """The other test files that pytest had imported when this attempt ran."""
        if seen.is_alone or not seen.lane.by_harness:
            return ()
        files_of = self.capabilities.files_of
        return tuple(
            file for file in files_of(run.task for run in seen.lane.runs) if file not in files_of([seen.task])
        )

    def under(self, task: str, treatment: Treatment) -> list[Observation]:
        """The task's attempts that had this treatment, whatever they were run for."""
        if not isinstance(treatment, After):
            return [seen for seen in self.by_task[task] if seen.treatment == treatment]
        attempts = self.by_task[task] if treatment.removed is None else self.after_removal[task]
        wanted = self.without_needless_wait(replace(treatment, requires=None))
        return [
            seen
            for seen in attempts
            if seen.position == len(treatment.tasks)
            and self.without_needless_wait(seen.treatment) == wanted
            and (not treatment.requires or any(version.key == treatment.requires for version in seen.met()))
        ]

    def without_needless_wait(self, treatment: Treatment) -> Treatment:
        """A lane waits only after a task that leaves processes, so after others every wait is the same."""
        if isinstance(treatment, After) and self.waits.keys().isdisjoint(treatment.tasks):
            return replace(treatment, wait="none")
        return treatment

    def wait_after(self, tasks: Iterable[str]) -> Wait:
        """The wait after which the processes that these tasks leave have settled."""
        waits = {self.waits.get(task) for task in tasks}
        return "long" if "long" in waits else "idle" if "idle" in waits else "none"

    def traced_attempts(self, task: str) -> int:
        """None count if one lost events, since the task may do so just where it meets a leftover."""
        own, reset = self.traces[task], self.traces[RESET_ID]
        if self.capabilities.has_reset and not (reset.count and reset.are_complete):
            return 0
        return own.count if own.are_complete else 0

    def contacts(self, looks: Iterable[Look]) -> dict[Version, Look]:
        """Each version that could change the answer of one of these looks, with the most telling look."""
        return {self.versions[number]: look for number, look in self._index.contacts(looks).items()}

    def contacts_of(self, seen: Observation) -> dict[Version, Look]:
        """Only with what was really on the machine in this attempt."""
        if not (seen.attempt.trace and (met := seen.met())):
            return {}
        found = self.contacts(seen.attempt.trace.looks())
        return {version: look for version, look in found.items() if version in met}


def _removed_in(lane: Lane) -> tuple[str, ...] | None:
    return next((step.globs for step in lane.steps if isinstance(step, Remove)), None)


def _observe(order: Order, attempt: Attempt, recorded: RecordedLane, is_alone: bool) -> Observation:
    seen = Observation(attempt, recorded, order, len(order.tasks), is_alone)
    order.observations.append(seen)
    order.tasks.append(seen.task)
    order.by_task.setdefault(seen.task, []).append(seen)
    return seen


class Index:
    """The evidence of every machine of the suite. `update` reads the lanes that are new."""

    def __init__(self, history: History) -> None:
        assert history.plan is not None
        self.history, self.plan = history, history.plan
        tasks: list[list[str]] = [[] for _ in self.plan.machines]
        for task, machine in self.plan.machine_of.items():
            tasks[machine].append(task)
        self.machines = [
            Evidence(number, tasks[number], capabilities)
            for number, capabilities in enumerate(self.plan.machines)
        ]
        self._lanes_read = 0
        self.update()

    def update(self) -> None:
        for recorded in self.history.lanes[self._lanes_read :]:
            if recorded.lane.is_evidence:
                self.machines[recorded.lane.machine].add(recorded)
            self._lanes_read += 1

    def of(self, task: str) -> Evidence:
        return self.machines[self.plan.machine_of[task]]


def presence(attempts: Sequence[Attempt]) -> Iterator[tuple[list[Leftover], list[Leftover]]]:
    """For each attempt of a reused machine: the leftovers that it ended, and those that it added."""
    present: dict[str, Leftover] = {}
    for attempt in attempts:
        keys = [*attempt.cleared, *(leftover.key for leftover in attempt.left)]
        ended = [present.pop(key) for key in keys if key in present]
        present |= {leftover.key: leftover for leftover in attempt.left}
        yield ended, attempt.left
