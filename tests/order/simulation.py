"""The real scheduler and verdict on simulated machines, each a dict of keys and contents.

No probe sees a key `unseen:...`, and a key `memory:...` lasts for one invocation of a harness.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache

from auditor.model.history import History, RecordedLane
from auditor.model.lanes import Attempt, BudgetSpent, NewMachine, Probe, Remove, Require, Reset, Run
from auditor.model.options import Options
from auditor.model.suite import Harness, MachineSpec, Mount, Phase, Suite, Task
from auditor.order import arms
from auditor.order.plan import plan_for
from auditor.order.scheduler import Scheduler
from auditor.order.verdict import check
from auditor.runners.capabilities import capabilities_of
from probes.files import Entry
from probes.leftovers import Leftover
from probes.tracing.looks import Look, Trace
from reports.document import Usage

UNPROBED = ("unseen:", "memory:")


@dataclass
class Simulated:
    """`act` changes the machine; `test` says whether it passes."""

    id: str
    leaves: dict = field(default_factory=dict)
    removes: tuple = ()
    test: Callable = lambda state, rng: True
    act: Callable = lambda state, rng: None
    holds: tuple = ()
    """Keys that are there only while it runs, so that only a task which overlaps it meets them."""


class Watched(dict):
    """A machine that notes which keys are asked for. Going through them all lists /tmp."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.asked = {}

    def __contains__(self, key):
        self.asked[key] = "lookup"
        return super().__contains__(key)

    def get(self, key, default=None):
        self.asked[key] = "read"
        return super().get(key, default)

    def pop(self, key, default=None):
        self.asked[key] = "remove"
        return super().pop(key, default)

    def __iter__(self):
        self.asked["file:/tmp"] = "list"
        return super().__iter__()


@cache
def trace_of(asked):
    return Trace.of(
        Look(key.partition(":")[2], how, "test") for key, how in asked if not key.startswith(UNPROBED)
    )


@cache
def leftover(key, content):
    kind, _, name = key.partition(":")
    if kind != "file":
        return Leftover(kind, name, "listening" if kind == "port" else "running", pids=(1,))
    entry = Entry("file", 0o644, size=len(content), content=content)
    return Leftover("file", name, "added", files=((name, entry),))


