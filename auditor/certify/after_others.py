"""Try each task with nothing done, after the other tasks of its machine have really run.

The first lane runs every solution, and then every task idle. One task can undo what another left, so each
attempt is probed, and further lanes make up for the pairs in which that happened.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from auditor.certify.certification import Certification, Parameters
from auditor.certify.surviving import probed_steps, surviving
from auditor.model.lanes import Attempt, Lane, Run

ARM = "empty-after-others"
_SOURCE_ARM = "empty-source"
_PHASE = "Doing nothing after the other tasks"

_FURTHER_PER_TASK, _LEAST_FURTHER = 4, 200
"""Further lanes cost at most twice what the first did, or enough to try each pair of 10 tasks by itself."""


class AfterOthers(NamedTuple):
    lanes: dict[int, list[list[Attempt]]]
    """By machine: the attempts of each lane, the solutions' too."""
    sources_of_pass: dict[str, list[str]]
    """By task that passed idle: the other tasks that had left something on its machine."""
    untried: dict[str, list[str]]
    """By task: those whose leftovers it never met whole."""


def _machines(parameters: Parameters) -> dict[int, list[str]]:
    groups = parameters.suite.tasks_by_machine.items()
    return {
        machine: [task.id for task in tasks]
        for machine, tasks in groups
        if len(tasks) > 1
        and parameters.shares_state(machine)
        and not parameters.suite.machines[machine].harbor
    }


def _lane(
    parameters: Parameters, machine: int, sources: Sequence[str], targets: Sequence[str], number: int
) -> Lane:
    runs = [Run(it, _SOURCE_ARM, number, "oracle") for it in sources]
    runs += [Run(it, ARM, number, "nop") for it in targets]
    steps = [step for run in runs for step in probed_steps(parameters, run)]
    # Nothing runs after the last attempt, so it needs no new machine.
    return Lane(machine, tuple(steps[:-1] if parameters.suite.protocol == "fresh" else steps), wait="idle")


def first_lanes(parameters: Parameters) -> list[Lane]:
    return [_lane(parameters, machine, tasks, tasks, 0) for machine, tasks in _machines(parameters).items()]


def in_one_job(parameters: Parameters) -> list[Lane]:
    """Harbor's trials cannot be probed, so there is only a first lane."""
    tasks = [it for it in parameters.suite.tasks if it.harbor_folder and parameters.shares_state(it.machine)]
    runs = [
        *(Run(it.id, _SOURCE_ARM, 0, "oracle") for it in tasks),
        *(Run(it.id, ARM, 0, "nop") for it in tasks),
    ]
    return [Lane(tasks[0].machine, tuple(runs), by_harness=True)] if tasks else []


def run_all(certification: Certification) -> AfterOthers:
    result = AfterOthers({}, {}, {})
    certification.run(_PHASE, first_lanes(certification.parameters))
    for machine, tasks in _machines(certification.parameters).items():
        _Pairs(certification, machine, tasks, result).try_all()
    return result


class _Pairs:
    """The (source, idle task) pairs of one machine."""

    def __init__(
        self, certification: Certification, machine: int, tasks: list[str], result: AfterOthers
    ) -> None:
        self._certification, self._machine, self._tasks, self._result = certification, machine, tasks, result
        self._unsolved = {
            it.id for it in certification.parameters.suite.tasks_on(machine) if not it.solution.script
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

    def try_all(self) -> None:
        sources, targets, number = self._tasks, self._tasks, 0
        allowance = max(_LEAST_FURTHER, _FURTHER_PER_TASK * len(self._tasks))
        while self._try(sources, targets, number) and any(self._untried.values()):
            sources, targets = self._choose()
            allowance -= len(sources) + len(targets)
            number += 1
            if allowance < 0:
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
        for source in (it for it in self._tasks if it in wanted):
            if not sources or (source not in self._must_run_first and taken.isdisjoint(self._undoes[source])):
                sources.append(source)
                taken |= self._leaves[source]
        waiting = [it for it in self._tasks if not self._untried[it].isdisjoint(sources)]
        cleaners = [it for it in waiting if it in self._idle_cleaners]
        return sources, [it for it in waiting if it not in self._idle_cleaners] + cleaners[:1]

    def _try(self, sources: list[str], targets: list[str], number: int) -> bool:
        """False if the budget, a machine or a probe ended the lane early."""
        lane = _lane(self._certification.parameters, self._machine, sources, targets, number)
        (attempts,) = self._certification.run(_PHASE, [lane])
        self._result.lanes.setdefault(self._machine, []).append(attempts)
        # The sources that did not run, or of whose leftovers one is gone.
        absent = set(self._tasks) - set(sources)
        versions: dict[str, str] = {}
        writers: dict[str, list[str]] = {}
        lasting = surviving(self._certification, self._machine, attempts).left
        for attempt, left in zip(attempts, lasting, strict=True):
            if attempt.void:
                return False
            task = attempt.task
            if attempt.arm == ARM:
                self._note_idle(attempt, absent, writers)
            rewritten = (it.key for it in attempt.left if it.version != versions.get(it.key))
            changed = {*rewritten, *attempt.cleared} & writers.keys()
            absent.update(*(writers.pop(key) for key in changed))
            if attempt.arm == ARM:
                self._idle_cleaners.update([task] if changed else [])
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
                it for it in dict.fromkeys(chain(*writers.values())) if it != task
            ]
