"""A row of the table: one question about one target, and how far the history answers it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np

from auditor.model.history import OrderPlan
from auditor.model.lanes import Wait
from auditor.order import sensitivity
from auditor.order.evidence import Observation
from auditor.order.reach import Source
from auditor.order.target import Target
from auditor.order.treatments import After, Alone, During

MARGIN = 0.85
"""A row is tried a little beyond the aim, since its target can be misjudged both alone and under the
treatment, and the two chances add up."""
PATIENCE = 3
"""So many runs that fail to bring a treatment about count as one try. If a source seldom leaves its
leftover, or two tasks are too short to overlap, that itself bounds what they can do to the target."""

Depth = Literal["fine", "once", "extra"]
"""Whether a row is tried until the aim is reached, or is needed only once, or may be left untried."""
Status = Literal["untried", "coarse", "extra", "settled"]


@dataclass(frozen=True)
class InCompany:
    """One of these tasks runs earlier on the machine, and no spoiler runs between it and the target."""

    tasks: tuple[str, ...]
    spoilers: frozenset[str]
    wait: Wait


@dataclass(frozen=True)
class InOrders:
    """Each of these tasks runs somewhere before the target."""

    tasks: tuple[str, ...]
    by_harness: bool


@dataclass(frozen=True)
class AfterItself:
    """The target runs twice in a row, in a list in which the other tasks do too."""


@dataclass(frozen=True)
class InSweep:
    """The target runs in a fork, straight after tasks that change something. See `sweeps`."""


@dataclass(frozen=True)
class BackToBack:
    """Each of these tasks runs straight before the target, in a longer order."""

    tasks: frozenset[str]
    by_harness: bool


Request = Alone | After | During | InCompany | InOrders | AfterItself | InSweep | BackToBack


@dataclass(frozen=True)
class Row:
    target: str
    request: Request
    """What its next try needs."""
    depth: Depth
    status: Status
    tries: int
    bound: float
    """The largest change in the target's chance of passing that its tries may have missed. It is 0 for a
    row that the sensitivity makes no claim about."""
    samples: Sequence[Sequence[Observation]] = ()
    """For a flaky target: the groups of attempts that are held against its results alone."""


class RowMaker:
    """Makes the rows of one target, each with the tries that the history holds for it."""

    def __init__(self, target: Target, plan: OrderPlan) -> None:
        self._target, self._plan, self._evidence = target, plan, target.evidence
        self._attempts = [seen for seen in target.unexplained if not target.flip_in(seen)]
        self._serial = [seen for seen in self._attempts if seen.lane.is_serial]

    def _status(self, depth: Depth, tries: int, bound: float, least: int = 1) -> Status:
        plan, is_flaky = self._plan, self._target.is_flaky
        if tries < least:
            return "extra" if depth == "extra" else "untried"
        if bound <= plan.aim * MARGIN or tries >= (PATIENCE + 1) * sensitivity.tries_if_flaky(plan.aim):
            return "settled"
        if is_flaky:  # a few tries say nothing of it
            return "untried" if bound > plan.aim else "coarse"
        if plan.sensitivity or (depth == "fine" and not plan.is_quick):
            return "coarse"
        return "settled" if plan.is_quick else "extra"

    def _measured(self, request: Request, depth: Depth, sample: list[Observation], runs: int) -> Row:
        """A row that the sensitivity covers. `runs` are those that could have been tries."""
        target, tries = self._target, max(len(sample), runs // PATIENCE)
        bound = sensitivity.if_steady(tries)
        if target.is_flaky and tries == len(sample):
            bound = sensitivity.if_flaky([seen.reward for seen in sample], target.alone)
        return Row(target.id, request, depth, self._status(depth, tries, bound), tries, bound, [sample])

    def in_turn(self, treatment: After, depth: Depth, keys: set[str] | None = None) -> Row:
        """Just these tasks, and straight after them the target. With `keys`, one must have been left."""
        runs = self._evidence.under(self._target.id, treatment)
        shown = [seen for seen in runs if keys is None or _meets(seen, treatment.tasks[-1], keys)]
        tries = max(len(shown), len(runs) // PATIENCE)
        least = sensitivity.tries_for(self._plan.aim) if self._target.is_flaky else 1
        status = self._status(depth, tries, 0, least)
        return Row(self._target.id, treatment, depth, status, tries, 0)

    def by_itself(self, source: Source, task: str, wait: Wait) -> Row:
        """For a flaky target, whose results in company could hide one leftover's effect behind another's."""
        treatment = After((task,), wait=wait)
        runs = self._evidence.under(self._target.id, treatment)
        shown = [seen for seen in runs if _meets(seen, task, source.keys) and seen in self._serial]
        return self._measured(treatment, "fine", shown, len(runs))

    def in_company(self, source: Source, tasks: list[str], spoilers: set[str], depth: Depth) -> Row:
        """`tasks` are those of the source that may stand for it."""
        target, wait = self._target, self._evidence.wait_after(tasks)
        shown, runs = [], 0
        for seen in target.seen:
            if not seen.lane.is_serial or (wait != "none" and seen.lane.wait not in (wait, "long")):
                continue
            earlier = [task for task in tasks if task in seen.order.by_task and seen.latest(task)]
            # Its own old output can satisfy its test, and so hide what another task broke.
            if not earlier or (seen.latest(target.id) and target.id not in tasks):
                continue
            if seen in self._serial and any(_meets(seen, task, source.keys) for task in earlier):
                shown.append(seen)
            runs += seen.lane.purpose == "hunt"
        blamed = {task for proof in target.findings for task in proof.suspect.sources}
        return self._measured(InCompany(tuple(tasks), frozenset(spoilers | blamed), wait), depth, shown, runs)

    def in_orders(self, tasks: set[str], depth: Depth, least: int = 1, by_harness: bool = False) -> Row:
        """Each task counts by the real orders in which it ran before the target."""
        target, evidence = self._target, self._evidence
        real = (seen for seen in self._attempts if not (seen.is_fresh or seen.attempt.is_forked))
        attempts = [seen for seen in real if seen.lane.by_harness == by_harness and seen.position]
        # Every pair of tasks is counted in every order, which takes arrays in a suite of thousands.
        is_wanted = np.fromiter(map(tasks.__contains__, evidence.tasks), bool)
        names = evidence.task_array[is_wanted]
        ran_before = np.zeros((len(attempts), len(names)), bool)
        for row, seen in zip(ran_before, attempts, strict=True):
            row[:] = evidence.first_places(seen.order)[is_wanted] < seen.position
        counts = ran_before.sum(axis=0)
        tries = int(counts.min())
        # A known cause may be at work in every order that holds some task. That cannot go on for ever.
        spoilt = sum(seen.lane.purpose == "hunt" and bool(target.cause_of(seen)) for seen in target.seen)
        least = 0 if spoilt >= PATIENCE else least
        samples = []
        if target.is_flaky:
            samples = [list(compress(attempts, column)) for column in ran_before.T]
            rewards = ([seen.reward for seen in sample] for sample in samples)
            bounds = np.array([sensitivity.if_flaky(exposed, target.alone) for exposed in rewards])
            bound, is_lacking = float(bounds.max()), bounds > self._plan.aim * MARGIN
            tries = int(min(counts[is_lacking], default=tries))
        else:
            bound, is_lacking = sensitivity.if_steady(tries), counts == tries
        request = InOrders(tuple(names[is_lacking]), by_harness)
        return Row(target.id, request, depth, self._status(depth, tries, bound, least), tries, bound, samples)

    def once(self, request: Request, is_tried: bool) -> Row:
        return Row(self._target.id, request, "once", "settled" if is_tried else "untried", int(is_tried), 0)

    def back_to_back(self, tasks: set[str], by_harness: bool) -> Row:
        alike = (seen for seen in self._target.seen if seen.lane.by_harness == by_harness and seen.position)
        real = (seen for seen in alike if not (seen.lane.offsets or seen.attempt.is_forked))
        lacking = tasks - {seen.order.tasks[seen.position - 1] for seen in real}
        status: Status = "extra" if lacking else "settled"
        request = BackToBack(frozenset(lacking), by_harness)
        return Row(self._target.id, request, "extra", status, int(not lacking), 0)

    def overlapping(self, other: str, offsets: Sequence[float], least: int) -> Row:
        """`offsets` are tried in turn."""
        target = self._target
        runs = [seen for seen in target.seen if seen.lane.offsets and other in seen.order.by_task]
        shown = [seen for seen in runs if seen in self._attempts and other in seen.overlapped]
        offset = offsets[sum(len(seen.lane.runs) == 2 for seen in runs) % len(offsets)]
        request = During((other,), (offset,), self._evidence.capabilities.overlaps_apart)
        row = self._measured(request, "fine", shown, len(runs))
        if row.status == "settled" and len(runs) < least:
            return Row(target.id, request, "fine", "coarse", row.tries, row.bound, row.samples)
        return row

    def more_alone(self, wanted: int) -> Row:
        tries = len(self._target.alone)
        return Row(self._target.id, Alone(), "extra", "extra" if tries < wanted else "settled", tries, 0)

    def alone(self, others: Sequence[Row]) -> list[Row]:
        """Its results alone are the other side of every comparison, and show what it leaves as a source."""
        target, plan = self._target, self._plan
        # It may leave something, or look somewhere, only now and then.
        watched = min(target.probed, target.traced or target.probed)
        is_enough = watched >= sensitivity.tries_for(plan.aim) or (plan.is_quick and not plan.sensitivity)
        status: Status = "untried" if not watched else "settled" if is_enough else "coarse"
        rows = [Row(target.id, Alone(), "fine", status, watched, sensitivity.if_steady(watched))]
        measured = [row for row in others if row.bound]
        if target.is_flaky:
            for row in measured:
                # Attempts alone are the cheaper side, so they stay ahead.
                wanted = max(row.tries + 1, sensitivity.tries_if_flaky(plan.aim))
                if row.status in ("untried", "coarse") and len(target.alone) < wanted:
                    return [*rows, Row(target.id, Alone(), "fine", row.status, len(target.alone), 0)]
        elif measured:
            # It may be flaky alone and steady after a leak, which only attempts alone would show.
            depth: Depth = "fine" if any(row.depth == "fine" for row in measured) else "once"
            tries = len(target.alone)
            bound = sensitivity.if_steady(tries)
            rows.append(Row(target.id, Alone(), depth, self._status(depth, tries, bound), tries, bound))
        return rows


def _meets(seen: Observation, source: str, keys: set[str]) -> bool:
    """Whether the source left something at these keys, and all of that was still there for this attempt."""
    maker = seen.latest(source)
    left = maker.left.keys() & keys if maker else set()
    return maker is not None and (bool(left) or not keys) and all(seen.meets(maker, key) for key in left)
