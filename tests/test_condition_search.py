"""The search for a condition, against solutions whose chance of passing is known."""

import random
import time

import pytest

import auditor
from auditor.certify.certification import Certification, Parameters
from auditor.certify.condition_search import Search
from auditor.certify.condition_trials import Needed
from auditor.machines.traits import traits_of
from auditor.model.lanes import Attempt
from auditor.order.arms import Orders
from probes.tracing.looks import Trace
from tests.certify.suites import toml


@pytest.fixture(scope="module")
def parameters(tmp_path_factory):
    path = tmp_path_factory.mktemp("conditions") / "audit.toml"
    path.write_text(toml(network="open"))
    return Parameters(auditor.load_suite(path), [traits_of("local")], "oracle", 5, Orders(1), "0")


def searched(parameters, start, chance, seed=0, unvaried=()):
    """What was found, and the executions that it took."""
    coin, results = random.Random(seed), {}
    while True:
        search = Search(Certification(parameters, [], None, 0, results), parameters.suite.tasks[0], 0)
        try:
            getattr(search, f"from_{start}")()
            return search.found, len(results)
        except Needed as need:
            for lane in need.lanes:
                (run,) = lane.runs
                is_pass = coin.random() < chance(run.conditions)
                attempt = Attempt(run.task, run.arm, run.trial, "pass" if is_pass else "fail", float(is_pass))
                attempt.began_at, attempt.trace = time.time(), Trace.of([])
                attempt.unvaried = dict.fromkeys(run.conditions.only(*unvaried).names, "it may not be")
                results[lane] = [attempt]


@pytest.mark.parametrize(
    ("start", "chance"), [("passing", 0.8), ("passing", 0.5), ("flaky", 0.5), ("broken", 0.3)]
)
def test_a_coin_toss_is_blamed_on_a_condition_in_at_most_one_search_of_100(parameters, start, chance):
    blamed = [searched(parameters, start, lambda _: chance, seed)[0].proved for seed in range(200)]
    assert sum(map(bool, blamed)) <= 2


@pytest.mark.parametrize(
    ("passes", "names"),
    [
        (lambda given: True, []),
        (lambda given: not given.network, ["network"]),
        (lambda given: not given.cpu_speed, ["cpu_speed"]),
        (lambda given: given.hash_seed != 2, ["hash_seed"]),
        (lambda given: not (given.time_zone or given.cpu_speed), ["cpu_speed", "time_zone"]),
        (lambda given: not (given.cpu_count == 1 and given.cpu_speed), ["cpu_count", "cpu_speed"]),
    ],
    ids=["sound", "network", "speed", "seed", "either of two", "only both of two"],
)
def test_just_the_conditions_that_matter_are_proved(parameters, passes, names):
    found, executions = searched(parameters, "passing", passes)
    assert (sorted(found.proved), found.unsettled) == (names, [])
    assert executions <= 2 + 25 * len(names)


def test_a_solution_that_our_means_break_is_not_blamed(parameters):
    found, _ = searched(parameters, "passing", lambda given: given.clock is None)
    assert (found.proved, list(found.excused)) == ({}, ["clock"])


def test_a_change_that_was_not_in_force_is_not_blamed(parameters):
    found, _ = searched(parameters, "passing", lambda given: not given.network, unvaried=["network"])
    assert (found.proved, list(found.unvaried)) == ({}, ["network"])
    assert found.unsettled
