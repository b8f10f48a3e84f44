"""Measure false cleans and false accusations on simulated audits: python -m tests.order.calibrate [AUDITS]

It prints the table of docs/reference/proofs.md.
"""

import random
import sys
from collections import Counter
from typing import NamedTuple

from tests.order.simulation import Simulated, bystanders, confirmed, simulate

CARRIER = "file:/tmp/carrier"


class Leak(NamedTuple):
    bites: float = 1
    fails_anyway: float = 0
    is_left: float = 1
    agent: str = "oracle"
    budget: int | None = None

    @property
    def size(self):
        """How much the source lowers the target's chance of passing."""
        return self.is_left * self.bites * (1 - self.fails_anyway)


LEAKS = {
    "Always bites": Leak(),
    "Bites 70% of the time": Leak(bites=0.7),
    "Bites 50% of the time": Leak(bites=0.5),
    "Always bites; its target fails 10% anyway": Leak(fails_anyway=0.1),
    "Bites 70%; its target fails 10% anyway": Leak(bites=0.7, fails_anyway=0.1),
    "The same, with `--budget 1500`": Leak(bites=0.7, fails_anyway=0.1, budget=1500),
    "Always bites; its target fails 50% anyway": Leak(fails_anyway=0.5),
    "Its source leaves it 70% of the time": Leak(is_left=0.7),
    "Its source leaves it 50% of the time": Leak(is_left=0.5),
    "A sampled agent leaves it 30% of the time": Leak(is_left=0.3, agent="sampled"),
    "The same, with `--budget 600`": Leak(is_left=0.3, agent="sampled", budget=600),
}


def flaky_suite(seed, size=100):
    """Each task looks at what its neighbour leaves, so that no trace clears it."""
    rng, tasks = random.Random(seed), bystanders(size)
    for task, neighbour in zip(tasks, [*tasks[1:], tasks[0]], strict=True):

        def test(state, chance, rate=rng.uniform(0.1, 0.9), key=next(iter(neighbour.leaves))):  # noqa: B008
            state.get(key)
            return chance.random() < rate

        task.test = test
    return tasks


def leaking_suite(seed, leak, size):
    def test(state, rng):
        return not (CARRIER in state and rng.random() < leak.bites) and rng.random() >= leak.fails_anyway

    def act(state, rng):
        if rng.random() < leak.is_left:
            state[CARRIER] = "x"

    tasks = [*bystanders(size - 2), Simulated("source", act=act), Simulated("target", test=test)]
    random.Random(seed).shuffle(tasks)
    return tasks


def tally(leak, audits, traced, size=24):
    counts = Counter()
    for seed in range(audits):
        tasks = leaking_suite(seed, leak, size)
        conclusion, _ = simulate(tasks, seed, agent=leak.agent, traced=traced, budget=leak.budget)
        found = {it[:3] for it in confirmed(conclusion)}
        right = {("target", "false_fail", frozenset(["source"]))}
        counts.update(
            proved=right <= found,
            wrong=bool(found - right),
            clean=conclusion.verdict == "clean",
            inconclusive=conclusion.verdict == "inconclusive",
        )
    return counts


def accusations_of_flaky_tasks(audits, traced):
    return sum(bool(simulate(flaky_suite(seed), seed, traced=traced)[0].findings) for seed in range(audits))


def main(audits):
    print(
        "| The leak | Size | Proved | Inconclusive | False `clean` | Wrong finding |",
        "| --- " * 6 + "|",
        sep="\n",
    )
    for name, leak in LEAKS.items():
        both = [tally(leak, audits, traced) for traced in (True, False)]
        cells = [
            " / ".join(f"{it[column] / audits:.1%}" for it in both)
            for column in ("proved", "inconclusive", "clean", "wrong")
        ]
        print("|", " | ".join([name, f"{leak.size:.2f}", *cells]), "|", flush=True)
    accused = " / ".join(str(accusations_of_flaky_tasks(audits // 10, traced)) for traced in (True, False))
    print(f"100 flaky tasks: {accused} of {audits // 10} audits confirmed something")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
