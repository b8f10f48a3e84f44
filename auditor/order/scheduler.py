"""Run lanes until the table has no open row: flips first, then untried rows, then those that are too coarse.

It keeps no state outside the history, so a resumed audit goes on where it stood. A fault here can cost
executions, but cannot accuse or clear a task.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from statistics import median
from typing import Protocol

from auditor.model.history import Carrier, History, RecordedLane, Suspect
from auditor.model.lanes import BudgetSpent, Lane, LaneExecutor, Probe, Reset, Run
from auditor.model.suite import Suite
from auditor.order import outside
from auditor.order.evidence import Index
from auditor.order.following import Next, next_for
from auditor.order.forking import merged, with_what_forks_need
from auditor.order.packing import pack
from auditor.order.proofs import Proof
from auditor.order.rows import MARGIN, PATIENCE, BackToBack, InOrders, Row
from auditor.order.sensitivity import tries_for
from auditor.order.suspects import MOST_NAMED
from auditor.order.table import KEPT_FOR_PROOFS, Table
from auditor.order.target import Target
from auditor.order.treatments import After, Alone, During

SECONDS_FOR_EXTRAS = 60
_WITH_REPEATS_FOR_EACH_TASK, _LEAST_WITH_REPEATS = 8, 80
"""Up to so many executions in all, tries that only make the sensitivity finer run however long they take."""
_LEAST_WITH_FORKS = 600
"""With forks, optional tries end at the larger of these two. A minute is long beside a quick test suite."""
_MOST_IN_ONE_START = 12
"""The targets whose proofs share their starts. If any task would flip them, no further one is proved."""
_LEAST_ROUND = 60
"""The executions of one round. Between rounds the table is made anew, and any flip is followed up."""


class RecordingExecutor(LaneExecutor, Protocol):
    def run_anew(self, lane: Lane) -> RecordedLane:
        """Raises BudgetSpent."""


class HistoryWriter(Protocol):
    history: History

    def add_suspect(self, suspect: Suspect) -> int: ...

    def add_carriers(self, suspect: int, carriers: list[Carrier]) -> None: ...

    def note_end_of_budget(self) -> None: ...


class Scheduler:
    def __init__(
        self,
        suite: Suite,
        executor: RecordingExecutor,
        writer: HistoryWriter,
        tell: Callable[[Proof], None] | None = None,
        warn: Callable[[str, Sequence[str]], None] | None = None,
    ) -> None:
        """`tell` hears of each finding as soon as its carriers are known. `warn` hears of the first target
        whose results differ, and then of the first suspect's target and sources."""
        self._executor, self._writer, self._tell, self._warn = executor, writer, tell, warn
        self._history, self._index = writer.history, Index(writer.history)
        self._plan, self._phase = self._index.plan, ""
        self._has_forks = all(machine.can_fork for machine in self._plan.machines)
        self._with_repeats = max(_WITH_REPEATS_FOR_EACH_TASK * len(suite.tasks), _LEAST_WITH_REPEATS)
        self._scripts = {
            task.id: "\n".join((task.setup.script, task.solution.script, task.test.script, ""))
            for task in suite.tasks
        }

    def run(self, arms: Sequence[Lane]) -> None:
        self._run_arms(arms)
        while True:
            table = self._follow_flips()
            # Whoever names a victim wants its source, and not a survey of all that it might also suffer from.
            is_answered = bool(self._plan.targets) and all(target.findings for target in table.targets)
            if is_answered and not self._plan.has_known_causes:
                return
            if not self._plan.with_hunt or not self._run("Trying", self._next_lanes(table)):
                return

    def _run(self, phase: str, lanes: Sequence[Lane]) -> bool:
        """Whether any of them ran. An arm's lane is skipped if the run finished it before a pause."""
        executor, before = self._executor, len(self._history.lanes)

        def run(lane: Lane) -> None:
            try:
                executor.run(lane) if lane.purpose == "arm" else executor.run_anew(lane)
            except BudgetSpent:
                refused.append(lane)

        refused: list[Lane] = []
        lanes = [with_what_forks_need(lane, self._index.machines[lane.machine]) for lane in lanes]
        if lanes:
            if phase != self._phase:
                self._phase = phase
                executor.announce(
                    phase, sum(len(lane.runs) for lane in lanes) if phase == "Observing" else None
                )
            executor.expect(lanes)
            executor.each(run, lanes)
        if refused:
            self._writer.note_end_of_budget()
        self._index.update()
        return len(self._history.lanes) > before

    def _run_arms(self, arms: Sequence[Lane]) -> None:
        """Each task's last attempt alone is held back. Mostly it can then run again after itself for one
        execution, where a lane of its own would take two."""
        last = {lane.runs[0].task: lane for lane in arms if len(lane.runs) == 1 and lane.wait == "idle"}
        held_back = set(last.values())
        # Forks come after the real orders, which show what has to be put back between them.
        self._run("Observing", [lane for lane in arms if not (lane.has_forks or lane in held_back)])
        self._warn_of_a_difference()
        self._phase = ""
        self._run("Observing", [lane for lane in arms if lane.has_forks])
        attempts = (attempt for recorded in self._history.lanes for attempt in recorded.attempts)
        done = {(attempt.task, attempt.arm, attempt.trial) for attempt in attempts}
        table, lanes = Table(self._index), []
        for task, lane in last.items():
            (run,) = lane.runs
            if (task, run.arm, run.trial) in done:
                continue
            if self._is_due_after_itself(task, table):
                lane = replace(lane, steps=(*lane.steps, Run(task, "hunt"), Reset(), Probe()))
            lanes.append(lane)
        self._phase = ""
        self._run("Observing", lanes)

    def _warn_of_a_difference(self) -> None:
        for task in self._plan.targets or self._plan.machine_of:
            if self._warn and len({seen.reward for seen in self._index.of(task).by_task[task]}) > 1:
                self._warn(task, ())
                return

    def _is_due_after_itself(self, task: str, table: Table) -> bool:
        plan, target = self._plan, table.target(task)
        capabilities = target.evidence.capabilities
        if plan.is_quick or not plan.with_hunt or capabilities.is_black_box or capabilities.is_apart:
            return False
        if (
            target.is_flaky
            or task in table.left_out
            or task not in (plan.targets or [task])
            or target.leads()
        ):
            return False
        return not target.evidence.under(task, After((task,), wait="idle"))

    def _follow_flips(self) -> Table:
        """Returns the table as it then stands."""
        table, has_grown = Table(self._index), True
        # A lane that follows one flip up runs other tasks too, and may flip those.
        while has_grown:
            # Steady targets go first: if the budget ends, it has gone to the likeliest leaks.
            due = [target.id for target in sorted(table.targets, key=_cost_of_following)]
            has_grown = False
            while due:
                lanes, has_written = self._next_follow_ups(table, due)
                if self._run("Proving", lanes) or has_written:
                    table, has_grown = Table(self._index), True
                    due = [task for task in due if task not in table.left_out]
                elif lanes:  # the budget has no room for them, but it may have for the next target's
                    del due[0]
        return table

    def _next_follow_ups(self, table: Table, due: list[str]) -> tuple[list[Lane], bool]:
        """The lanes of the first few targets, and whether the history was added to. Removes finished ones."""
        lanes: list[Lane] = []
        followed, has_written, has_long_order = 0, False, False
        for task in list(due):
            step = self._step(table, task)
            if not step:
                due.remove(task)
                continue
            if table.target(task).evidence.capabilities.can_fork:
                return self._with_companions(table, task, step, due)
            if isinstance(step, list):
                lanes += step
                has_long_order = any(len(lane.runs) > MOST_NAMED + 1 for lane in step)
            else:
                self._write(step)
                has_written = True
            followed += 1
            # One cause may be behind many flips. So few are followed at once, and dear ones one at a time.
            if followed >= self._executor.jobs or has_long_order or has_written:
                break
        return lanes, has_written

    def _step(self, table: Table, task: str) -> Next:
        step = next_for(table.target(task), table, self._scripts[task], self._executor.jobs)
        return self._workable(step) if isinstance(step, list) else step

    def _write(self, step: Suspect | tuple[Proof, list[Carrier]]) -> None:
        if isinstance(step, Suspect):
            if self._warn and not self._history.suspects:
                self._warn(step.target, step.sources)
            self._writer.add_suspect(step)
            return
        proof, carriers = step
        self._writer.add_carriers(proof.number, carriers)
        if self._tell:
            self._tell(replace(proof, carriers=self._history.carriers[proof.number]))

    def _with_companions(
        self, table: Table, task: str, step: Next, due: list[str]
    ) -> tuple[list[Lane], bool]:
        """Once a target has a suspect, other targets of the same sources catch up, to share its starts."""
        suspects = [proof.suspect for proof in table.proofs if proof.suspect.target == task]
        sources, steps = set(suspects[-1].sources if suspects else ()), [step]
        if isinstance(step, list) and table.target(task).findings:
            sources |= {run.task for lane in step if len(lane.runs) == 2 for run in lane.runs[:1]}
        for other in due[1:] if suspects and _needs_only(step, task, sources) else ():
            if len(steps) == _MOST_IN_ONE_START:
                break
            if (own := self._step(table, other)) and _needs_only(own, other, sources):
                steps.append(own)
        if entries := [step for step in steps if step and not isinstance(step, list)]:
            for entry in entries:
                self._write(entry)
            return [], True
        lanes = [lane for step in steps if isinstance(step, list) for lane in step]
        before_proofs = [lane for lane in lanes if lane.suspect is None]
        return merged(before_proofs or lanes, table.target(task).evidence), False

    def _workable(self, lanes: Sequence[Lane]) -> list[Lane]:
        """Empty if a machine or a probe keeps failing in one of them."""
        failures = Counter(recorded.lane for recorded in self._failed_lanes()) if lanes else Counter[Lane]()
        return [] if any(failures[lane] >= PATIENCE for lane in lanes) else list(lanes)

    def _failed_lanes(self) -> list[RecordedLane]:
        lanes = (recorded for recorded in self._history.lanes if recorded.lane.is_evidence)
        return [lane for lane in lanes if lane.faults or any(attempt.is_lost for attempt in lane.attempts)]

    def _machine_breakers(self) -> set[str]:
        """The tasks after which a machine, a probe or the reset keeps failing. Each failure may take long."""
        sound = ([attempt for attempt in lane.attempts if not attempt.void] for lane in self._failed_lanes())
        failures = Counter(attempts[-1].task for attempts in sound if attempts)
        return {task for task, count in failures.items() if count >= PATIENCE}

    def _next_lanes(self, table: Table) -> list[Lane]:
        failed = self._failed_lanes()
        if sum(recorded.lane.purpose == "hunt" for recorded in failed) >= PATIENCE:
            return []
        rows = [row for own in table.rows.values() for row in own]
        if lanes := self._pack(list(self._after_a_change(table))):
            return lanes
        untried = [row for row in rows if row.status == "untried"]
        # What a single source does may explain what several do.
        simple = [row for row in untried if not isinstance(row.request, After) or len(row.request.tasks) < 2]
        for urgent in (simple, untried):
            steady = [row for row in urgent if not row.tries or not table.target(row.target).is_flaky]
            alone = [row for row in urgent if row.request == Alone()]
            if lanes := self._pack(steady or alone or urgent):
                return lanes
        if failed:  # the verdict cannot be clean, so there is nothing to make surer
            return []
        if self._has_forks:
            return self._optional_with_forks(table, rows)
        coarse = [row for row in rows if row.status == "coarse" and not self._is_decided(table)]
        blind = [row for row in coarse if _is_blind(row, table)]
        return (
            self._all_back_to_back(table)
            or self._refine(blind, None)
            or self._refine(coarse, self._most_for_repeats(coarse, table))
            or self._extras(table, rows)
        )

    def _is_decided(self, table: Table) -> bool:
        """Beside known causes, the question is whether there is any other."""
        return bool(table.findings) and not self._plan.has_known_causes

    def _optional_with_forks(self, table: Table, rows: list[Row]) -> list[Lane]:
        """A finding does not end the shuffles: a test suite often has several causes."""
        plan, most = self._plan, None
        if not (plan.has_given_budget or plan.sensitivity):
            observing = (lane for lane in self._history.lanes if lane.lane.purpose in ("arm", "hunt"))
            most = max(self._with_repeats, _LEAST_WITH_FORKS) - sum(len(lane.attempts) for lane in observing)
        is_plain = any(proof.after_any for proof in table.findings)
        coarse = [row for row in rows if row.status == "coarse" and not is_plain]
        in_orders = [row for row in coarse if isinstance(row.request, InOrders)]
        # A round that cannot be finished would leave the sensitivity as it is.
        if most is not None and most < 2 * len(plan.machine_of):
            return []
        return (
            self._all_back_to_back(table, most)
            or self._refine(in_orders, most)
            or self._refine([] if self._is_decided(table) else coarse, most)
            or self._extras(table, rows, most)
        )

    def _all_back_to_back(self, table: Table, most: int | None = None) -> list[Lane]:
        """These orders do all that shuffles do, so they take the place of those if the budget holds them."""
        rows = [
            row for row in table.extras[0] if row.status == "extra" and isinstance(row.request, BackToBack)
        ]
        pairs = sum(len(row.request.tasks) for row in rows if isinstance(row.request, BackToBack))
        if self._is_decided(table) or pairs > min(
            self._executor.executions_left(KEPT_FOR_PROOFS), pairs if most is None else most
        ):
            return []
        return self._pack(rows, is_optional=True) if self._is_affordable(rows) else []

    def _refine(self, coarse: list[Row], most: int | None) -> list[Lane]:
        """The sensitivity is that of the least tried row, so a budget that ends has gone to those."""
        for tries in sorted({row.tries for row in coarse}):
            if lanes := self._pack([row for row in coarse if row.tries <= tries + 1], True, most):
                return lanes
        return []

    def _most_for_repeats(self, coarse: list[Row], table: Table) -> int | None:
        """Every sign has had a try by now. Where signs are many and tasks slow, further tries are extras."""
        if self._plan.sensitivity or self._is_affordable(coarse):
            return None
        spent = sum(len(target.seen) for target in table.targets)
        return self._with_repeats - spent

    def _is_affordable(self, rows: list[Row], executions_beyond: int = 0) -> bool:
        if self._plan.has_given_budget:
            return True
        # What ran beyond the executions that are always allowed has used some of the minute.
        lanes = [recorded for recorded in self._history.lanes if recorded.lane.purpose in ("arm", "hunt")]
        executions = accumulate(len(recorded.attempts) for recorded in lanes)
        used = sum(
            lane.seconds for lane, count in zip(lanes, executions, strict=True) if count > self._with_repeats
        )
        return used + self._seconds_for(rows, executions_beyond) <= SECONDS_FOR_EXTRAS

    def _after_a_change(self, table: Table) -> Iterator[Row]:
        """A result that has changed once is tried until it changes back, or has plainly stayed."""
        for target in table.targets:
            if 0 < outside.attempts_since_only_change(target) < outside.STEADY_AFTER_A_CHANGE:
                yield Row(target.id, Alone(), "fine", "untried", len(target.alone), 0)

    def _extras(self, table: Table, rows: list[Row], most: int | None = None) -> list[Lane]:
        """They run if they fit in a minute, or if the user gave a budget.

        After a finding they serve only to name a further cause, and so run only where no trace can.
        """
        if any(proof.after_any for proof in table.findings):
            return []
        extras, left_out = table.extras
        open_rows = [row for row in (*rows, *extras) if row.status == "extra"]
        in_lists = [row for row in open_rows if isinstance(row.request, BackToBack)]
        rest = [row for row in open_rows if not isinstance(row.request, BackToBack)]
        if self._is_decided(table):
            rest = [row for row in rest if _is_blind_single(row, table)]
        for group, beyond in ((in_lists, 0), (rest, left_out)):
            if self._is_affordable(group, beyond) and (lanes := self._pack(group, True, most)):
                return lanes
        return []

    def _seconds_for(self, rows: list[Row], executions_beyond: int) -> float:
        """By the measured time of a lane with one attempt, and of each further attempt in longer ones."""
        timed = [recorded for recorded in self._history.lanes if recorded.seconds and recorded.attempts]
        first = median([lane.seconds for lane in timed if len(lane.attempts) == 1] or [0])
        further = {
            by_harness: median(
                [
                    max(lane.seconds - first, 0) / (len(lane.attempts) - 1)
                    for lane in timed
                    if len(lane.attempts) > 1 and lane.lane.by_harness == by_harness
                ]
                or [first]
            )
            for by_harness in (False, True)
        }

        def seconds(lanes: list[Lane]) -> float:
            return sum(first + further[lane.by_harness] * (len(lane.runs) - 1) for lane in lanes)

        # A row that counts for the sensitivity takes several rounds.
        repeated = [row for row in rows if row.bound or row.request == Alone()]
        rounds = tries_for(self._plan.aim * MARGIN) - min((row.tries for row in repeated), default=0) - 1
        total = seconds(self._lanes_for(rows)) + max(rounds, 0) * seconds(self._lanes_for(repeated))
        return total + executions_beyond * first

    def _lanes_for(self, rows: list[Row]) -> list[Lane]:
        by_machine: dict[int, list[Row]] = {}
        for row in sorted(rows, key=lambda row: row.tries):
            by_machine.setdefault(self._plan.machine_of[row.target], []).append(row)
        rng = random.Random(f"{self._plan.seed}:{len(self._history.lanes)}")
        machines = self._index.machines
        return [lane for machine, own in by_machine.items() for lane in pack(own, machines[machine], rng)]

    def _pack(self, rows: list[Row], is_optional: bool = False, most: int | None = None) -> list[Lane]:
        """One round's lanes. Optional ones leave a part of the budget for proofs."""
        executor, lanes = self._executor, []
        in_round = max(_LEAST_ROUND, 2 * len(self._plan.machine_of), 2 * executor.jobs)
        in_budget = executor.executions_left(KEPT_FOR_PROOFS if is_optional else 0)
        in_budget = in_budget if most is None else min(in_budget, most)
        breakers = self._machine_breakers()
        planned = [
            lane for lane in self._lanes_for(rows) if breakers.isdisjoint(run.task for run in lane.runs)
        ]
        for lane in planned:
            if len(lane.runs) <= in_budget and in_round > 0:
                lanes.append(lane)
                in_round, in_budget = in_round - len(lane.runs), in_budget - len(lane.runs)
        if planned and not lanes and not is_optional:
            self._writer.note_end_of_budget()
        return lanes


def _cost_of_following(target: Target) -> tuple[bool, int]:
    """One cause may be behind many flips, and it is cheapest to prove from the shortest order."""
    leads = [] if target.is_flaky else target.leads()
    return target.is_flaky, max(leads[0].seen.position if leads else 0, MOST_NAMED)


def _needs_only(step: Next, target: str, sources: set[str]) -> bool:
    if isinstance(step, list):
        return all(run.task == target or run.task in sources for lane in step for run in lane.runs)
    return not isinstance(step, Suspect) or set(step.sources) <= sources


def _is_blind(row: Row, table: Table) -> bool:
    """Whether no trace shows what its target meets."""
    is_in_a_list = isinstance(row.request, After | InOrders) and row.request.by_harness
    return is_in_a_list or isinstance(row.request, During) or not table.target(row.target).traced


def _is_blind_single(row: Row, table: Table) -> bool:
    return isinstance(row.request, After) and len(row.request.tasks) <= 1 and _is_blind(row, table)
