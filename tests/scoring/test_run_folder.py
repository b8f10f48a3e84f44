import pytest

from auditor.errors import InputError
from auditor.scoring.statistics import Trial, score
from reports.document import AttemptRow, Limit, MachineFacts, Manifest, Report, TaskFacts
from tests.scoring.reading import compare_results, score_results

TWO_PLANNED = score([Trial("a", 0), Trial("b", 0)])
FOUR_ARMS = ["reused-forward", "reused-reversed", "fresh-forward", "fresh-reversed"]


def attempt(task, arm, outcome):
    cause = "oom" if outcome == "infra" else None
    return AttemptRow(task=task, arm=arm, trial=0, outcome=outcome, reward=outcome == "pass", cause=cause)


def write_run(folder, arms, attempts, **more):
    scores = dict.fromkeys(arms, TWO_PLANNED)
    report = Report(name="suite", tasks=["a", "b"], scores=scores, attempts=attempts, **more)
    folder.mkdir(exist_ok=True)
    (folder / "report.json").write_text(report.model_dump_json())
    return folder


def manifest(run, memory, checksum):
    return Manifest(
        **dict.fromkeys(["run", "command", "date"], run),
        **dict.fromkeys(["version", "suite", "suite_checksum", "agent"], "same"),
        **dict.fromkeys(["trials", "seed", "jobs"], 1),
        protocol="fresh",
        machines=[
            MachineFacts(
                kind="local", pinned_to="host", limits={"memory": Limit(asked=memory, enforced=True)}
            )
        ],
        tasks=[TaskFacts(id="a", checksum=checksum, timeouts={"test": 600})],
    )


def test_the_fresh_arms_are_the_default_and_proofs_never_count(tmp_path):
    attempts = [attempt("a", arm, "pass") for arm in [*FOUR_ARMS, "hunt", "confirm"]]
    attempts += [attempt("b", arm, "pass" if arm.startswith("reused") else "fail") for arm in FOUR_ARMS]
    write_run(tmp_path, FOUR_ARMS, attempts)
    report = score_results(tmp_path)
    assert (report.arms, report.trials, report.pass_rate) == (FOUR_ARMS[2:], 4, 0.5)
    assert compare_results(tmp_path, tmp_path, arm_a="reused-forward").difference == 0.5
    with pytest.raises(InputError, match="no arm 'hunt'"):
        score_results(tmp_path, arm="hunt")


def test_an_interrupted_run_with_a_retry(tmp_path):
    attempts = [attempt("a", "fresh", "infra"), attempt("a", "fresh", "pass")]
    report = score_results(write_run(tmp_path, ["fresh"], attempts, complete=False))
    assert [(row.task, row.cause) for row in report.infra_trials] == [("a", "oom"), ("b", "missing")]
    assert (report.pass_rate, report.pass_rate_after_retries) == (0, 0.5)
    assert "interrupted" in report.warnings[0]


def test_manifests_are_compared_in_what_can_move_a_score(tmp_path):
    attempts = [attempt(task, "fresh", "pass") for task in "ab"]
    a = write_run(tmp_path / "a", ["fresh"], attempts, manifest=manifest("first", 1024, "old"))
    b = write_run(tmp_path / "b", ["fresh"], attempts, manifest=manifest("second", 4096, "new"))
    comparison = compare_results(a, b)
    assert [(row.name, row.a, row.b) for row in comparison.setup_differences] == [
        ("machines.0.limits.memory.asked", "1024", "4096")
    ]
    assert any("changed between the runs: a." in warning for warning in comparison.warnings)


def test_another_schema_is_refused_with_both_versions(tmp_path):
    (tmp_path / "report.json").write_text('{"schema": 2, "attempts": []}')
    with pytest.raises(InputError, match=r"schema 2.*schema 1"):
        score_results(tmp_path)
