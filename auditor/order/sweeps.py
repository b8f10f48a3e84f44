"""Sweeps: a few tasks change all that any task changes, and then each task runs in a fork of its own.

In a real order, a leak shows only if no task between its source and its target undoes it. In a sweep nothing
comes between. A variable holds one value at a time, so it takes a sweep for each value that tasks give it.
"""

from collections import Counter

from auditor.order.evidence import Evidence

MOST_SWEEPS = 4
"""A counter has as many values as there are tasks."""


def name_in(change: str) -> str:
    """Without the mark of its value."""
    return change.partition("\t")[0]


def unswept(evidence: Evidence) -> dict[str, str]:
    """The changes that no sweep had, each with the first task that makes it."""
    swept: set[str] = set()
    for *earlier, last in evidence.sweeps:
        # In company a task may leave another value than alone, but the last of a sweep has had its turn.
        swept.update(last.memory_changes, evidence.changes.get(last.task, ()))
        # Later tasks mostly add to a container, where they would replace a value.
        made = (change for attempt in earlier for change in evidence.changes.get(attempt.task, ()))
        swept.update(change for change in made if change == name_in(change))
    tasks = [task for task in reversed(evidence.tasks) if task in evidence.changes]
    return {change: task for task in tasks for change in evidence.changes[task] if change not in swept}


def next_sweep(evidence: Evidence) -> tuple[str, ...]:
    """The tasks that run before its forks. Empty if no further sweep is due."""
    files = evidence.capabilities.test_files
    if not evidence.changes or len(evidence.sweeps) >= MOST_SWEEPS:
        return ()
    if len(files) > 1 and not evidence.sweeps and forked_after((), evidence):
        return files[:1]  # the forks then meet just what importing all the test files has changed
    counts = Counter(change for changes in evidence.changes.values() for change in changes)
    rarest: dict[str, str] = {}
    makers = unswept(evidence)
    for change in sorted(makers, key=lambda change: (counts[change], change)):
        rarest.setdefault(name_in(change), makers[change])
    # The rarest changes come last, where the fewest tasks can undo them.
    changers = tuple(reversed(dict.fromkeys(rarest.values())))
    return changers if changers and forked_after(changers, evidence) else ()


def forked_after(changers: tuple[str, ...], evidence: Evidence) -> list[str]:
    left_out = evidence.unforkable.union(() if evidence.capabilities.may_repeat_in_a_list else changers)
    return [task for task in evidence.tasks if task not in left_out]
