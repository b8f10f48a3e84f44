"""Small seeded runs of tests/analysis/calibrate.py, and the arithmetic behind the 1% bound."""

import random

import pytest

from auditor.analysis.confirm import BETS, FALSE_FINDING_RATE, Ledger, Slot, confirm
from tests.analysis.calibrate import LEAKS, detection, flaky_suite, intermittent_suite
from tests.analysis.simulation import confirmed, simulate


def test_no_bet_gains_on_average_when_the_source_does_nothing():
    assert sum(bet[0] for bet in BETS) == pytest.approx(1)
    for _, suspected, agrees, other_way in BETS:
        for rate in (n / 100 for n in range(101)):
            differs = rate * (1 - rate)
            assert differs * (suspected + other_way) + (1 - 2 * differs) * agrees <= 1 + 1e-12


def test_all_slots_together_stay_within_the_bound():
    assert sum(Slot(number).level for number in range(1, 100_000)) <= FALSE_FINDING_RATE


def test_only_a_test_that_confirms_gives_its_slot_back():
    ledger = Ledger()
    assert confirm(lambda side: side == "exposed", "exposed", ["alone"], ledger) == "confirmed"
    with ledger.slot() as slot:
        assert slot.number == 1
    with ledger.slot() as slot:
        assert slot.number == 2


def test_coin_tosses_are_confirmed_less_often_than_the_level():
    rng = random.Random(0)
    rulings = [confirm(lambda _: rng.random() < 0.5, "exposed", ["alone"], Ledger()) for _ in range(3000)]
    assert sum(ruling == "confirmed" for ruling in rulings) <= 3000 * Slot(1).level


def test_a_source_that_is_not_needed_refutes_the_set():
    ruling = confirm(lambda side: side != "alone", "both", ["alone", "without one"], Ledger())
    assert ruling == "refuted"


@pytest.mark.parametrize("seed", range(5))
def test_flaky_tasks_are_listed_apart_and_nobody_is_accused(seed):
    judgement, _ = simulate(flaky_suite(seed, 40), seed)
    assert not confirmed(judgement)
    assert judgement.verdict == "inconclusive"
    assert len(judgement.flaky) > 20
    assert all(it.trials_needed >= 2 for it in judgement.unjudged if it.task in judgement.flaky)


@pytest.mark.parametrize("name", ["bites 70%", "target fails 10% anyway", "agent leaves it 30% of the time"])
def test_an_intermittent_leak_is_proved_nine_times_in_ten(name):
    seen, right, wrong, _ = detection(50, **LEAKS[name])
    assert right >= 0.9 * seen > 25
    assert wrong == 0


def test_doubt_about_one_suspect_does_not_end_the_audit():
    # With this seed, a suspect that was already dealt with no longer holds up during the second look.
    tasks, _ = intermittent_suite(603, bites=1, fails_anyway=0.1)
    judgement, _ = simulate(tasks, 603)
    assert judgement.flaky == ["target"]


@pytest.mark.parametrize("seed", [40, 113, 208])
def test_a_leak_that_misses_its_first_three_replays_is_not_called_clean(seed):
    tasks, _ = intermittent_suite(seed, bites=0.7, fails_anyway=0)
    judgement, _ = simulate(tasks, seed)
    assert [it.sources for it in judgement.leaks if it.confirmed] == [("source",)]
