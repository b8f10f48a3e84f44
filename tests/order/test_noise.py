"""Small seeded runs of tests/order/calibrate.py, and the arithmetic behind the 1% bound."""

import random

import pytest

from auditor.order.betting import BETS, FALSE_FINDING_RATE, level, rounds_to_win
from tests.order.calibrate import LEAKS, flaky_suite, tally
from tests.order.simulation import simulate


def test_no_bet_gains_on_average_when_the_source_does_nothing():
    assert sum(bet[0] for bet in BETS) == pytest.approx(1)
    for _, suspected, agrees, other_way in BETS:
        for rate in (n / 100 for n in range(101)):
            differs = rate * (1 - rate)
            assert differs * (suspected + other_way) + (1 - 2 * differs) * agrees <= 1 + 1e-12


def test_all_levels_together_stay_within_the_bound():
    assert sum(map(level, range(100_000))) <= FALSE_FINDING_RATE


def test_coin_tosses_win_less_often_than_the_level():
    rng = random.Random(0)
    games = ([(rng.random() < 0.5, rng.random() < 0.5) for _ in range(60)] for _ in range(3000))
    assert sum(rounds_to_win(pairs, level(0)) == 0 for pairs in games) <= 3000 * level(0)


@pytest.mark.parametrize("traced", [False, True])
def test_too_many_flaky_tasks_for_the_budget_are_inconclusive_and_nobody_is_accused(traced):
    conclusion, _ = simulate(flaky_suite(0, 60), traced=traced)
    assert (conclusion.verdict, conclusion.findings) == ("inconclusive", [])
    assert "flaky" in conclusion.unjudged.values()


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("name", [name for name, leak in LEAKS.items() if leak.size >= 0.5])
def test_a_leak_as_large_as_the_sensitivity_is_seldom_called_clean(name, traced):
    counts = tally(LEAKS[name], 10, traced, size=3)
    assert counts["clean"] <= 1
    assert counts["proved"] >= 8
    assert counts["wrong"] == 0
