"""The rows of one target: one for each sign that a task could change its result.

They come in tiers, since there may be more than a budget can try. See `table` for what is then left out.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, cycle, islice, permutations

from auditor.model.history import OrderPlan
from auditor.model.lanes import RESET_ID
from auditor.order.evidence import Observation, Version
from auditor.order.reach import Reach, Source, makers_of
from auditor.order.rows import PATIENCE, AfterItself, Depth, InSweep, Row, RowMaker
from auditor.order.sensitivity import tries_for
from auditor.order.target import Target
from auditor.order.treatments import After

LEAST_ORDERS = 2
"""Where orders must stand in for what we cannot see, each task runs before each other at least so often:
in one of the two plain orders, and in a shuffle or its reverse."""
_TRIALS_IN_A_ROW = 5
"""Some leaks begin only when enough has piled up. A harness that makes so many trials would show them."""

Tasks = tuple[str, ...]


class Signs:
    def __init__(self, target: Target, reach: Reach, plan: OrderPlan) -> None:
        self._target, self._reach, self._plan, self._evidence = target, reach, plan, target.evidence
        self.rows, self._id = RowMaker(target, plan), target.id
        self._capabilities = target.evidence.capabilities
        self._is_probed = not self._capabilities.is_black_box
        """Whether we see what is left between its tasks. A black box may clear anything there."""

    def _is_explained(self, source: Source) -> bool:
        """Trying it would only show a known cause again."""
        return any(
            proof.after_any
            or not proof.suspect.sources
            or (len(proof.suspect.sources) == 1 and proof.suspect.sources[0] in source.tasks)
            or (len(proof.suspect.sources) == 1 and any(map(proof.is_carrier, source.keys)))
            for proof in self._target.causes
            if not proof.suspect.offsets
        )

    def _unexplained(self, sources: list[Source]) -> list[Source]:
        return [source for source in sources if not self._is_explained(source)] if self._is_probed else []

    @cached_property
    def _read(self) -> frozenset[Version]:
        """Without a trace, it is those that a task can undo. The orders are sure to meet the others."""
        return self._reach.read_by(self._id) if self._target.traced else self._reach.contested

    @cached_property
    def _sources(self) -> list[Source]:
        if not self._is_probed:
            return []
        unopened = self._reach.unopened_by(self._id) if self._target.traced else frozenset()
        return self._unexplained(self._reach.sources(self._read, unopened))

    @cached_property
    def _foreign(self) -> dict[str, Source]:
        """The sources other than itself, each by the task that stands for it."""
        tasks = ((source.other_than(self._id), source) for source in self._sources)
        return {others[0]: source for others, source in tasks if others}

    @cached_property
    def _indirect(self) -> list[Source]:
        """The sources whose leftovers a trace does not clear, although the target does not read them."""
        if not self._target.traced:
            return []
        reach = self._reach
        listed = (reach.listed_by(self._id) | reach.listed_by(RESET_ID)) - self._read
        cleared = frozenset(version for version in listed if version.key in reach.clearers)
        # What the reset reads can change what it hands to any task.
        return self._unexplained(reach.sources(cleared | (reach.read_by(RESET_ID) - self._read)))

    @cached_property
    def _running(self) -> list[Source]:
        return self._unexplained(self._reach.running)

    @cached_property
    def _listed(self) -> set[str]:
        """The tasks that reach it only in a way that any real order with them before it shows."""
        if not (self._target.traced and self._is_probed):
            return set()
        reach = self._reach
        names = (reach.listed_by(self._id) | reach.listed_by(RESET_ID)) - self._read
        return makers_of(names) | reach.filling | reach.in_passing(self._id)

    def _others(self, tasks: set[str]) -> set[str]:
        """Without itself, and without the tasks that are known to flip it."""
        found = tasks - {self._id}
        for proof in (proof for proof in self._target.causes if not proof.suspect.offsets):
            if proof.after_any or not proof.suspect.sources:
                return set()
            found -= set(proof.suspect.sources)
            found -= proof.leavers
        return found

    def _after(self, tasks: Tasks) -> After:
        return After(tasks, wait=self._evidence.wait_after(tasks))

    def basic_rows(self, is_crowded: bool) -> Iterator[Row]:
        """Those that are never left out. For a crowded target, orders stand in for those that are."""
        target, rows, everyone = self._target, self.rows, set(self._evidence.tasks)
        depth: Depth = "once" if target.causes else "fine"
        least = 1 if target.causes else LEAST_ORDERS
        if self._capabilities.harness and (tasks := self._others(everyone)):
            yield rows.in_orders(tasks, depth, least, by_harness=True)
        if self._is_probed and not target.traced:
            if tasks := self._others(everyone):
                yield rows.in_orders(tasks, depth, least)
        elif is_crowded and (tasks := self._others(self._reach.reaching(self._id))):
            yield rows.in_orders(tasks, depth, least)
        elif tasks := self._others(self._listed):
            yield rows.in_orders(tasks, "once")
        yield from self._with_forks() if self._capabilities.can_fork else self._own_earlier_trial()

    def _with_forks(self) -> Iterator[Row]:
        target, evidence, rows = self._target, self._evidence, self.rows
        if target.is_flaky or self._plan.is_quick:
            return
        if evidence.changes and self._id not in evidence.unforkable:
            yield rows.once(InSweep(), not self._reach.is_sweep_due)
        if any(seen.attempt.differs_again for seen in target.seen):
            yield rows.in_turn(After((self._id,)), "once")
        if self._capabilities.may_repeat_in_a_list and not target.causes:
            yield rows.once(AfterItself(), any(seen.latest(self._id) for seen in target.seen))

    def _own_earlier_trial(self) -> Iterator[Row]:
        target, plan = self._target, self._plan
        own = next((source for source in self._sources if self._id in source.tasks), None)
        if own and target.traced:
            yield self.rows.in_turn(self._after((self._id,)), "once", own.keys)
            yield self.rows.in_company(own, [self._id], set(), "once")
        elif not (plan.is_quick or target.causes or (target.is_flaky and target.traced)):
            # A second attempt shows what no probe sees. It is no sign, so it may be spared where it is dear.
            again = self._after((self._id,)) if self._is_probed else After((self._id,), by_harness=True)
            yield self.rows.in_turn(again, "extra" if plan.is_paid else "once")

    @property
    def cost_of_single_sources(self) -> int:
        sources = self._sources if not self._target.traced else self._foreign.values()
        cost = 2 * len(sources) if self._target.traced else self._reach.rounds_for_contested
        return (cost if sources else 0) + len(self._indirect) + 3 * len(self._running)

    def single_sources(self) -> Iterator[Row]:
        rows, reach, target = self.rows, self._reach, self._target
        for task, source in self._foreign.items():
            wait = self._evidence.wait_after([task])
            if target.traced and target.is_flaky:
                yield rows.by_itself(source, task, wait)
                continue
            if target.traced:
                yield rows.in_turn(self._after((task,)), "once", source.keys)
                if any(self._evidence.is_mounted(version.leftover) for version in source.versions):
                    # What dies with the machine could cancel what lasts in a mount.
                    yield rows.in_turn(After((task,), fresh=True, wait=wait), "once")
            yield rows.in_company(source, source.other_than(self._id), reach.spoilers(source), "fine")
        for source in (*self._indirect, *self._running):
            tasks = source.other_than(self._id) or source.tasks
            yield rows.in_company(source, tasks, reach.spoilers(source), "once")
        # A harness starts the next task at once, while a process may still be busy or hold a lock.
        for source in self._running:
            yield rows.in_turn(After(((source.other_than(self._id) or source.tasks)[0],)), "once")

    def combinations(self) -> Iterator[After]:
        """The orders of several other tasks that can do together what none of them does alone."""
        recipes = (tasks for tasks in self._recipes() if self._id not in tasks)
        pairs = self._pairs(self._foreign) if self._target.traced else ()
        piles = (tasks for tasks in self._pile() if not self._is_shown_by_the_arms(tasks))
        return self._untold(chain(piles, recipes, pairs))

    def _is_shown_by_the_arms(self, pile: Tasks) -> bool:
        """Where many tasks add to one pile and the target is one of them, each needing its own run would
        cost n². The two plain orders give each at least half of the pile, and two of them all of it."""
        return len(pile) > _TRIALS_IN_A_ROW and not self._plan.is_quick and self._accumulates(self._id)

    def _untold(self, orders: Iterable[Tasks]) -> Iterator[After]:
        """Each once, and none of which a finding already says what it does."""
        findings = [proof for proof in self._target.causes if not proof.suspect.offsets]
        had = set()
        for tasks in orders:
            is_told = any(proof.after_any or set(proof.suspect.sources) <= set(tasks) for proof in findings)
            if tasks not in had and not is_told:
                had.add(tasks)
                yield self._after(tasks)

    def _pile(self) -> Iterator[Tasks]:
        """All its sources that add to what they find, several times over if there are few."""
        tasks = self._reach.in_suite_order(
            task
            for source in self._foreign.values()
            for task in source.other_than(self._id)
            if self._reach.builds_on(task, source.keys) or len(self._reach.spoilers(source)) == 0
        )
        if any(map(self._accumulates, tasks)):
            yield tuple(islice(cycle(tasks), max(len(tasks), _TRIALS_IN_A_ROW)))
        elif len(unlike := [task for task in tasks if task in self._foreign or task in self._listed]) > 2:
            yield tuple(unlike)  # tasks that leave just the same add nothing to the first of them

    def _accumulates(self, task: str) -> bool:
        """Whether a second run of it may leave more than the first did, of what the target reads."""
        attempts = self._evidence.by_task[task]
        if self._target.traced and any(
            shared.leftover.pids for shared in self._read & self._reach.read_by(task)
        ):
            return True  # what it adds may lie in a daemon's memory, where no probe sees it
        left = [{version for version in seen.left.values() if version in self._read} for seen in attempts]
        keys = {version.key for versions in left for version in versions}
        # Under --quick it has not followed itself, so only its trace can tell.
        return self._reach.builds_on(task, keys) and (
            len({frozenset(versions) for versions in left if versions}) > 1
            or not any(seen.latest(task) for seen in attempts)
        )

    def _recipes(self) -> list[Tasks]:
        """The orders in which a task left something that the target reads, and that it never leaves alone."""
        versions = self._read if self._target.traced else self._evidence.versions
        simplest: dict[tuple[str, str], Observation] = {}
        for version in versions if self._is_probed else ():
            for maker in version.makers:
                known = simplest.setdefault((maker.task, version.key), maker)
                if (maker.position, maker.recorded.id) < (known.position, known.recorded.id):
                    simplest[maker.task, version.key] = maker
        makers = {maker for maker in simplest.values() if not maker.is_alone}
        recipes = sorted(set(map(self._reach.recipe, makers)), key=lambda tasks: (len(tasks), tasks))
        # A task may leave something new in every lane, so only the shortest ways to such leftovers count.
        kept: list[Tasks] = []
        shortest = 1 if self._target.traced else 2
        for tasks in (tasks for tasks in recipes if shortest <= len(tasks) <= _TRIALS_IN_A_ROW):
            if not any(short[-1] == tasks[-1] and _is_within(short, tasks) for short in kept):
                kept.append(tasks)
        return kept

    def _pairs(self, sources: dict[str, Source]) -> Iterator[Tasks]:
        reach = self._reach
        for first, source in sources.items():
            # A task that meets this source's leftovers may change them, if only in a daemon's memory.
            live = {version for version in source.versions if version.leftover.pids}
            talkers = reach.talkers(first)
            candidates = self._evidence.by_task if live else reach.spoilers(source) | talkers
            for second in reach.in_suite_order(candidates):
                if second == self._id:
                    continue
                may_talk = second in talkers or not live.isdisjoint(reach.read_by(second))
                if may_talk or (second in reach.spoilers(source) and self._leaves_a_part(source, second)):
                    yield first, second
        for (first, one), (second, other) in permutations(sources.items(), 2):
            # Where neither touches what the other leaves, one order of the two is as good as both.
            if second not in reach.spoilers(one) and (first < second or first in reach.spoilers(other)):
                yield first, second

    def _leaves_a_part(self, source: Source, second: str) -> bool:
        """Whether anything of the source can last through a task that overwrites or clears its leftovers."""
        reach = self._reach
        if all(second in reach.clearers.get(key, ()) for key in source.keys):
            return False
        return reach.builds_on(second, source.keys)

    def extras(self) -> Iterator[After]:
        """Orders that no sign asks for, but which leave less to chance. One try is lost on a flaky target."""
        if self._target.is_flaky:
            return iter(())
        if self._is_probed:
            return self._untold(self._extra_orders())
        # An earlier task of a list can protect the target, as by filling a cache before it is spoilt.
        others = self._reach.in_suite_order(self._others(set(self._evidence.tasks)))
        orders: list[Tasks] = [(task,) for task in others]
        if self._capabilities.may_repeat_in_a_list and not (self._target.causes or self._target.fails_under):
            # No shuffle holds a task twice, so none shows what its earlier trial does together with another.
            orders += [pair for task in others for pair in ((self._id, task), (task, self._id))]
            orders.append((self._id, self._id))
        return (After(tasks, by_harness=True) for tasks in orders)

    def _extra_orders(self) -> Iterator[Tasks]:
        traced, reach = self._target.traced, self._reach
        listed = reach.listed_by(self._id) - self._read if traced else frozenset(self._evidence.versions)
        sources = [*reach.sources(listed), *self._sources]
        tasks = [(source.other_than(self._id) or source.tasks)[0] for source in sources]
        tasks += [self._id for source in sources if self._id in source.tasks]
        tasks = reach.in_suite_order(tasks)
        yield from ((task,) for task in tasks)
        if not traced:  # a task that seems to leave nothing may leave what no probe sees
            leaving = {task for source in sources for task in source.tasks}
            yield from ((task,) for task in self._evidence.by_task if task not in leaving)
        if self._target.causes:
            return
        adders = [task for task in tasks if any(reach.builds_on(task, left) for left in self._left_by(task))]
        if adders:
            yield tuple(islice(cycle(adders), max(len(adders), _TRIALS_IN_A_ROW)))
        yield from (tasks for tasks in self._recipes() if self._id in tasks)
        yield from permutations(tasks, 2)

    def _left_by(self, task: str) -> Iterator[set[str]]:
        return (set(seen.left) for seen in self._evidence.alone(task) if seen.left)

    def extra_rows(self, is_crowded: bool) -> Iterator[Row]:
        """Pairs back to back where orders stand in, whole piles, and more attempts of a varying source."""
        target, capabilities = self._target, self._capabilities
        others = self._others(set(self._evidence.tasks)) if capabilities.harness else set()
        if others and not target.is_flaky:
            yield self.rows.back_to_back(others, by_harness=True)
        if is_crowded and target.traced and not target.is_flaky and self._foreign:
            yield self.rows.back_to_back(set(self._foreign), by_harness=False)
        for order in self._untold(filter(self._is_shown_by_the_arms, self._pile())):
            yield self.rows.in_turn(order, "extra")
        amounts = {len(seen.left) for seen in self._evidence.alone(self._id) if seen.attempt.probed}
        if self._is_probed and (self._plan.agent == "sampled" or len(amounts) > 1):
            yield self.rows.more_alone(PATIENCE * tries_for(self._plan.aim))


def _is_within(part: Tasks, whole: Tasks) -> bool:
    rest = iter(whole)
    return all(task in rest for task in part)
