"""The verdict of `replay --on` on noisy findings, with seeded tries."""

import random
from collections import Counter

import pytest

from auditor.commands.mending.judging import EarlierCounts, Try, judge
from auditor.model.history import Flip
from auditor.model.lanes import Attempt
from auditor.order.odds import Tally
from tests.reports import samples


def verdicts(then, now, **fields):
    """`then` and `now` are the target's chances of failing: after its source, and alone."""
    exposed, alone = (Tally(round(30 * chance), 30) for chance in then)
    finding = samples.finding(1, ["a"], [], "b", **fields)
    rewards = {"a": [1.0], "b": [0.0, 1.0] if alone.flips else [1.0]}
    earlier = EarlierCounts(finding, Flip("false_fail", 0), exposed, alone, rewards, set())
    chance, found = random.Random(1), Counter()

    def attempt(task, failing):
        has_passed = chance.random() >= failing
        return Attempt(task, "other", 0, "pass" if has_passed else "fail", float(has_passed))

    for _ in range(200):
        tries, judgement = [], None
        while judgement is None:
            tries.append(Try(attempt("b", now[1]), [attempt("a", 0), attempt("b", now[0])]))
            judgement = judge(earlier, tries)
        found[judgement.status] += 1
    return found


@pytest.mark.parametrize("rates", [(1, 0), (0.5, 0), (0.2, 0), (0.9, 0.2), (0.7, 0.3)])
def test_a_leak_that_is_as_it_was_is_seldom_called_gone(rates):
    assert verdicts(rates, rates)["gone"] <= 2


@pytest.mark.parametrize("rates", [(1, 0), (0.5, 0), (0.2, 0), (0.9, 0.2)])
def test_a_mended_leak_is_called_gone(rates):
    assert verdicts(rates, (rates[1], rates[1]))["gone"] >= 190


def test_a_flaky_target_that_now_always_fails_is_not_mended():
    assert not verdicts((0.9, 0.2), (1, 1))["gone"]


def test_a_suspected_finding_is_never_called_gone():
    assert verdicts((1, 0), (0, 0), status="suspected") == {"unknown": 200}
