"""The checker on short, literal histories. No search makes them, so these hold whatever a search does."""

from itertools import count

import pytest

from auditor.model.history import Flip, History, OrderPlan, RecordedLane, Suspect
from auditor.model.lanes import Attempt, Lane, Probe, Run
from auditor.order.verdict import check
from probes.tracing.looks import Look, Trace
from tests.order.simulation import leftover

LOCK = leftover("file:/lock", "x")
FAILS = Flip("false_fail", 0)
SEES_NOTHING, SEES_THE_LOCK = Trace.of([]), Trace.of([Look("/lock", "lookup", "test")])
_IDS = count(1)


def history(trace=None, **plan):
    """Of `source`, which leaves the lock and looks at nothing, and `target`, which has this trace."""
    made = History(OrderPlan({"source": 0, "target": 0}, **plan))

    def add(results, times=1, purpose="hunt", suspect=None):
        """`results` is such as "source=1 target=0"."""
        for _ in range(times):
            steps, attempts = [], []
            for task, reward in (it.split("=") for it in results.split()):
                attempt = Attempt(task, purpose, 0, "pass" if reward == "1" else "fail", float(reward))
                attempt.id, attempt.probed, attempt.left = next(_IDS), True, [LOCK] * (task == "source")
                attempt.trace = trace if task == "target" else SEES_NOTHING
                steps += [Run(task, purpose), Probe()]
                attempts.append(attempt)
            lane = Lane(0, tuple(steps), purpose, suspect=suspect)
            made.lanes.append(RecordedLane(len(made.lanes), lane, attempts, has_ended=True))

    add("source=1 source=1", 5)
    add("target=1 target=1", 5)
    return made, add


def outcome(made):
    conclusion = check(made)
    return conclusion.verdict, [it.code for it in conclusion.reasons]


def test_an_untried_exposure_is_not_clean_and_has_no_sensitivity():
    made, _ = history()
    assert (outcome(made), check(made).sensitivity) == (("inconclusive", ["untried"]), None)


@pytest.mark.parametrize(("tries", "sensitivity"), [(1, 0.95), (2, 0.78), (5, 0.45)])
def test_the_sensitivity_is_that_of_the_least_tried_exposure(tries, sensitivity):
    made, add = history(SEES_THE_LOCK)
    add("source=1 target=1", tries)
    assert (outcome(made), round(check(made).sensitivity, 2)) == (("clean", []), sensitivity)


def test_a_sensitivity_that_was_asked_for_must_be_reached():
    made, add = history(sensitivity=0.5)
    add("source=1 target=1", 4)
    assert outcome(made) == ("inconclusive", ["too_coarse"])


@pytest.mark.parametrize(
    ("trace", "verdict"),
    [
        (SEES_NOTHING, "clean"),
        (SEES_THE_LOCK, "inconclusive"),
        (Trace.of([], "Events were lost."), "inconclusive"),
    ],
)
def test_only_a_whole_trace_without_contact_clears_an_exposure(trace, verdict):
    assert check(history(trace)[0]).verdict == verdict


def test_one_unexplained_flip_outweighs_any_number_of_passes():
    made, add = history(SEES_NOTHING)
    add("source=1 target=0")
    add("source=1 target=1", 50)
    assert outcome(made) == ("inconclusive", ["open_flip"])


@pytest.mark.parametrize(("failures", "verdict"), [(1, "inconclusive"), (4, "clean")])
def test_a_flip_is_noise_only_once_the_target_shows_it_often_alone(failures, verdict):
    made, add = history(SEES_NOTHING)
    add("source=1 target=0")
    add("target=0 target=0", failures)
    assert check(made).verdict == verdict


@pytest.mark.parametrize(("rounds", "verdict"), [(4, "inconclusive"), (5, "contaminated")])
def test_a_steady_leak_takes_five_rounds_to_confirm(rounds, verdict):
    made, add = history()
    made.suspects.append(Suspect("target", FAILS, ("source",)))
    add("source=1 target=0", rounds, "confirm", suspect=0)
    add("target=1", rounds, "confirm", suspect=0)
    assert check(made).verdict == verdict


def test_runs_that_were_not_made_for_the_suspect_convict_nobody():
    made, add = history()
    add("source=1 target=0", 20)
    add("target=1", 20)
    made.suspects.append(Suspect("target", FAILS, ("source",)))
    assert check(made).verdict == "inconclusive"


@pytest.mark.parametrize("result", ["target=0", "source=1 target=1"])
def test_the_restored_attempts_of_an_old_run_neither_accuse_nor_clear(result):
    made, add = history()
    add(result, 20, "restored")
    assert outcome(made) == ("inconclusive", ["untried"])


def test_a_fault_counts_although_its_lane_never_ended_and_ran_again():
    made, add = history()
    add("source=1 target=1", 6)
    made.lanes[-2].faults, made.lanes[-2].has_ended = ["The machine died."], False
    assert outcome(made) == ("inconclusive", ["fault"])


def test_an_attempt_that_is_missing_from_the_arms_is_not_clean():
    made, add = history(arms=(("target", "reused-forward", 0),))
    add("source=1 target=1", 5)
    assert outcome(made) == ("inconclusive", ["arms_unfinished"])


def test_a_task_may_be_left_out_from_its_first_failure_alone():
    made, add = history(left_out_if_failing=("target",))
    assert (outcome(made), check(made).unjudged) == (("inconclusive", ["untried"]), {})
    add("target=0")
    assert (outcome(made), check(made).unjudged) == (("inconclusive", ["unjudged"]), {"target": "left_out"})
