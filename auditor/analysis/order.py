"""The order audit from first lane to last: observe, hunt, and investigate what flips."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from auditor.analysis import observe
from auditor.analysis.confirm import Ledger
from auditor.analysis.hunt import Hunt
from auditor.analysis.investigation import Investigation, Setting
from auditor.analysis.observe import Orders
from auditor.analysis.pool import Meeting, Pool
from auditor.analysis.trials import Target
from auditor.running.lanes import Bench, BudgetSpent, Lane, LaneResult, NewMachine
from auditor.suites.model import Suite

SMALL_AUDIT = 600
"""Without --budget, arms and hunt stop at this many executions, or at 5.5 a task if that is more."""


def default_hunt_limit(suite: Suite, orders: Orders) -> int:
    arms = sum(len(lane.runs) for lane in observe.lanes(suite, orders))
    return max(SMALL_AUDIT, arms + 3 * len(suite.tasks) * orders.trials // 2)


@dataclass
class OrderAudit:
    suite: Suite
    bench: Bench
    orders: Orders
    is_sampled: bool = False
    with_hunt: bool = True

    def __post_init__(self) -> None:
        self.problems: list[str] = []
        self.budget_ended = False
        self.investigations: dict[str, Investigation] = {}
        self.hunts: list[Hunt] = []
        self._settings: list[Setting] = []
        self._pending: dict[str, list[Meeting]] = defaultdict(list)
        self._searched = 0
        ledger = Ledger()
        for number, spec in enumerate(self.suite.machines):
            pool = Pool([mount.target for mount in spec.mounts])
            setting = Setting(ledger, spec.reset is not None, bool(spec.mounts), self.is_sampled)
            self._settings.append(setting)
            own = {
                task.id: Investigation(
                    Target(task.id, number, self.bench, pool, self.problems),
                    setting,
                    "\n".join((task.setup.script, task.solution.script, task.test.script, "")),
                )
                for task in self.suite.tasks_on(number)
            }
            self.investigations |= own
            self.hunts.append(Hunt(number, pool, own, self.orders.trials))

    def run(self) -> None:
        self._observe("Observing", observe.lanes(self.suite, self.orders))
        if self.with_hunt:
            self._observe("Hunting", [lane for hunt in self.hunts for lane in hunt.gathering_lanes()])
        for hunt in self.hunts:
            hunt.close_pool()
        jobs = self.bench.jobs
        if self.with_hunt:
            self._hunt(lane for hunt in self.hunts for lane in hunt.first_round(jobs))
        self._investigate()
        if not self.with_hunt:
            return
        self._hunt(lane for hunt in self.hunts for lane in hunt.round_without_known_harm(jobs))
        self._investigate()
        limit = default_hunt_limit(self.suite, self.orders)
        for hunt in self.hunts:
            while True:
                budget = self.bench.budget
                allowance = limit - self._searched if budget is None else budget - self.bench.executions
                if not self._hunt(hunt.further_round(jobs, allowance)):
                    break
                self._investigate()

    def _run(self, phase: str, lanes: list[Lane]) -> list[tuple[Lane, LaneResult]]:
        def run(lane: Lane) -> tuple[Lane, LaneResult]:
            try:
                return lane, self.bench.run(lane)
            except BudgetSpent:
                return lane, LaneResult([], [])

        if not lanes:
            return []
        self.bench.announce(phase, sum(lane.least_executions for lane in lanes))
        before = self.bench.executions
        results = self.bench.each(run, lanes)
        self._searched += self.bench.executions - before
        self.problems += [problem for _, result in results for problem in result.problems]
        self.budget_ended |= any(len(result.attempts) < len(lane.runs) for lane, result in results)
        return results

    def _observe(self, phase: str, lanes: list[Lane]) -> None:
        # Lone attempts first, so that a version's first origin is the simplest way to make it.
        for lane, result in sorted(self._run(phase, lanes), key=lambda it: len(it[0].runs) > 1):
            hunt = self.hunts[lane.machine]
            if len(lane.runs) > 1 and NewMachine() not in lane.steps:
                hunt.reused_lanes.append(result.attempts)
            for meeting in hunt.pool.add_lane(lane, result.attempts):
                assert meeting.history is not None
                if meeting.history.position:
                    self._pending[meeting.attempt.task].append(meeting)
                else:
                    self.investigations[meeting.attempt.task].target.alone.append(meeting.attempt.reward)

    def _hunt(self, lanes: Iterable[Lane]) -> bool:
        results = self._run("Hunting", list(lanes))
        for lane, result in results:
            for meeting in self.hunts[lane.machine].meetings(lane, result):
                self._pending[meeting.attempt.task].append(meeting)
        return bool(results)

    def _investigate(self) -> None:
        pending, self._pending = self._pending, defaultdict(list)
        cases = [(self.investigations[task], meetings) for task, meetings in pending.items()]
        for setting, hunt in zip(self._settings, self.hunts, strict=True):
            setting.has_flaky_tasks = any(it.is_flaky for it in hunt.investigations.values())
        # Steady targets first: if the budget ends, it has gone to the likeliest leaks.
        cases.sort(key=lambda case: case[0].is_flaky)
        if any(
            it.target.flips_against_alone(one.attempt.reward) for it, meetings in cases for one in meetings
        ):
            self.bench.announce("Proving")
        self.bench.each(lambda case: case[0].review(case[1]), cases)
