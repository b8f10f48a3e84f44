"""Try each task with nothing done, after the other tasks of its machine have really run.

The first lane runs every solution, and then every task idle. One task can undo what another left, so each
attempt is probed, and further lanes make up for the pairs in which that happened.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from auditor.certify import surviving
from auditor.certify.certification import Certification, Parameters, count_runs
from auditor.model.lanes import Attempt, Lane, Run
from probes.leftovers import Leftover

ARM = "empty-after-others"
_SOURCE_ARM = "empty-source"

_FURTHER_PER_TASK, _LEAST_FURTHER = 4, 200
"""Further lanes cost at most twice what the first did, or enough to try each pair of 10 tasks by itself."""


class AfterOthers(NamedTuple):
    lanes: dict[int, list[Sequence[Attempt]]]
    """By machine: the attempts of each lane, the solutions' too."""
    sources_of_pass: dict[str, list[str]]
    """By task that passed idle: the other tasks that had left something on its machine."""
    untried: dict[str, list[str]]
    """By task: those whose leftovers it never met whole."""
    needed: list[Lane]
    """What must run before any more can be said."""


def _machines(parameters: Parameters) -> dict[int, list[str]]:
    return {
        machine: [task.id for task in tasks]
        for machine, tasks in parameters.suite.tasks_by_machine.items()
        if len(tasks) > 1 and parameters.shares_state(machine) and parameters.runner(machine).can_probe
    }


def _runs(sources: Sequence[str], targets: Sequence[str], number: int) -> list[Run]:
    solving = [Run(source, _SOURCE_ARM, number, "oracle") for source in sources]
    return solving + [Run(target, ARM, number, "nop") for target in targets]


def _lane(
    parameters: Parameters, machine: int, sources: Sequence[str], targets: Sequence[str], number: int
) -> Lane:
    runs = _runs(sources, targets, number)
    steps = [step for run in runs for step in surviving.probed_steps(parameters, run)]
    # Nothing runs after the last attempt, so it needs no new machine.
    return Lane(machine, tuple(steps[:-1] if parameters.suite.protocol == "fresh" else steps), wait="idle")


def first_lanes(parameters: Parameters) -> list[Lane]:
    return [_lane(parameters, machine, tasks, tasks, 0) for machine, tasks in _machines(parameters).items()]


def in_one_job(parameters: Parameters) -> list[Lane]:
    """Trials whose runner makes their machines cannot be probed, so they have only a first lane."""
    tasks = [
        task
        for task in parameters.suite.tasks
        if parameters.runner(task.machine).makes_machines and parameters.shares_state(task.machine)
    ]
    names = [task.id for task in tasks]
    return [Lane(tasks[0].machine, tuple(_runs(names, names, 0)), by_harness=True)] if tasks else []


def _allowance(tasks: Sequence[str]) -> int:
    return max(_LEAST_FURTHER, _FURTHER_PER_TASK * len(tasks))


def most_further(parameters: Parameters) -> int:
    """The last lane that the allowance pays for may still need the reset to be watched."""
    return sum(
        _allowance(tasks) + surviving.most_runs(parameters, machine)
        for machine, tasks in _machines(parameters).items()
    )


def progress(certification: Certification) -> AfterOthers:
    """Goes through the lanes that have run, as far as the first that has not."""
    result = AfterOthers({}, {}, {}, [])
    for machine, tasks in _machines(certification.parameters).items():
        _Pairs(certification, machine, tasks, result).follow()
    return result


