import json

import pytest

from auditor.errors import InputError
from auditor.scoring.summary import score_results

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
