import json
import shutil

import pytest

from auditor.errors import InputError
from tests.scoring.reading import score_results

PHASES = ["environment_setup", "agent_setup", "agent_execution", "verifier"]


def trial(task, reward=None, error=None, message="", phases=4, agent="oracle", **more):
    return {
        "task_name": task,
        "trial_name": f"{task.split('/')[-1]}__{agent}",
        "source": "suite",
        "agent_info": {"name": agent, "model_info": None},
        "verifier_result": None if reward is None else {"rewards": {"reward": reward}},
        "exception_info": error and {"exception_type": error, "exception_message": message},
        **{phase: {"started_at": "2026-01-01T00:00:00Z"} for phase in PHASES[:phases]},
        **more,
    }


def write_job(folder, trials, mean=None, planned=None, retries=0, lock=None, log=""):
    stats = {"n_retries": retries, "evals": {"oracle__suite": {"metrics": [{"mean": mean}]}}}
    job = {"n_total_trials": planned or len(trials), "finished_at": "2026-01-01T01:00:00", "stats": stats}
    (folder / "result.json").write_text(json.dumps(job))
    (folder / "job.log").write_text(log)
    if lock:
        entries = [
            {"task": {"name": task, "source": "suite"}, "agent": {"name": agent}} for task, agent in lock
        ]
        (folder / "lock.json").write_text(json.dumps({"trials": entries}))
    for result in trials:
        (folder / result["trial_name"]).mkdir()
        (folder / result["trial_name"] / "result.json").write_text(json.dumps(result))
    return folder


@pytest.mark.parametrize(("marks_validity", "stated", "counted"), [(False, 0.25, 4), (True, 0.5, 2)])
def test_the_strict_rate_does_not_depend_on_harbors_version(tmp_path, marks_validity, stated, counted):
    trials = [trial("a", 1), trial("b", 0), trial("c", error="VerifierTimeoutError"), trial("d")]
    if marks_validity:
        trials = [result | {"reward_valid": result["verifier_result"] is not None} for result in trials]
    report = score_results(write_job(tmp_path, trials, mean=stated))
    assert (report.pass_rate, report.pass_rate_dropping_infra, report.warnings) == (0.25, 0.5, [])
    assert (report.harness.rate, report.harness.recomputed, report.harness.trials) == (
        stated,
        stated,
        counted,
    )


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (trial("a", 1, "AgentTimeoutError"), None),
        (trial("a", 1, "ProcessLookupError"), None),
        (trial("a", 1, "ApiRateLimitError"), "api_error"),
        (trial("a", None, "AgentTimeoutError"), "no_reward"),
        (trial("a", None, "RuntimeError", phases=1), "setup_failed"),
        (trial("a", None, "RuntimeError", phases=3), "unknown"),
        (trial("a", None, "RuntimeError", "write: no space left on device", phases=1), "disk_full"),
        (trial("a", 1, step_results=[{}, {"exception_info": {"exception_type": "ApiError"}}]), "api_error"),
    ],
)
def test_an_exception_is_not_always_a_failure(tmp_path, result, cause):
    report = score_results(write_job(tmp_path, [result]))
    assert (report.infra_by_cause, report.pass_rate) == (({cause: 1}, 0) if cause else ({}, 1))


def test_a_retry_is_recovered_from_the_log(tmp_path):
    log = (
        "Trial a__oracle failed: container failed to start\n"
        "Trial a__oracle failed with exception RuntimeError. Retrying in 1.00 seconds...\n"
    )
    report = score_results(write_job(tmp_path, [trial("a", 1), trial("b", 1)], mean=1, retries=1, log=log))
    assert (report.pass_rate, report.pass_rate_after_retries, report.warnings) == (0.5, 1, [])
    assert [(row.task, row.cause, row.harness_reward) for row in report.infra_trials] == [
        ("a", "setup_failed", 1)
    ]


def test_retries_that_the_log_lacks_are_a_warning(tmp_path):
    assert "may be too high" in score_results(write_job(tmp_path, [trial("a", 1)], retries=2)).warnings[0]


def test_a_stated_figure_that_the_trials_do_not_give_is_a_warning(tmp_path):
    assert "states 90.0%" in score_results(write_job(tmp_path, [trial("a", 1)], mean=0.9)).warnings[0]


@pytest.mark.parametrize(
    ("lock", "absent"),
    [
        ([("a", "oracle"), ("b", "oracle")], "b"),
        ([("other", "oracle"), ("names", "oracle")], "(unnamed task 1)"),
        (None, "(unnamed task 1)"),
    ],
)
def test_trials_that_never_reported(tmp_path, lock, absent):
    report = score_results(write_job(tmp_path, [trial("org/a", 1)], planned=2, lock=lock))
    assert (report.pass_rate, [row.task for row in report.infra_trials]) == (0.5, [absent])


def test_each_agent_has_its_own_plan(tmp_path):
    lock = [(task, agent) for task in "ab" for agent in ("oracle", "nop")]
    write_job(tmp_path, [trial("a", 1), trial("a", 0, agent="nop")], planned=4, lock=lock)
    with pytest.raises(InputError, match="--arm: nop__suite and oracle__suite"):
        score_results(tmp_path)
    report = score_results(tmp_path, arm="oracle__suite")
    assert (report.trials, report.pass_rate) == (2, 0.5)


def test_missing_trials_that_belong_to_no_known_agent_are_a_warning(tmp_path):
    write_job(tmp_path, [trial("a", 1), trial("a", 0, agent="nop")], planned=4)
    assert "may be missing" in score_results(tmp_path, arm="oracle__suite").warnings[0]


def test_tokens_add_up_over_steps_without_counting_the_cache_twice(tmp_path):
    step = {
        "agent_result": {"n_input_tokens": 90, "n_cache_tokens": 50, "n_output_tokens": 10, "cost_usd": 2}
    }
    report = score_results(write_job(tmp_path, [trial("a", 1, step_results=[step, step])]))
    assert (report.tokens.mean, report.cost.mean) == (200, 4)


def test_several_rewards_need_a_choice(tmp_path):
    write_job(tmp_path, [trial("a", verifier_result={"rewards": {"style": 0.5, "tests": 1}})])
    with pytest.raises(InputError, match="--scorer: style and tests"):
        score_results(tmp_path)
    assert score_results(tmp_path, scorer="style").pass_rate == 0.5


def test_damaged_jobs(tmp_path):
    result = write_job(tmp_path, [trial("a", 1)]) / "a__oracle" / "result.json"
    for path in (result, result.parent):
        with pytest.raises(InputError, match="one trial of a Harbor job"):
            score_results(path)
    result.write_text(result.read_text()[:50])
    with pytest.raises(InputError, match=r"a__oracle/result\.json, line 1: .*truncated"):
        score_results(tmp_path)
    shutil.rmtree(result.parent)
    with pytest.raises(InputError, match="no trial folder"):
        score_results(tmp_path)


@pytest.mark.parametrize(("reported", "missing"), [("aabb", 0), ("aab", 1), ("aa", 2)])
def test_several_attempts_at_each_task_are_planned_once(tmp_path, reported, missing):
    trials = [trial(task, 1, trial_name=f"{task}__{number}") for number, task in enumerate(reported)]
    write_job(tmp_path, trials, planned=4, lock=[(task, "oracle") for task in "abab"])
    (tmp_path / "config.json").write_text('{"n_attempts": 2}')
    report = score_results(tmp_path)
    assert (report.tasks, report.trials, report.infra) == (2, 4, missing)
