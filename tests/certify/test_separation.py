"""What canaries show of new machines, on literal histories. An unmeasured one shows nothing."""

import pytest

from auditor.certify import separation
from auditor.certify.canary_lanes import groups
from auditor.certify.certification import Certification, Parameters, Separation, missing_attempt
from auditor.machines.traits import traits_of
from auditor.model.lanes import Attempt
from auditor.model.suite import Harbor, MachineSpec, Phase, Suite, Task
from auditor.order.arms import Orders
from auditor.record.masking import Masker
from auditor.scoring.channels import LABELS


def look(*seen, outcome="pass"):
    answer = [f"seen\t{channel}\tsomewhere" for channel in seen]
    return Attempt("a", "isolation", 0, outcome, float(outcome == "pass"), answer=answer)


def with_canaries(kind, spec, attempts):
    suite = Suite(name="s", path="s", protocol="fresh", machines=(spec,), tasks=(Task(id="a", test=Phase()),))
    parameters = Parameters(suite, [traits_of(kind)], "oracle", 1, Orders(), "0")
    (group,) = groups(parameters)
    lane = group.by_protocol()
    missing = [missing_attempt(run) for run in lane.runs[len(attempts) :]]
    return Certification(parameters, [], Masker(), 0, {lane: [*attempts, *missing]})


def in_one_job(*attempts):
    return separation.judge(with_canaries("harbor", MachineSpec(harbor=Harbor()), attempts))


def test_trials_are_apart_if_each_canary_was_seen_and_then_gone():
    assert in_one_job(look(*LABELS), look()) == Separation(is_apart=True)


def test_a_canary_in_the_next_trial_names_its_channel():
    assert in_one_job(look(*LABELS), look("tmp")) == Separation(is_apart=False, within_a_job=("/tmp",))


@pytest.mark.parametrize(
    "attempts",
    [
        pytest.param([], id="never planted"),
        pytest.param([look(*LABELS)], id="never looked for"),
        pytest.param([look(*LABELS), look(outcome="fail")], id="the search failed"),
        pytest.param([look(*LABELS.keys() - {"tmp"}), look()], id="missed by its control"),
    ],
)
def test_an_unmeasured_canary_is_no_separation(attempts):
    assert in_one_job(*attempts) == Separation(is_apart=False)


@pytest.mark.parametrize(
    ("control", "later_looks", "is_measured"), [(LABELS, 5, True), (LABELS, 4, False), ((), 5, False)]
)
def test_the_users_sandboxes_are_measured_only_with_a_control_and_every_look(
    control, later_looks, is_measured
):
    attempts = [look(), look(*control), *(look() for _ in range(later_looks))]
    unmeasured = list(separation.unmeasured(with_canaries("command", MachineSpec(), attempts)))
    assert (not unmeasured) == is_measured