class SimulatedExecutor:
    """Also stands in for the record."""

    jobs = 1

    def __init__(self, tasks, seed, budget, reset, traced, seconds):
        self.tasks, self.rng = {task.id: task for task in tasks}, random.Random(seed)
        self.budget, self.executions, self.reset = budget, 0, reset or (lambda state: None)
        self.history, self.traced, self.seconds = History(), traced, seconds

    def add_suspect(self, suspect):
        self.history.suspects.append(suspect)
        return len(self.history.suspects) - 1

    def add_carriers(self, suspect, carriers):
        self.history.carriers[suspect] = carriers

    def note_end_of_budget(self):
        self.history.budget_ended = True

    def executions_left(self, kept=0):
        return int(self.budget * (1 - kept)) - self.executions

    def expect(self, lanes):
        pass

    def announce(self, phase, executions=None):
        pass

    def each(self, work, items):
        return list(map(work, items))

    def execute(self, run, state, attempts, traced):
        self.executions += 1
        task, watched = self.tasks[run.task], Watched(state)
        reward = float(task.test(watched, self.rng))
        for key in task.removes:
            watched.pop(key, None)
        watched.update(task.leaves)
        task.act(watched, self.rng)
        written = [key for key, content in watched.items() if key in task.leaves or state.get(key) != content]
        looks = [*watched.asked.items(), *((key, "replace") for key in written)]
        looks += [(key, "create") for key in task.holds]
        state.clear()
        state.update(watched.items())
        attempt = Attempt(run.task, run.arm, run.trial, "pass" if reward == 1 else "fail", reward)
        attempt.id, attempt.trace = self.executions, trace_of(tuple(looks)) if traced else None
        attempt.usage = Usage(wall_seconds=self.seconds, cpu_seconds=0)
        attempts.append(attempt)

    def probe(self, attempt, before, state):
        changed = {key for key, _ in state.items() - before.items()} | self.tasks[attempt.task].leaves.keys()
        seen = sorted(key for key in changed & state.keys() if not key.startswith(UNPROBED))
        attempt.left = [leftover(key, state[key]) for key in seen]
        attempt.reset_trace = attempt.trace and trace_of(())
        attempt.cleared, attempt.probed = sorted(before.keys() - state.keys()), True

    def run_anew(self, lane):
        if self.executions + len(lane.runs) > self.budget:
            raise BudgetSpent
        recorded = RecordedLane(len(self.history.lanes), lane, has_ended=True)
        self.history.lanes.append(recorded)
        if lane.is_serial:
            self.take_steps(lane, recorded.attempts)
        else:
            self.run_together(lane, recorded.attempts)
        recorded.seconds = self.seconds * len(recorded.attempts)
        return recorded

    run = run_anew

    def run_together(self, lane, attempts):
        state = {}
        for run in lane.runs:
            others = [other for other in lane.runs if other is not run and lane.offsets]
            held = {key: "x" for other in others for key in self.tasks[other.task].holds}
            self.execute(run, held if lane.offsets else state, attempts, traced=False)

    def take_steps(self, lane, attempts):
        state, before = {}, {}
        for step in lane.steps:
            if isinstance(step, Run):
                before = state = {key: it for key, it in state.items() if not key.startswith("memory:")}
                state = dict(before)
                self.execute(step, state, attempts, self.traced)
            elif isinstance(step, Require) and step.key not in state:
                return
            elif isinstance(step, Remove):
                for key in [key for key in state if not key.startswith(UNPROBED)]:
                    if any(fnmatchcase(key, glob) for glob in step.globs):
                        del state[key]
            elif isinstance(step, NewMachine):
                state = {key: content for key, content in state.items() if key.startswith("file:/mount/")}
            elif isinstance(step, Reset):
                self.reset(state)
            elif isinstance(step, Probe):
                self.probe(attempts[-1], before, state)


def simulate(
    tasks,
    seed=0,
    *,
    reset=None,
    mount=False,
    agent="oracle",
    traced=False,
    black_box=False,
    concurrency=1,
    seconds=0.05,
    **options,
):
    """Returns the conclusion and the number of executions. `seconds` is what each is said to take."""
    spec = MachineSpec(
        reset=reset and "reset",
        mounts=(Mount(target="/mount"),) if mount else (),
        harness=Harness(run="run") if black_box else None,
        concurrency=concurrency,
    )
    suite = Suite(
        name="simulated",
        path="",
        machines=(spec,),
        tasks=tuple(Task(id=task.id, test=Phase(script="true")) for task in tasks),
    )
    options = Options(seed=seed, **options)
    orders, mounts = arms.Orders(seed=seed, is_quick=options.quick), [it.target for it in spec.mounts]
    machine = capabilities_of(spec, "reused", mounts, is_traced=traced, is_apart=False)
    plan = plan_for(suite, orders, options, [machine], agent, is_paid=agent == "sampled")
    executor = SimulatedExecutor(tasks, seed, options.budget or plan.allowance, reset, traced, seconds)
    executor.history.plan = plan
    Scheduler(suite, executor, executor).run(arms.lanes(suite, orders))
    return check(executor.history), executor.executions


def confirmed(conclusion):
    return {
        finding(it.suspect.target, it.suspect.flip.effect, it.suspect.sources, it.carrier_keys)
        for it in conclusion.findings
    }


def finding(target, effect, sources, carriers):
    return target, effect, frozenset(sources), frozenset(carriers)


def bystanders(count, prefix="t"):
    return [Simulated(f"{prefix}{n}", {f"file:/tmp/{prefix}-{n}.out": "x"}) for n in range(count)]
