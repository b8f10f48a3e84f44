"""The answer must never claim more than was measured."""

import pytest

from reports import endings
from reports.answers import comparison_answer, enough, run_answer, score_answer
from reports.checks import first_fix
from reports.document import Loss, Problem, TaskVerdict
from reports.publishable import publishable
from reports.score_wording import next_step
from tests.reports import kinds, samples


def headline(answer):
    return answer.tone, f"{answer.lead}: {answer.point}"


@pytest.mark.parametrize("sample", [kinds.rerun, kinds.sweep, kinds.certified])
def test_an_interrupted_run_has_no_answer(sample):
    report = kinds.interrupted(sample)
    assert headline(run_answer(report)) == ("doubt", "Not yet known: incomplete")
    assert "The run was interrupted" in kinds.rendered(report)


def test_a_sweep_whose_limits_were_not_enforced_shows_nothing():
    report = kinds.sweep()
    report.sweep.flips = []
    assert headline(run_answer(report)) == ("good", "Yes, at these levels: no result changes")
    report.manifest.machines[0].limits["memory"].enforced = False
    assert headline(run_answer(report)) == ("doubt", "Not known: limits not enforced")


def test_a_sweep_blames_the_limits_only_for_a_kill_or_a_gap_beyond_noise():
    report = kinds.sweep()
    assert "The result of 2 tasks changes, and a limit killed 2 of them" in run_answer(report).sentence
    for attempt in report.attempts:
        attempt.cause = None
    assert headline(run_answer(report)) == ("doubt", "Not yet known: +50 points from 1x to uncapped")
    report.sweep.levels[2].minus_first = kinds.difference(0.25, 0.1)
    assert headline(run_answer(report)) == ("bad", "No: +25 points from 1x to 3x")


def test_a_certificate_names_what_failed_and_what_is_unknown():
    report = kinds.refused()
    assert (
        run_answer(report).sentence == "1 of 9 checks fails: whether the solutions pass (reference). "
        "The audit could not tell whether order changes a result (order). "
        "A certificate needs every check to pass."
    )
    report.verdict, report.checks[2].status = "inconclusive", "pass"
    assert headline(run_answer(report)) == ("doubt", "Not yet known: inconclusive")
    report.verdict, report.checks[1].status = "certified", "pass"
    assert run_answer(report).sentence.startswith("All 9 checks pass, with 1 waiver. ")


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (("cleared", "unusable"), ("good", "Yes, as far as tested: no leak was found")),
        (("cleared", "unknown"), ("doubt", "Not yet known: 1 place unchecked")),
        (("leaks", "unknown"), ("bad", "No: it leaks in 1 place")),
    ],
)
def test_a_canary_job_is_answered_by_its_channels(statuses, expected):
    report = kinds.score()
    report.channels = [channel for channel in kinds.CHANNELS if channel.status in statuses]
    assert headline(score_answer(report)) == expected


@pytest.mark.parametrize(("verdict", "point"), [("a_better", "A is better"), ("b_better", "B is better")])
def test_a_comparison_names_its_winner(verdict, point):
    assert comparison_answer(kinds.comparison().model_copy(update={"verdict": verdict})).point == point


@pytest.mark.parametrize(
    ("changes", "step"),
    [
        ({}, "To settle a gap"),
        ({"verdict": "a_better"}, "Publish the gap with its interval, and with the warnings."),
        ({"verdict": "a_better", "warnings": []}, "Publish the gap with its interval."),
        ({"verdict": "a_better", "gap_is_infra": True}, "Publish no ranking"),
    ],
)
def test_every_comparison_has_a_next_step(changes, step):
    assert next_step(kinds.comparison().model_copy(update=changes)).startswith(step)


def test_a_fresh_protocol_that_stops_every_leak_is_not_told_off():
    report = samples.contaminated()
    report.manifest.protocol = "fresh"
    assert headline(run_answer(report)) == (
        "doubt",
        "Yes, while each task gets a new machine: contaminated if a machine is reused",
    )
    assert publishable(report).startswith("You can publish scores from new machines. But the reference")
    report.manifest.agent = "my-agent"
    assert publishable(report).startswith("You can publish 66.7%, the strict pass rate")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda report: setattr(report.findings[0], "survives_fresh", True),
        lambda report: setattr(report.findings[0], "status", "suspected"),
        lambda report: setattr(report.manifest, "harness", "command"),
        lambda report: setattr(report, "complete", False),
        lambda report: report.reasons.append("A task talks to a listener outside."),
    ],
)
def test_no_score_is_offered_while_anything_may_get_past_a_new_machine(spoil):
    report = samples.contaminated()
    report.manifest.protocol = "fresh"
    spoil(report)
    assert run_answer(report).tone == "bad"
    assert publishable(report).startswith("Publish no score")


def test_a_sweep_names_the_least_level_that_is_enough():
    report = kinds.sweep()
    assert enough(report).startswith("Only uncapped was enough.")
    report.attempts = [attempt for attempt in report.attempts if attempt.arm != "3x" or not attempt.cause]
    report.sweep.flips[1].pass_rates["3x"] = 1
    assert enough(report).startswith("3x is enough: with 3 GiB memory, no task was killed or did better")
    report.attempts[-1].arm, report.attempts[-1].cause = "uncapped", "disk_full"
    assert enough(report).startswith("No level is enough")


def test_a_score_first_fixes_what_cost_the_most_points():
    def loss(ending, infra, points):
        return Loss(ending=ending, infra=infra, trials=points, points=points, tasks=["a"])

    wrong = loss("wrong_answer", None, 40)
    losses = [
        wrong,
        loss("api_error", "recorded", 9),
        loss("oom", "suspected", 8),
        loss("oom", "recorded", 4),
    ]
    remedy, why = endings.first_fix(losses)
    assert remedy == endings.REMEDIES["oom"]
    assert why.startswith("“Out of memory” cost 12 of the score's 100 points, in 12 trials. Only wrong")
    assert endings.first_fix([wrong]) is None


def test_a_certificate_first_fixes_the_failure_that_most_tasks_have():
    def verdict(task, *problems):
        found = [Problem(check=check, status=status, reason="", remedy=check) for check, status in problems]
        return TaskVerdict(task=task, status="fail", runner="audit", problems=found)

    report = kinds.refused()
    report.checks[4].status, report.checks[4].tasks = "fail", ["format", "lint"]
    report.task_verdicts = [
        verdict("parse", ("reference", "fail"), ("order", "unknown")),
        verdict("format", ("empty", "fail"), ("order", "unknown")),
        verdict("lint", ("empty", "fail"), ("order", "unknown")),
    ]
    assert first_fix(report)[1:] == ("empty", ["format", "lint"])
    assert first_fix(kinds.certified()) is None
