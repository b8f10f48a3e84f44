import importlib.util
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from auditor.errors import InputError
from tests.needs import require
from tests.scoring.reading import score_results

ZSTANDARD = 93
both_formats = pytest.mark.parametrize("suffix", ["eval", "json"])


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Inspect runs apart, since importing it patches zipfile and would hide a fault in our reader."""
    require(importlib.util.find_spec("inspect_ai"), "inspect_ai is not installed")
    folder = tmp_path_factory.mktemp("inspect")
    script = Path(__file__).with_name("write_inspect_logs.py")
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    subprocess.run([sys.executable, script, folder], cwd=folder, env=environment, check=True)
    return folder


@both_formats
@pytest.mark.parametrize(
    ("name", "trials", "reward", "causes", "stated"),
    [
        ("dropped", 6, 1.5, {"api_error": 1, "unknown": 1, "no_reward": 1}, 1.5 / 3),
        ("retried", 6, 1.5, {"api_error": 1, "unknown": 1, "no_reward": 1}, 2.5 / 4),
        ("scored", 6, 1.5, {"api_error": 1, "unknown": 1, "no_reward": 1}, 3.5 / 5),
        ("epochs", 12, 4, {"api_error": 1, "unknown": 2, "no_reward": 2}, 2.5 / 4),
    ],
)
def test_real_logs_score_strictly(logs, suffix, name, trials, reward, causes, stated):
    report = score_results(logs / f"{name}.{suffix}")
    assert (report.trials, report.pass_rate, report.infra_by_cause) == (trials, reward / trials, causes)
    assert (report.harness.rate, report.harness.recomputed) == pytest.approx((stated, stated))
    assert (report.tokens.mean, report.warnings) == (100, [])


@both_formats
def test_retries_are_shown_beside(logs, suffix):
    report = score_results(logs / f"retried.{suffix}")
    assert (report.retries, report.pass_rate_after_retries) == (2, 2.5 / 6)


@both_formats
def test_an_aborted_run_keeps_its_plan(logs, suffix):
    report = score_results(logs / f"aborted.{suffix}")
    assert (report.trials, report.pass_rate) == (6, 0.25)
    assert report.missing and "stopped on an error" in report.warnings[0]


def test_a_damaged_zstandard_log(logs, tmp_path):
    with zipfile.ZipFile(logs / "dropped.eval") as archive:
        member = archive.getinfo("summaries.json")
    assert member.compress_type == ZSTANDARD
    whole = (logs / "dropped.eval").read_bytes()
    inside = member.header_offset + 100
    for content in (whole[: len(whole) // 2], whole[:inside] + bytes(20) + whole[inside + 20 :]):
        (tmp_path / "log.eval").write_bytes(content)
        with pytest.raises(InputError, match="truncated, damaged"):
            score_results(tmp_path / "log.eval")


def test_a_killed_deflate_log_is_read_from_its_journal(tmp_path):
    start = {"version": 2, "eval": {"dataset": {"samples": 100}, "config": {"limit": 2, "epochs": 2}}}
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_journal/start.json", json.dumps(start))
        archive.writestr("samples/1_epoch_1.json", json.dumps({"id": 1, "scores": {"match": {"value": "C"}}}))
    report = score_results(tmp_path / "log.eval")
    assert (report.tasks, report.trials, report.missing, report.pass_rate) == (2, 4, 3, 0.25)
    assert "never ended" in report.warnings[0]


def test_a_foreign_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    with pytest.raises(InputError, match="save it as CSV"):
        score_results(tmp_path / "table.xlsx")


def test_choosing_a_scorer(tmp_path):
    values = {"match": "yes", "rubric": {"style": 0.25}, "words": 120, "mood": "happy"}
    sample = {"id": 1, "scores": {name: {"value": value} for name, value in values.items()}}
    path = tmp_path / "log.json"
    path.write_text(json.dumps({"version": 2, "status": "success", "eval": {}, "samples": [sample]}))
    report = score_results(path)
    assert report.pass_rate == 1 and "Scored by match" in report.warnings[0]
    assert score_results(path, scorer="rubric.style").pass_rate == 0.25
    refusals = {"rubric": "rubric.style", "words": "from 0 to 1", "mood": "'happy'", "typo": "no scorer"}
    for scorer, message in refusals.items():
        with pytest.raises(InputError, match=message):
            score_results(path, scorer=scorer)


@pytest.mark.parametrize(
    ("name", "scorer", "trials", "rate", "stated"),
    [
        ("stopped", None, 2, 1, 1),
        ("headline", None, 5, 1, 1),
        ("headline", "by_version.v1.0", 5, 0, 0),
        ("headline", "by_version.v2.0", 5, 1, 1),
        ("reduced", None, 10, 0.5, 1),
    ],
)
def test_inspects_own_options_are_followed(logs, name, scorer, trials, rate, stated):
    report = score_results(logs / f"{name}.eval", scorer=scorer)
    assert (report.trials, report.pass_rate, report.infra) == (trials, rate, 0)
    assert (report.harness.rate, report.harness.recomputed) == (stated, stated)


def test_an_invalidated_sample_does_not_pass(logs):
    report = score_results(logs / "invalidated.eval")
    assert (report.pass_rate, [it.evidence for it in report.infra_trials]) == (
        0.8,
        ["the sample was invalidated"],
    )


def test_an_eval_set_is_one_run(logs):
    report = score_results(logs / "set")
    assert (report.tasks, report.trials, report.reward_sum) == (10, 15, 10)


def test_a_samples_tool_calls_are_replayed(logs, run_suite):
    suite = '[[task]]\nid = "1"\nprompt = "Go."\ntest = "test -e done"\n'
    _, report = run_suite(suite, f"--agent=replay:{logs}/calls.eval", command="rerun")
    assert [(it["status"], it["reward"]) for it in report["replays"]] == [("same", 1)]
    assert report["replays"][0]["compared_steps"]
