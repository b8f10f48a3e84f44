"""The table: every question that an audit asks, with its status. It is a pure function of the history.

Some suites raise more questions than a budget can try, as when every task reads what every other leaves.
The targets with the fewest then keep theirs. The others are called crowded, and shuffled orders stand in.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, islice, takewhile
from statistics import median

from auditor.order.collisions import Collisions
from auditor.order.evidence import Evidence, Index
from auditor.order.proofs import findings_among, proofs_in
from auditor.order.reach import Reach
from auditor.order.rows import Row
from auditor.order.signs import Signs
from auditor.order.target import Lead, Target
from auditor.order.treatments import After, Alone, During

KEPT_FOR_PROOFS = 0.1
"""The share of the budget that rows leave free, so that a flip which is seen late can still be proved."""
_OFFSETS = (0.5, 0.25, 0.75, 0.125, 0.625, 0.375, 0.875)
"""Where a second task starts, as a share of the time for which two can overlap. With a start at the same
moment, these find a collision that lasts an eighth of that time."""


class Table:
    """All is worked out on demand, so it is made anew whenever the history has grown."""

    def __init__(self, index: Index) -> None:
        self.index, self._plan = index, index.plan
        self.proofs = proofs_in(index)
        self.findings = findings_among(self.proofs)
        self._reaches = [Reach(evidence) for evidence in index.machines]
        self._targets: dict[str, Target] = {}
        self._signs: dict[str, Signs] = {}

    def target(self, task: str) -> Target:
        if task not in self._targets:
            self._targets[task] = Target(task, self.index.of(task), self.findings)
        return self._targets[task]

    def reach(self, task: str) -> Reach:
        return self._reaches[self._plan.machine_of[task]]

    @cached_property
    def left_out(self) -> set[str]:
        """The tasks that are sources but no targets."""
        candidates = map(self.target, self._plan.left_out_if_failing)
        failing = (target.id for target in candidates if any(reward < 1 for reward in target.alone))
        return {*self._plan.left_out, *failing}

    @cached_property
    def targets(self) -> list[Target]:
        tasks = self._plan.targets or self._plan.machine_of
        return [self.target(task) for task in tasks if task not in self.left_out]

    def leads(self, target: Target) -> list[Lead]:
        if target.evidence.capabilities.is_apart or not target.is_flaky:
            return target.leads()
        signs = self._signs_of(target)
        rows = [*signs.basic_rows(is_crowded=False), *signs.single_sources()]
        return target.leads(sample for row in rows for sample in row.samples)

    def _signs_of(self, target: Target) -> Signs:
        if target.id not in self._signs:
            self._signs[target.id] = Signs(target, self.reach(target.id), self._plan)
        return self._signs[target.id]

    @cached_property
    def _exposed(self) -> dict[str, Signs]:
        """A target with no result alone has nothing to be held against."""
        exposed = (target for target in self.targets if not target.evidence.capabilities.is_apart)
        return {target.id: self._signs_of(target) for target in exposed if target.alone}

    @cached_property
    def _allotment(self) -> tuple[set[str], dict[str, list[After]], int]:
        """The targets that keep their single sources; those that keep their combinations; what is left."""
        plan, tasks = self._plan, len(self._plan.machine_of)
        allowance = int(plan.allowance * (1 - KEPT_FOR_PROOFS)) - len(plan.arms)
        allowance -= 0 if plan.is_quick else tasks
        for_shuffles = 2 * tasks
        costs = {task: signs.cost_of_single_sources for task, signs in self._exposed.items()}
        singles, allowance = _cheapest(costs, allowance, for_shuffles)
        offered = {task: _within(self._exposed[task].combinations(), allowance) for task in singles}
        costs = {task: _cost(orders) for task, orders in offered.items()}
        chosen, allowance = _cheapest(costs, allowance, for_shuffles if len(singles) == tasks else 0)
        return singles, {task: offered[task] for task in chosen}, allowance

    @cached_property
    def crowded(self) -> list[str]:
        _, combinations, _ = self._allotment
        return [task for task in self._exposed if task not in combinations]

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        """By target. The extras that no sign asks for are apart."""
        singles, combinations, _ = self._allotment
        rows: dict[str, list[Row]] = {target.id: [] for target in self.targets}
        for task, signs in self._exposed.items():
            rows[task] += signs.basic_rows(is_crowded=task not in combinations)
            if task in singles:
                rows[task] += signs.single_sources()
            rows[task] += [signs.rows.in_turn(order, "once") for order in combinations.get(task, ())]
        for evidence in self.index.machines:
            capabilities = evidence.capabilities
            if capabilities.concurrency > 1 and not capabilities.is_apart:
                # More rows than these could not be tried within the budget, so the verdict is the same.
                most = self._plan.allowance * capabilities.concurrency
                for row in islice(self._overlaps(evidence), most):
                    rows[row.target].append(row)
        for task, signs in self._exposed.items():
            rows[task] += signs.rows.alone(rows[task])
        for target in self.targets:
            if not target.alone and target.id in target.evidence.unforkable:
                rows[target.id].append(Row(target.id, Alone(), "fine", "untried", 0, 1))
        return rows

    def _overlaps(self, evidence: Evidence) -> Iterator[Row]:
        """The whole suite comes first, for what no trace shows: too little memory or CPU to go round."""
        capabilities, tasks = evidence.capabilities, evidence.tasks
        size, collisions = min(capabilities.concurrency, len(tasks)), Collisions(evidence)
        for start in range(0, len(tasks) if size > 1 else 0, size):
            *others, last = tasks[min(start, len(tasks) - size) :][:size]
            together = During(tuple(others), (0.0,) * len(others), capabilities.overlaps_apart)
            if last in self._exposed:
                tries = len(evidence.under(last, together))
                yield Row(last, together, "once", "settled" if tries else "untried", tries, 0)
        # A harness picks its own offsets.
        is_timed = not (capabilities.is_black_box or self._plan.is_quick)
        seconds = {task: _seconds_alone(evidence, task) for task in tasks}
        for task in filter(self._exposed.__contains__, tasks):
            target = self.target(task)
            if target.fails_under or any(proof.suspect.offsets for proof in target.findings):
                continue
            for other in collisions.others(task):
                span = seconds[task] + seconds[other]
                offsets = [0.0, *(round(share * span - seconds[other], 3) for share in _OFFSETS)]
                yield self._exposed[task].rows.overlapping(other, offsets, len(offsets) if is_timed else 1)

    @cached_property
    def extras(self) -> tuple[list[Row], int]:
        """The rows that no sign asks for, and how many executions those would take that the budget lacks."""
        if self._plan.is_quick and not any(machine.harness for machine in self._plan.machines):
            return [], 0
        singles, _, allowance = self._allotment
        pairs = len(self._exposed) * (len(self._plan.machine_of) - 1)
        if pairs > self._plan.allowance and all(machine.can_fork for machine in self._plan.machines):
            return [], 0  # the sweep stands in for the pairs
        rows = [row for task, signs in self._exposed.items() for row in signs.extra_rows(task not in singles)]
        # Short orders first, and for all targets. Longer ones are added only if they all fit.
        left_out, orders = 0, list[tuple[Signs, After]]()
        for is_single in (True, False):
            tier, cost = [], 0
            for signs in self._exposed.values() if not self._plan.is_quick else ():
                if cost > allowance and not is_single:
                    break
                own = _singles(signs.extras()) if is_single else _within(_longer(signs.extras()), allowance)
                cost += _cost(own)
                if cost <= allowance:
                    tier += [(signs, order) for order in own]
            if cost <= allowance or is_single:
                orders += tier
            if cost > allowance:
                left_out = cost - _cost(order for _, order in tier) if is_single else 0
                break
            allowance -= cost
        return rows + [signs.rows.in_turn(order, "extra") for signs, order in orders], left_out


def _singles(orders: Iterator[After]) -> list[After]:
    return list(takewhile(lambda order: len(order.tasks) == 1, orders))


def _longer(orders: Iterator[After]) -> Iterator[After]:
    return (order for order in orders if len(order.tasks) > 1)


def _cost(orders: Iterable[After]) -> int:
    return sum(len(order.tasks) + 1 for order in orders)


def _within(orders: Iterator[After], allowance: int) -> list[After]:
    """All of them, or else enough to show that they cost more than the allowance."""
    return list(islice(orders, max(allowance, 0) // 2 + 1))


def _cheapest(costs: dict[str, int], allowance: int, otherwise: int) -> tuple[set[str], int]:
    """The targets whose costs fit, and what is then left. If not all do, `otherwise` is set aside first.

    Targets of one cost are taken all or none, since to try a few of many alike is dear and settles little.
    """
    if sum(costs.values()) > allowance:
        allowance -= otherwise
    chosen = set()
    for cost, group in groupby(sorted(costs, key=costs.__getitem__), key=costs.__getitem__):
        tasks = list(group)
        if cost * len(tasks) > max(allowance, 0):
            break
        allowance -= cost * len(tasks)
        chosen.update(tasks)
    return chosen, allowance


def _seconds_alone(evidence: Evidence, task: str) -> float:
    usages = [seen.attempt.usage for seen in evidence.alone(task)]
    return median([usage.wall_seconds for usage in usages if usage] or [0])
