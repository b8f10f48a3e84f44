"""Small results in the shape of each known format, with its traps."""

import json

import pytest

from auditor.errors import InputError
from tests.scoring.reading import score_results


def lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def figures(report):
    return report.reward_sum, report.trials, report.tasks, report.infra_by_cause


def test_tau2_counts_the_simulations_that_never_ran(scored):
    simulations = [
        {"task_id": "0", "trial": 0, "termination_reason": "user_stop", "reward_info": {"reward": 1}},
        {"task_id": "0", "trial": 1, "termination_reason": "infrastructure_error", "reward_info": None},
    ]
    report = scored(
        {"info": {"num_trials": 2}, "tasks": [{"id": "0"}, {"id": "1"}], "simulations": simulations}
    )
    assert figures(report) == (1, 4, 2, {"unknown": 1, "missing": 2})


def promptfoo(*rows):
    rows = [{"testIdx": n, "promptIdx": 0, "success": False, **row} for n, row in enumerate(rows)]
    stats = {
        "successes": sum(row["success"] for row in rows),
        "failures": sum(not row["success"] for row in rows),
    }
    return {"results": {"results": rows, "stats": stats}}


def test_promptfoo_tells_a_failed_assertion_from_an_error(scored):
    judged = {"componentResults": [{"pass": False, "reason": "API error: 429 Too Many Requests"}]}
    report = scored(
        promptfoo(
            {"success": True, "score": 0.7},
            {"failureReason": 1, "error": "Expected output to contain 'rate limit'"},
            {"failureReason": 2, "error": "the provider hung up"},
            {"failureReason": 1, "gradingResult": judged},
        )
    )
    assert figures(report) == (1, 4, 4, {"unknown": 1, "api_error": 1})
    assert report.harness.rate == report.harness.recomputed == 0.25


def test_promptfoos_repeats_are_trials_and_its_prompts_are_arms(scored):
    assert figures(scored(promptfoo(*({"vars": {"q": q}} for q in "aabb")))) == (0, 4, 2, {})
    with pytest.raises(InputError, match="2 arms"):
        scored(promptfoo({}, {"testIdx": 0, "promptIdx": 1}))


@pytest.mark.parametrize("is_old", [False, True])
def test_evalplus_needs_both_sets_of_tests(scored, is_old):
    def samples(base, plus):
        if is_old:
            return {
                "base": [[base.replace("pass", "success"), []]],
                "plus": [[plus.replace("pass", "success"), []]],
            }
        return [{"base_status": base, "plus_status": plus}]

    statuses = [("pass", "pass"), ("pass", "timeout"), ("fail", "pass")]
    document = {"hash": "0", "eval": {f"T/{n}": samples(*own) for n, own in enumerate(statuses)}}
    assert figures(scored(document)) == (1, 3, 3, {})
    assert scored(document, scorer="base").reward_sum == 2


def test_lm_evals_filters_and_tasks_are_kept_apart(tmp_path):
    rows = [
        {
            "doc_id": n,
            "doc": {},
            "target": "1",
            "filter": name,
            "metrics": ["acc"],
            "acc": int(name == "loose"),
        }
        for name in ("strict", "loose")
        for n in range(2)
    ]
    files = [tmp_path / f"samples_{task}_2026-01-01T00-00-00.1.jsonl" for task in ("sums", "long_sums")]
    for file in files:
        file.write_text(lines(rows))
    summary = tmp_path / "results_2026-01-01T00-00-00.1.json"
    summary.write_text(json.dumps({"results": {"sums": {"acc,loose": 1}}, "configs": {}, "n-shot": {}}))
    with pytest.raises(InputError, match="--arm: loose and strict"):
        score_results(files[0])
    assert score_results(files[0], arm="loose").harness.rate == 1
    assert figures(score_results(*files, arm="loose")) == (4, 4, 4, {})
    with pytest.raises(InputError, match="--log_samples"):
        score_results(summary)


@pytest.mark.parametrize("problem", ["id", "example_id"])
def test_a_task_of_verifiers_is_a_problem_and_not_its_environment(scored, tmp_path, problem):
    rows = [
        {problem: n // 2, "prompt": "", "completion": "", "task": "xy"[n // 4], "reward": n % 2}
        for n in range(6)
    ]
    assert figures(scored(lines(rows), "results.jsonl")) == (3, 6, 3, {})
    (tmp_path / "metadata.json").write_text('{"num_examples": 4, "rollouts_per_example": 2}')
    assert figures(scored(lines(rows), "results.jsonl")) == (3, 8, 4, {"missing": 2})


def test_aiders_second_try_is_a_retry(tmp_path):
    exercises = {
        "go/exercises/practice/bob": {"model": "m", "tests_outcomes": [True]},
        "rust/exercises/practice/bob": {"model": "m", "tests_outcomes": [False, True]},
        "rust/exercises/practice/say": {"exception": "Traceback"},
        "rust/exercises/practice/zip": None,
    }
    for name, result in exercises.items():
        (tmp_path / name).mkdir(parents=True)
        if result:
            (tmp_path / name / ".aider.results.json").write_text(json.dumps(result))
    report = score_results(tmp_path)
    assert figures(report) == (1, 4, 4, {"unknown": 1, "missing": 1})
    assert report.pass_rate_after_retries == 0.5


@pytest.mark.parametrize(("value", "stated"), [(1, 100), (0.005, 0.5), (0.5, 0.5)])
def test_inspects_figure_may_be_in_percent(scored, value, stated):
    scores = [{"name": "s", "scorer": "s", "metrics": {"accuracy": {"name": "accuracy", "value": stated}}}]
    log = {
        "version": 2,
        "status": "success",
        "eval": {"task": "t", "model": "m", "dataset": {}, "config": {}},
        "results": {"scores": scores},
        "samples": [{"id": 1, "epoch": 1, "scores": {"s": {"value": value}}}],
    }
    report = scored(log)
    assert (report.harness.rate, report.warnings) == (value, [])
