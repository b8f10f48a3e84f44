"""The order audit from first lane to last: observe, follow up what flips, and hunt what is left."""

from collections.abc import Callable

from auditor.analysis.check import must_follow_itself
from auditor.analysis.proofs import Proof
from auditor.analysis.target import Assessment
from auditor.running.history import MachineTraits, OrderPlan
from auditor.running.lanes import Lane
from auditor.search import combinations, observe
from auditor.search.context import Context, HistoryWriter, RecordingScheduler
from auditor.search.hunt import Hunt
from auditor.search.investigation import Investigation
from auditor.suites.model import Suite

SMALL_AUDIT = 600
"""The default budget for the arms and the hunt is never less. It is half once a finding is confirmed."""
_RESERVED_FOR_EACH_TARGET = 8
"""Executions that combinations leave over, for the repeats that the default sensitivity takes."""


def plan_for(
    suite: Suite, orders: observe.Orders, agent: str, sensitivity: float | None, with_hunt: bool
) -> OrderPlan:
    machines = tuple(
        MachineTraits(
            spec.reset is not None,
            tuple(mount.target for mount in spec.mounts),
            min(filter(None, (spec.limits.disk, spec.limits.memory)), default=None),
        )
        for spec in suite.machines
    )
    return OrderPlan(
        {task.id: task.machine for task in suite.tasks},
        machines,
        tuple((it.task, it.arm, it.trial) for lane in observe.lanes(suite, orders) for it in lane.runs),
        "oracle" if agent == "oracle" else "nop" if agent == "nop" else "sampled",
        sensitivity,
        with_hunt,
        orders.is_quick,
    )


def default_budgets(plan: OrderPlan, least: int = SMALL_AUDIT) -> tuple[int, int]:
    """For the arms and the hunt: until each exposure is tried once, and for all that is finer than that."""
    tasks, arms = len(plan.machine_of), len(plan.arms)
    return max(least, arms + 6 * tasks), max(least, arms + tasks // 2 + tasks * (not plan.is_quick))


class OrderSearch:
    def __init__(
        self,
        suite: Suite,
        orders: observe.Orders,
        scheduler: RecordingScheduler,
        writer: HistoryWriter,
        tell: Callable[[Proof], None] = lambda proof: None,
    ) -> None:
        self._context = context = Context(scheduler, writer, tell)
        self._plan, self._arms = context.plan, observe.lanes(suite, orders)
        self._investigations = {
            task.id: Investigation(
                context, task.id, "\n".join((task.setup.script, task.solution.script, task.test.script, ""))
            )
            for task in suite.tasks
        }
        self._hunts = [
            Hunt(number, evidence, self._investigations, orders.seed)
            for number, evidence in enumerate(context.machines)
        ]
        self._assessments: dict[int, tuple[int, Assessment]] = {}

    def run(self) -> None:
        context = self._context
        self._observe()
        self._investigate()
        if not self._plan.with_hunt:
            return
        for propose in (Hunt.second_attempts, Hunt.piles, Hunt.first_round):
            context.run_all("Hunting", [lane for hunt, now in self._now() for lane in propose(hunt, now)])
        self._investigate()
        while not context.history.budget_ended:
            lanes, are_needed = self._next_lanes()
            before = context.scheduler.executions
            context.run_all("Hunting", lanes, are_needed=are_needed)
            if context.scheduler.executions == before:
                break
            self._investigate()

    def _observe(self) -> None:
        """Each task's last attempt alone comes after the others, which show whether a second is due."""
        context = self._context
        last = {lane.runs[0].task: lane for lane in self._arms if len(lane.runs) == 1 and lane.wait == "idle"}
        held_back = set(last.values())
        context.run_all("Observing", [lane for lane in self._arms if lane not in held_back])
        done = {(it.task, it.arm, it.trial) for lane in context.history.lanes for it in lane.attempts}
        lanes = []
        for target in (target for _, now in self._now() for target in now.targets if target.id in last):
            (run,) = last[target.id].runs
            if (run.task, run.arm, run.trial) not in done:
                is_due = must_follow_itself(target, self._plan) and not target.open_flips
                lanes.append(observe.with_second_attempt(last[run.task]) if is_due else last[run.task])
        context.run_all("Observing", lanes)

    def _now(self) -> list[tuple[Hunt, Assessment]]:
        """A machine on which nothing has run since keeps its assessment."""
        sizes = [len(evidence.by_attempt) for evidence in self._context.machines]
        stale = [n for n, size in enumerate(sizes) if self._assessments.get(n, (-1,))[0] != size]
        for number, assessment in zip(stale, self._context.assess(stale), strict=True):
            self._assessments[number] = sizes[number], assessment
        return [(hunt, self._assessments[hunt.machine][1]) for hunt in self._hunts]

    def _investigate(self) -> None:
        targets = [target for _, now in self._now() for target in now.targets]
        # Steady targets first: if the budget ends, it has gone to the likeliest leaks.
        targets.sort(key=lambda it: it.is_flaky)
        if due := [it for target in targets if (it := self._investigations[target.id]).has_work(target)]:
            self._context.scheduler.announce("Proving")
            self._context.scheduler.each(Investigation.run, due)
            self._assessments.clear()

    def _next_lanes(self) -> tuple[list[Lane], bool]:
        """The most needed that there are, and whether a clean verdict depends on them."""
        now = self._now()
        for_first_tries, for_more = self._allowances(any(it.findings for _, it in now))
        is_asked = self._plan.sensitivity is not None
        hunted = [(hunt, it, target) for hunt, it in now for target in hunt.open_targets(it)]
        reserve = _RESERVED_FOR_EACH_TARGET * sum(bool(target.tries.is_open.any()) for _, _, target in hunted)

        def within(allowance: float, propose: Callable[[Hunt, Assessment, float], list[Lane]]) -> list[Lane]:
            lanes: list[Lane] = []
            for hunt, assessment in now:
                proposed = propose(hunt, assessment, allowance) if allowance > 0 else []
                allowance -= sum(lane.least_executions for lane in proposed)
                lanes += proposed
            return lanes

        if lanes := within(float("inf") if is_asked else for_first_tries, Hunt.first_tries):
            return lanes, True
        if lanes := within(for_first_tries, Hunt.round_without_known_harm):
            return lanes, True
        for propose in combinations.STAGES:
            offers = [propose(*it) for it in hunted]
            if lanes := combinations.cheapest(offers, for_more - reserve):
                return lanes, True
        repeats = Hunt.repeats_of_flaky if self._plan.is_quick and not is_asked else Hunt.repeats
        lanes = within(float("inf") if is_asked else for_more, repeats)
        return lanes or within(for_more, Hunt.folder_times), False

    def _allowances(self, is_contaminated: bool) -> tuple[int, int]:
        context = self._context
        spent = sum(len(it.attempts) for it in context.history.lanes if it.lane.purpose in ("arm", "hunt"))
        budgets = default_budgets(self._plan, SMALL_AUDIT // 2 if is_contaminated else SMALL_AUDIT)
        # A smaller budget of the user's does not shorten the plan. It cuts it off, and the verdict says so.
        given = (context.scheduler.budget or 0) - context.scheduler.executions
        return max(budgets[0] - spent, given), max(budgets[1] - spent, given)