class _Pairs:
    """The (source, idle task) pairs of one machine."""

    def __init__(
        self, certification: Certification, machine: int, tasks: list[str], result: AfterOthers
    ) -> None:
        self._certification, self._machine, self._tasks, self._result = certification, machine, tasks, result
        self._unsolved = {
            task.id for task in certification.parameters.suite.tasks_on(machine) if not task.solution.script
        }
        self._untried: dict[str, set[str]] = {}
        """The sources, by idle task."""
        self._leaves: dict[str, set[str]] = defaultdict(set)
        """By source: the keys of its leftovers."""
        self._undoes: dict[str, set[str]] = defaultdict(set)
        """By source: the keys of others' leftovers that it has overwritten or cleared."""
        self._must_run_first: set[str] = set()
        """The sources whose solution failed after another's, and so may have left less."""
        self._idle_cleaners: set[str] = set()
        """The tasks whose own setup or test undoes what another left."""
        self._further: set[Lane] = set()
        """All that the allowance has paid for."""

    def follow(self) -> None:
        parameters, number = self._certification.parameters, 0
        lane = _lane(parameters, self._machine, self._tasks, self._tasks, number)
        while self._read(lane) and any(self._untried.values()):
            number += 1
            lane = _lane(parameters, self._machine, *self._choose(), number)
            self._further.add(lane)
            if count_runs(self._further) > _allowance(self._tasks):
                break
        for target in self._tasks:
            # One that no lane got to is reported by its void attempt.
            if missing := self._untried.get(target):
                self._result.untried[target] = sorted(missing)

    def _choose(self) -> tuple[list[str], list[str]]:
        """Sources that are not known to undo each other, and tasks up to the first that is known to clean."""
        wanted = set().union(*self._untried.values())
        sources: list[str] = []
        taken: set[str] = set()
        for source in (task for task in self._tasks if task in wanted):
            if not sources or (source not in self._must_run_first and taken.isdisjoint(self._undoes[source])):
                sources.append(source)
                taken |= self._leaves[source]
        waiting = [task for task in self._tasks if not self._untried[task].isdisjoint(sources)]
        cleaners = [task for task in waiting if task in self._idle_cleaners]
        return sources, [task for task in waiting if task not in self._idle_cleaners] + cleaners[:1]

    def _read(self, lane: Lane) -> bool:
        """False if the lane is still to run, or if the budget, a machine or a probe ended it early."""
        attempts = self._certification.attempts(lane)
        self._result.lanes.setdefault(self._machine, []).append(attempts)
        lasting = surviving.judge(self._certification, self._machine, attempts)
        self._further.update(lasting.rests_on)
        if pending := self._certification.pending([lane, *lasting.rests_on]):
            self._result.needed.append(pending[0])
            return False
        return self._note(attempts, lasting.left)

    def _note(self, attempts: Sequence[Attempt], lasting: Sequence[Sequence[Leftover]]) -> bool:
        sources = [attempt.task for attempt in attempts if attempt.arm == _SOURCE_ARM]
        # The sources that did not run, or of whose leftovers one is gone.
        absent = set(self._tasks) - set(sources)
        versions: dict[str, str] = {}
        writers: dict[str, list[str]] = {}
        for attempt, left in zip(attempts, lasting, strict=True):
            if attempt.void:
                return False
            task = attempt.task
            if attempt.arm == ARM:
                self._note_idle(attempt, absent, writers)
            rewritten = (
                leftover.key for leftover in attempt.left if leftover.version != versions.get(leftover.key)
            )
            changed = {*rewritten, *attempt.cleared} & writers.keys()
            absent.update(*(writers.pop(key) for key in changed))
            if attempt.arm == ARM:
                if changed:
                    self._idle_cleaners.add(task)
                continue
            self._undoes[task] |= changed
            for leftover in left:
                versions[leftover.key] = leftover.version
                writers.setdefault(leftover.key, []).append(task)
                self._leaves[task].add(leftover.key)
            if attempt.outcome != "pass" and task != sources[0] and task not in self._unsolved:
                self._must_run_first.add(task)
                absent.add(task)
        return True

    def _note_idle(self, attempt: Attempt, absent: set[str], writers: dict[str, list[str]]) -> None:
        task = attempt.task
        self._untried[task] = self._untried.get(task, absent) & (absent - {task})
        if attempt.outcome == "pass":
            self._untried[task] = set()
            self._result.sources_of_pass[task] = [
                source for source in dict.fromkeys(chain(*writers.values())) if source != task
            ]
