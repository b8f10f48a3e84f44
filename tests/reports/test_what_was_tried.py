"""A verdict says what it rests on, and each reason gives a step that settles it."""

import re

import pytest

from auditor.presenting.conclusions import add_conclusion
from reports.answers import run_answer
from reports.document import Report
from tests.order.simulation import Simulated, bystanders, simulate


def reported(tasks, **options):
    conclusion, _ = simulate(tasks, **options)
    report = Report(name="simulated", tasks=[task.id for task in tasks])
    add_conclusion(report, conclusion.table.index.history, conclusion)
    return report, run_answer(report).sentence


def test_a_black_box_says_how_many_orders_ran_and_what_they_could_miss():
    report, sentence = reported(bystanders(8), black_box=True, seconds=600)
    (blind,) = report.hunt.blind_orders
    assert report.verdict == "clean"
    assert (1 - blind.sure_to_show) ** blind.orders == pytest.approx(0.05)
    assert f"cannot be seen, so the tasks were run in {blind.orders} orders instead; a leak that" in sentence


def test_two_tasks_have_only_two_orders_however_often_they_run():
    _, sentence = reported(bystanders(2))
    assert "No task was traced, so the tasks were run in 2 orders instead, which is all" in sentence


def test_traced_tasks_need_no_orders_to_stand_in():
    assert "instead" not in reported(bystanders(4), traced=True)[1]


def test_crowded_targets_are_named():
    keys = [f"file:/db/{number}" for number in range(25)]
    tasks = [
        Simulated(f"t{number}", {key: "x"}, test=lambda state, rng: bool([state.get(key) for key in keys]))
        for number, key in enumerate(keys)
    ]
    report, sentence = reported(tasks, traced=True, seconds=600)
    assert report.hunt.crowded
    assert "shuffled orders were run instead" in sentence


def test_the_share_of_extras_follows_what_ran():
    slow, sentence = reported(bystanders(4), black_box=True, seconds=600)
    assert slow.hunt.extras_run < slow.hunt.extras
    assert f"of the {slow.hunt.extras} optional experiments ran" in sentence
    fast, sentence = reported(bystanders(4), black_box=True)
    assert fast.hunt.extras_run == fast.hunt.extras > 0
    assert "optional" not in sentence


def test_quick_claims_nothing_of_flakiness_and_its_option_gives_a_finer_sensitivity():
    tasks = [*bystanders(5), Simulated("broken", test=lambda state, rng: False)]
    report, sentence = reported(tasks, traced=True, quick=True)
    assert "one attempt cannot show flakiness" in sentence
    assert "failed its one attempt alone" in report.notes[0]
    finer = float(re.search(r"To catch one of 50 points, run with --sensitivity (\S+)\.", sentence)[1])
    again, sentence = reported(tasks, traced=True, quick=True, sensitivity=finer)
    assert again.sensitivity <= finer < report.sensitivity
    assert "--sensitivity" not in sentence


@pytest.mark.parametrize("budget", [5, 30, 45])
def test_the_budget_that_a_reason_names_settles_it(budget):
    victim = Simulated("victim", test=lambda state, rng: "file:/tmp/t-0.out" not in state)
    tasks = [*bystanders(9), victim]
    report, _ = reported(tasks, budget=budget)
    assert report.verdict == "inconclusive"
    (named,) = set(re.findall(r"`--budget (\d+)`", " ".join(report.reasons)))
    again, _ = simulate(tasks, budget=int(named))
    assert (again.verdict, again.reasons) == ("contaminated", [])
