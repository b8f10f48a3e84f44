"""A simulated bench: the real analysis runs on it, and a machine is a dict of keys and contents."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from auditor.analysis.observe import Orders
from auditor.analysis.order import OrderAudit
from auditor.analysis.verdict import judge
from auditor.running.lanes import (
    RERUN_TRIES,
    Attempt,
    BudgetSpent,
    Hold,
    LaneResult,
    NewMachine,
    Probe,
    Reset,
    Run,
)
from auditor.suites.model import MachineSpec, Mount, Phase, Suite, Task
from probes.files import Entry
from probes.leftovers import Leftover


@dataclass
class Simulated:
    """`act` changes the machine; `test` says whether it passes. No probe sees a key `unseen:...`."""

    id: str
    leaves: dict = field(default_factory=dict)
    removes: tuple = ()
    test: Callable = lambda state, rng: True
    act: Callable = lambda state, rng: None


def leftover(key, content):
    kind, _, name = key.partition(":")
    if kind != "file":
        return Leftover(kind, name, "listening" if kind == "port" else "running", pids=(1,))
    entry = Entry("file", 0o644, size=len(content), content=content)
    return Leftover("file", name, "added", files=((name, entry),), saved=True)


class SimulatedBench:
    jobs = 1

    def __init__(self, tasks, seed, budget=None, reset=None):
        self.tasks, self.rng = {task.id: task for task in tasks}, random.Random(seed)
        self.budget, self.executions, self.reset = budget, 0, reset or (lambda state: None)

    def announce(self, phase, executions=None):
        pass

    def each(self, work, items):
        return list(map(work, items))

    def execute(self, task, state):
        self.executions += 1
        task = self.tasks[task]
        passed = task.test(state, self.rng)
        for key in task.removes:
            state.pop(key, None)
        state.update(task.leaves)
        task.act(state, self.rng)
        return passed

    def hold(self, hold):
        state = {}
        self.reset(state)
        baseline = dict(state)
        for source in hold.rerun:
            awaited = [keep for keep in hold.keep if keep.source == source and keep.required]
            for _ in range(RERUN_TRIES):
                self.execute(source, state)
                self.reset(state)
                if all(any(map(keep.matches, state)) for keep in awaited):
                    break
        state = baseline | {
            key: content
            for key, content in state.items()
            if key.startswith("unseen:") or any(keep.matches(key) for keep in hold.keep)
        }
        lacked = [keep.key for keep in hold.keep if keep.required and not any(map(keep.matches, state))]
        return {it.key: it.files[0][1].content for it in hold.apply} | state, lacked

    def run(self, lane):
        if self.budget is not None and self.executions + lane.least_executions > self.budget:
            raise BudgetSpent
        state, before, attempts, held, lacked = {}, {}, [], {}, []
        probed = Probe() in lane.steps
        for step in lane.steps:
            if isinstance(step, Run):
                before = dict(state) if probed else {}
                passed = self.execute(step.task, state)
                outcome = "pass" if passed else "fail"
                attempts.append(
                    Attempt(step.task, step.arm, step.trial, outcome, float(passed), lacked=lacked)
                )
            elif isinstance(step, Hold):
                if id(step) not in held:
                    held[id(step)] = self.hold(step)
                state, lacked = dict(held[id(step)][0]), held[id(step)][1]
            elif isinstance(step, NewMachine):
                state = {key: content for key, content in state.items() if key.startswith("file:/mount/")}
            elif isinstance(step, Reset):
                self.reset(state)
            else:
                changed = [key for key, _ in state.items() - before.items() if not key.startswith("unseen:")]
                attempts[-1].left = [leftover(key, state[key]) for key in sorted(changed)]
                attempts[-1].cleared, attempts[-1].probed = sorted(before.keys() - state.keys()), True
        return LaneResult(attempts, [])


def simulate(tasks, seed=0, *, budget=None, reset=None, mount=False, agent="oracle", hunt=True, trials=1):
    """Returns the judgement and the number of executions."""
    spec = MachineSpec(reset=reset and "reset", mounts=(Mount(target="/mount"),) * mount)
    suite = Suite(
        name="simulated",
        path="",
        machines=(spec,),
        tasks=tuple(Task(id=task.id, test=Phase(script="true")) for task in tasks),
    )
    bench = SimulatedBench(tasks, seed, budget, reset)
    audit = OrderAudit(suite, bench, Orders(trials), agent != "oracle", hunt)
    audit.run()
    return judge(audit, agent, []), bench.executions


def confirmed(judgement):
    return {
        (it.target, it.flip.effect, frozenset(it.sources), frozenset(carrier.key for carrier in it.carriers))
        for it in judgement.leaks
        if it.confirmed
    }


def finding(target, effect, sources, carriers):
    return target, effect, frozenset(sources), frozenset(carriers)


def bystanders(count, prefix="t"):
    return [Simulated(f"{prefix}{n}", {f"file:/tmp/{prefix}-{n}.out": "x"}) for n in range(count)]
