from itertools import product

import pytest
from scipy.stats import binomtest

from auditor.scoring.comparison import winner
from auditor.scoring.cost import MachineUse, Prices, machine_cost
from auditor.scoring.intervals import sign_flip_tail
from auditor.scoring.statistics import Trial, paired_difference, score
from tests.scoring import simulate


def trials(passes, of=1):
    return [
        Trial(str(task), float(trial < count)) for task, count in enumerate(passes) for trial in range(of)
    ]


def test_infra_counts_as_zero_whatever_its_reward():
    result = score([Trial("a", 1), Trial("b", 0.5), Trial("c", 1, "oom"), Trial("d", 0, "missing")])
    assert (result.pass_rate, result.pass_rate_dropping_infra) == (0.375, 0.75)
    assert result.infra_by_cause == {"oom": 1, "missing": 1}


def test_there_is_no_flattering_rate_where_nothing_was_graded():
    assert score([Trial("a", 0, "oom")]).pass_rate_dropping_infra is None


def test_half_widths_by_task_and_by_trial():
    result = score(trials([4, 4, 0, 0], of=4))
    assert result.half_width == pytest.approx(1.96 * (1 / 3) ** 0.5 / 2)
    assert result.naive_half_width == pytest.approx(1.96 * 0.5 / 4)


@pytest.mark.parametrize(("passes", "tasks"), [(0, 1), (0, 10), (3, 10), (10, 10), (50, 100)])
def test_single_trials_give_the_exact_binomial_interval(passes, tasks):
    expected = tuple(binomtest(passes, tasks).proportion_ci())
    assert score(trials([1] * passes + [0] * (tasks - passes))).interval == pytest.approx(expected)


def test_repeating_trials_that_always_agree_does_not_narrow_the_interval():
    assert score(trials([9, 9, 0], of=9)).interval == pytest.approx(score(trials([1, 1, 0])).interval)


def test_identical_tasks_leave_the_intervals_some_width():
    same = trials([1] * 10, of=2)
    low, high = score(same).interval
    assert low < 0.45 and high > 0.55
    low, high = paired_difference(same, same).interval
    assert low < -0.05 and high > 0.05


def test_a_difference_uses_only_shared_tasks():
    result = paired_difference(trials([1, 1, 0]), trials([0, 1]))
    assert (result.tasks, result.difference) == (2, 0.5)


def test_the_sign_test_agrees_with_enumeration():
    thirds = [3, 1, -1, 2, 0, 2, -3, 1]
    sums = [sum(signed) for signed in product(*[(value, -value) for value in thirds])]
    expected = sum(total >= sum(thirds) for total in sums) / len(sums)
    assert sign_flip_tail([value / 3 for value in thirds]) == pytest.approx(expected)


def test_the_sign_test_stays_close_to_exact_for_many_tasks():
    expected = binomtest(1045, 2000, alternative="greater").pvalue
    assert sign_flip_tail([1] * 1045 + [-1] * 955) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("tasks", "verdict"), [(1, "not_distinguishable"), (5, "not_distinguishable"), (6, "a_better")]
)
def test_a_clean_sweep_wins_from_six_tasks(tasks, verdict):
    assert winner(paired_difference(trials([1] * tasks), trials([0] * tasks))) == verdict


@pytest.mark.parametrize(("tasks", "rate"), list(product((10, 30, 100), (0.05, 0.5, 0.95))))
def test_the_interval_covers_the_truth_with_correlated_trials(tasks, rate):
    covered, _ = simulate.intervals(tasks, 5, 0.7, rate, draws=1000)
    assert covered >= 0.93


def test_the_interval_is_not_much_wider_than_the_normal_one():
    _, width = simulate.intervals(100, 10, 0.05, 0.5, draws=200)
    assert width <= 1.3


@pytest.mark.parametrize(("tasks", "pairing"), list(product((3, 6, 10), simulate.PAIRINGS)))
def test_equal_agents_rarely_get_a_winner(tasks, pairing):
    assert simulate.false_winners(tasks, pairing, 0.5, draws=2000) <= 0.05


def test_the_smallest_detectable_difference_is_found_about_as_often_as_stated():
    assert 0.72 <= simulate.power(50, 3, draws=400) <= 0.9


def test_machine_cost():
    uses = [
        MachineUse(600, 120, memory_gib=4, attempts=1500),
        MachineUse(120, 60, memory_gib=4, attempts=2500),
    ]
    assert round(machine_cost(uses, Prices(cpu_hour=0.025, gib_hour=0.0075)), 2) == 12.29
