"""Turn open rows into lanes, so that one lane tries as many rows as it can."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set

from auditor.model.lanes import Lane, Run, Wait
from auditor.order.arms import alone_in_forks
from auditor.order.evidence import Evidence
from auditor.order.rows import AfterItself, BackToBack, InCompany, InOrders, InSweep, Row
from auditor.order.sweeps import forked_after, next_sweep
from auditor.order.treatments import After, Alone, During, Treatment, lane_for


def pack(rows: Sequence[Row], evidence: Evidence, rng: random.Random) -> list[Lane]:
    """The lanes of one round. Rows that need a lane of their own go first, since those try others too."""
    exact = [row for row in rows if isinstance(row.request, After | During)]
    trials: list[tuple[str, Treatment]] = []
    overlapping = set()
    for row in exact:
        request = row.request
        assert isinstance(request, After | During)
        if isinstance(request, During):
            # One lane serves each of its tasks as a target.
            if (tasks := frozenset((*request.tasks, row.target))) in overlapping:
                continue
            overlapping.add(tasks)
        trials.append((row.target, request))
    # The batches of the whole suite may already overlap many pairs.
    if any(len(tasks) > 2 for tasks in overlapping):
        trials = [trial for trial in trials if not _is_overlapping_pair(trial[1])]
    waiting = {target for target, _ in trials}
    shared = [row for row in rows if row.target not in waiting]
    orders = [*_in_company(shared), *_in_orders(rows, rng), *_back_to_back(rows, rng)]
    if twice := [row.target for row in rows if row.request == AfterItself() for _ in range(2)]:
        orders.append((twice, ("none", True)))
    trials += [(order[-1], After(tuple(order[:-1]), False, *how)) for order, how in orders]
    # The first attempt of a lane is alone, so a task that opens one needs no further lane for that.
    opening = {how.tasks[0] for _, how in trials if isinstance(how, After) and not how.by_harness}
    alone = dict.fromkeys(row.target for row in rows if row.request == Alone() and row.target not in opening)
    forked = [task for task in alone if evidence.capabilities.can_fork and task not in evidence.unforkable]
    trials += [(task, Alone()) for task in alone if not forked or task in evidence.unforkable]
    lanes = [
        lane_for(evidence.machine, evidence.capabilities, target, treatment, "hunt")
        for target, treatment in dict.fromkeys(trials)
    ]
    return [
        *_sweep(rows, evidence),
        *lanes,
        *alone_in_forks(evidence.machine, [Run(task, "hunt") for task in forked], "hunt"),
    ]


def _sweep(rows: Sequence[Row], evidence: Evidence) -> Iterator[Lane]:
    if any(row.request == InSweep() for row in rows):
        changers = next_sweep(evidence)
        forks = (Run(task, "hunt", is_forked=True) for task in forked_after(changers, evidence))
        steps = (*(Run(task, "hunt") for task in changers), *forks)
        yield Lane(evidence.machine, steps, "hunt", by_harness=True)


def _is_overlapping_pair(treatment: Treatment) -> bool:
    return isinstance(treatment, During) and len(treatment.tasks) == 1


PlannedOrder = tuple[list[str], tuple[Wait, bool]]
"""The tasks of a lane, with its wait and whether the harness runs it."""


def _in_company(rows: Sequence[Row]) -> Iterator[PlannedOrder]:
    """Each row joins the first lane that it fits into. No task runs twice in one, but to follow itself."""
    orders: dict[Wait, list[list[str]]] = defaultdict(list)
    for row in rows:
        if isinstance(request := row.request, InCompany):
            source = request.tasks[row.tries % len(request.tasks)]
            alike = orders[request.wait]
            if source == row.target:
                yield [source, source], (request.wait, False)
            elif not any(_join(order, request, source, row.target) for order in alike):
                alike.append([source, row.target])
    for wait, alike in orders.items():
        yield from ((order, (wait, False)) for order in alike)


def _join(order: list[str], request: InCompany, source: str, target: str) -> bool:
    """A task is only ever added at one end, where it cannot come between an earlier row's two tasks."""
    end = order.index(target) if target in order else len(order)
    for task in reversed(order[:end]):
        if task in request.tasks:
            if end == len(order):
                order.append(target)
            return True
        if task in request.spoilers:
            return False
    if end == len(order) or source in order:
        return False
    order.insert(0, source)
    return True


def _in_orders(rows: Sequence[Row], rng: random.Random) -> Iterator[PlannedOrder]:
    """A shuffle and its reverse put each task before each other one."""
    for by_harness in (False, True):
        wanted = {
            row.target: row.request.tasks
            for row in rows
            if isinstance(row.request, InOrders) and row.request.by_harness == by_harness
        }
        sources = sorted(frozenset[str]().union(*wanted.values()) - wanted.keys())
        sources, targets = _shuffled(sources, rng), _shuffled(list(wanted), rng)
        if not wanted:
            continue
        yield [*sources, *targets], ("none", by_harness)
        later: set[str] = set()
        for target in reversed(targets):
            if not later.isdisjoint(wanted[target]):
                yield targets[::-1], ("none", by_harness)
                break
            later.add(target)


def _shuffled(tasks: list[str], rng: random.Random, depth: int = 1) -> list[str]:
    """The tests of a file or a class stay together, since pytest ends the fixtures that they share as soon as
    another test comes between them."""
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for task in tasks:
        groups[tuple(task.split("::")[:depth])].append(task)
    order = rng.sample(list(groups.values()), len(groups))
    return [task for group in order for task in (_shuffled(group, rng, depth + 1) if group[1:] else group)]


def _back_to_back(rows: Sequence[Row], rng: random.Random) -> Iterator[PlannedOrder]:
    for by_harness in (False, True):
        wanted = {
            row.target: row.request.tasks
            for row in rows
            if isinstance(row.request, BackToBack) and row.request.by_harness == by_harness
        }
        yield from ((order, ("none", by_harness)) for order in orders_with_neighbours(wanted, rng))


def orders_with_neighbours(wanted: Mapping[str, Set[str]], rng: random.Random) -> Iterator[list[str]]:
    """Orders in which each task comes straight after each that is wanted for it. None holds a task twice."""
    lacking = {task: rng.sample(sorted(sources), len(sources)) for task, sources in wanted.items()}
    while targets := [task for task in lacking if lacking[task]]:
        # An order is built from its end, in chains that go back for as long as a wanted task is still free.
        backwards: dict[str, None] = {}
        for task in sorted(targets, key=lambda task: -len(lacking[task])):
            while task not in backwards or task == next(reversed(backwards)):
                free = (source for source in lacking.get(task, ()) if source not in backwards)
                if (source := next(free, None)) is None:
                    break
                lacking[task].remove(source)
                backwards |= {task: None, source: None}
                task = source
        yield list(reversed(backwards))
