"""Measure false accusations and detection on simulated audits: python -m tests.analysis.calibrate [AUDITS]"""

import random
import sys
from statistics import fmean

from tests.analysis.simulation import Simulated, bystanders, confirmed, finding, simulate

CARRIER = "file:/tmp/carrier"


def flaky_suite(seed, size=100):
    rng, tasks = random.Random(seed), bystanders(size)
    for task in tasks:
        task.test = lambda state, rng, rate=rng.uniform(0.1, 0.9): rng.random() < rate  # noqa: B008
    return tasks


def intermittent_suite(seed, bites, fails_anyway, leaves=1.0, size=30):
    """Also returns a list that gets an entry whenever the leak shows."""
    shown = []

    def test(state, rng):
        if CARRIER in state and rng.random() < bites:
            shown.append(True)
            return False
        return rng.random() >= fails_anyway

    def act(state, rng):
        if rng.random() < leaves:
            state[CARRIER] = "x"

    tasks = [*bystanders(size - 2), Simulated("source", act=act), Simulated("target", test=test)]
    random.Random(seed).shuffle(tasks)
    return tasks, shown


def false_accusations(audits):
    results = [simulate(flaky_suite(seed), seed) for seed in range(audits)]
    return sum(bool(confirmed(judgement)) for judgement, _ in results), fmean(it for _, it in results)


def detection(audits, agent="oracle", **leak):
    """Audits in which the leak showed, that proved it, and that confirmed a wrong one; mean executions."""
    seen = right = wrong = executions = 0
    expected = {finding("target", "false_fail", ["source"], [CARRIER])}
    for seed in range(audits):
        tasks, shown = intermittent_suite(seed, **leak)
        judgement, spent = simulate(tasks, seed, agent=agent)
        seen, executions = seen + bool(shown), executions + spent
        right += expected <= confirmed(judgement)
        wrong += bool(confirmed(judgement) - expected)
    return seen, right, wrong, executions / audits


LEAKS = {
    "always bites": {"bites": 1, "fails_anyway": 0},
    "bites 70%": {"bites": 0.7, "fails_anyway": 0},
    "target fails 10% anyway": {"bites": 1, "fails_anyway": 0.1},
    "both": {"bites": 0.7, "fails_anyway": 0.1},
    "source leaves it 70% of the time": {"bites": 1, "fails_anyway": 0, "leaves": 0.7},
    "agent leaves it 30% of the time": {"bites": 1, "fails_anyway": 0, "leaves": 0.3, "agent": "sampled"},
    "target fails 50% anyway": {"bites": 1, "fails_anyway": 0.5},
}

if __name__ == "__main__":
    audits = int(sys.argv[1]) if sys.argv[1:] else 1000
    for name, leak in LEAKS.items():
        seen, right, wrong, executions = detection(audits, **leak)
        proved = f"proved {right} ({right / seen:.1%})"
        print(f"{name}: seen {seen}, {proved}, wrong {wrong}, {executions:.0f} executions", flush=True)
    accused, executions = false_accusations(audits)
    print(
        f"100 flaky tasks: {accused} of {audits} audits confirmed something, {executions:.0f} executions each"
    )
