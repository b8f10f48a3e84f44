import json

import pytest

from auditor.errors import InputError
from tests.scoring.reading import score_results

REPORT = {
    "total_instances": 8,
    "submitted_instances": 6,
    "completed_instances": 4,
    "resolved_instances": 2,
    "resolved_ids": ["a", "b"],
    "unresolved_ids": ["c", "d"],
    "empty_patch_ids": ["e"],
    "error_ids": ["f"],
    "incomplete_ids": ["g"],
    "infra_failure_ids": ["d"],
    "failure_reasons": {"c": "missing_module", "d": "out_of_memory"},
}


def test_the_whole_dataset_is_the_denominator(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(REPORT))
    report = score_results(tmp_path / "run.json")
    assert (report.pass_rate, report.pass_rate_dropping_infra) == (0.25, 0.5)
    assert report.infra_by_cause == {"missing": 2, "oom": 1, "unknown": 1}
    assert (report.harness.rate, report.harness.other_rates) == (None, {"submitted": 2 / 6, "completed": 0.5})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"total_instances": 3}, "lists 7 ids"),
        ({"resolved_instances": 3}, "not the number of resolved_ids"),
        ({"error_ids": ["a"]}, "a is listed as resolved and as not"),
        ({"resolved_ids": "a"}, "resolved_ids is 'a'"),
    ],
)
def test_a_report_that_contradicts_itself(tmp_path, change, message):
    (tmp_path / "run.json").write_text(json.dumps(REPORT | change))
    with pytest.raises(InputError, match=message):
        score_results(tmp_path / "run.json")


def score_of(tmp_path, document, **selection):
    (tmp_path / "results.json").write_text(json.dumps(document))
    return score_results(tmp_path / "results.json", **selection)


def test_predictions_that_were_not_chosen_to_run_are_not_submitted(tmp_path):
    counts = {"total_instances": 2, "submitted_instances": 6, "completed_instances": 2}
    report = score_of(tmp_path, counts | {"resolved_ids": ["a"], "unresolved_ids": ["b"]})
    assert report.harness.other_rates == {"submitted": 0.5, "completed": 0.5}


def test_sb_clis_failed_and_pending_instances_count_as_zero(tmp_path):
    ids = {"resolved_ids": ["a"], "unresolved_ids": ["b"], "failed_ids": ["c"], "pending_ids": ["d"]}
    report = score_of(tmp_path, ids | {"total_instances": 4})
    assert (report.pass_rate, report.infra_by_cause) == (0.25, {"unknown": 1, "missing": 1})


def test_a_leaderboards_results_need_a_plan_where_they_list_only_some(tmp_path):
    lists = {"resolved": ["a"], "no_generation": ["b"], "no_logs": []}
    with pytest.raises(InputError, match="--planned 500"):
        score_of(tmp_path, lists)
    for report in (
        score_of(tmp_path, lists, planned=4),
        score_of(tmp_path, lists | {"generated": list("acd")}),
    ):
        assert (report.trials, report.pass_rate, report.infra_by_cause) == (4, 0.25, {"missing": 1})


def test_a_folder_of_instances_counts_those_without_a_report(tmp_path):
    logs = {"a": "", "b": "", "c": ">>>>> Patch Apply Failed", "d": "Test timed out after 1800 seconds."}
    for name, log in logs.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "run_instance.log").write_text(log)
        if not log:
            (tmp_path / name / "report.json").write_text(json.dumps({name: {"resolved": name == "a"}}))
    report = score_results(tmp_path)
    assert (report.trials, report.pass_rate, report.infra_by_cause) == (4, 0.25, {"test_timeout": 1})
