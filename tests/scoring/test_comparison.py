import json

import pytest

from auditor.errors import InputError
from tests.scoring.reading import compare_results


@pytest.fixture
def compared(tmp_path):
    def run(a, b, of=3, manifests=({}, {})):
        """Each side is its passes by task, with None for a task that ran out of memory."""
        for name, passes, manifest in zip("ab", (a, b), manifests, strict=True):
            rows = [
                {
                    "task": f"t{task}",
                    "trial": trial,
                    **({"cause": "oom"} if count is None else {"pass": trial < count}),
                }
                for task, count in enumerate(passes)
                for trial in range(of)
            ]
            (tmp_path / name).write_text(json.dumps({"manifest": manifest, "results": rows}))
        return compare_results(tmp_path / "a", tmp_path / "b")

    return run


def test_pairing_finds_a_winner_where_the_intervals_overlap(compared):
    a, b = [3, 2, 1, 3, 0, 3] * 4, [2, 1, 0, 3, 0, 3] * 4
    result = compared(a, b)
    assert result.a.interval[0] < result.b.interval[1]
    assert (result.verdict, len(result.moved), result.to_settle) == ("a_better", 12, None)
    assert result.difference == pytest.approx(1 / 6)
    assert compared(b, a).verdict == "b_better"


def test_the_largest_moves_come_first(compared):
    assert [task.task for task in compared([1, 0, 3], [0, 3, 3]).moved] == ["t1", "t0"]


def test_trial_noise_is_settled_by_more_trials(compared):
    result = compared([2, 1, 2, 1, 2] * 4, [1, 2, 1, 2, 1] * 4)
    assert result.verdict == "not_distinguishable" and result.smallest_detectable > result.difference
    assert result.to_settle.trials_per_task > 3 and result.to_settle.tasks > 20


def test_tasks_that_always_favour_one_side_need_more_tasks(compared):
    a, b = [3, 3, 3, 0, 0], [0, 0, 0, 3, 3]
    settling = compared(a * 2, b * 2).to_settle
    assert settling.trials_per_task is None
    assert compared(a * (settling.tasks // 5), b * (settling.tasks // 5)).verdict == "a_better"


def test_three_tasks_can_detect_nothing(compared):
    result = compared([3, 3, 3], [0, 0, 0])
    assert (result.verdict, result.smallest_detectable) == ("not_distinguishable", None)


def test_warnings(compared):
    same = {"memory": "4G"}
    assert compared([3, 0], [0, 0], manifests=(same | {"date": "Mon"}, same | {"date": "Tue"})).warnings == [
        "Results moved, but we cannot see a difference in the manifests. "
        "Not compared: the packages and the harness's files, which only a run of `audit` records."
    ]
    warnings = compared([3, None, 3], [3, 0], manifests=(same, {"memory": "8G"})).warnings
    expected = [
        "manifests differ in memory",
        "only A has them: t2",
        "33.3% in A, 0.0% in B",
        "under 3 points",
    ]
    assert all(phrase in warning for phrase, warning in zip(expected, warnings, strict=True))


def test_secrets_in_manifests_are_not_published(compared):
    leaky = {"env": {"MODE": "hunter2"}, "api_key": "hunter2", "agent": "run --login hunter2"}
    result = compared([3], [0], manifests=(leaky, {}))
    assert len(result.setup_differences) == 3 and "hunter2" not in result.model_dump_json()


def test_no_shared_task(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f"task,pass\n{name},true\n")
    with pytest.raises(InputError, match="share no task"):
        compare_results(tmp_path / "a", tmp_path / "b")
