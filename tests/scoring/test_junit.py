"""JUnit reports as real tools write them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from auditor.scoring.readers import read_results
from auditor.scoring.results import Selection
from tests.scoring.reading import score_results

REPORTS = Path(__file__).with_name("junit")
TESTS = """
import unittest
from collections import Counter

import pytest

tries = Counter()


@pytest.fixture
def bad_teardown():
    yield
    raise RuntimeError


def test_subtests_pass(subtests):
    for number in range(4):
        with subtests.test(number=number):
            pass


class Cases(unittest.TestCase):
    def test_subtests_fail(self):
        for number in range(3):
            with self.subTest(number=number):
                assert number == 0


@pytest.mark.flaky(reruns=2)
def test_rerun_passes():
    tries["passes"] += 1
    assert tries["passes"] == 3


@pytest.mark.flaky(reruns=2)
def test_rerun_fails():
    assert False


def test_teardown_after_a_failure(bad_teardown):
    assert False


def test_teardown_after_a_pass(bad_teardown):
    pass


def test_plain():
    pass
"""
WRONG, PASSED = (0, None, 0, 0), (1, None, 0, 1)
SKIPPED = (0, "missing", 0, None)


def endings(path):
    """By the last part of its name: each trial's strict reward, cause, retries and last reward."""
    trials = read_results(path, Selection()).trials
    assert len({trial.task for trial in trials}) == len(trials)
    return {
        trial.task.rpartition(".")[2]: (
            trial.first_try().strict_reward,
            trial.first_try().cause,
            trial.retries,
            trial.last_reward,
        )
        for trial in trials
    }


@pytest.fixture
def run_pytest(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)

    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-p", "rerunfailures", "--junitxml=report.xml", *arguments]
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode in (0, 1) and (tmp_path / "report.xml").exists(), done.stdout + done.stderr
        return tmp_path / "report.xml"

    return run


@pytest.mark.parametrize("arguments", [[], ["-o", "junit_suite_name=mine", "-o", "junit_family=xunit1"]])
def test_pytest_gives_one_trial_for_each_test(run_pytest, arguments):
    assert endings(run_pytest(*arguments)) == {
        "test_subtests_pass": PASSED,
        "test_subtests_fail": WRONG,
        "test_rerun_passes": (0, None, 2, 1),
        "test_rerun_fails": (0, None, 2, 0),
        "test_teardown_after_a_failure": WRONG,
        "test_teardown_after_a_pass": (0, "unknown", 0, None),
        "test_plain": PASSED,
    }


def test_a_test_that_pytest_was_given_twice_has_two_trials(run_pytest):
    report = score_results(run_pytest("--keep-duplicates", "test_some.py", "test_some.py", "-k", "plain"))
    assert (report.reward_sum, report.trials, report.retries) == (2, 2, 0)


def test_a_pass_after_surefires_reruns_is_no_pass():
    assert endings(REPORTS / "surefire.xml") == {
        "passes": PASSED,
        "passesTheThirdTime": (0, None, 2, 1),
        "passesAfterAnError": (0, "disk_full", 1, 1),
        "neverPasses": (0, None, 2, 0),
        "ignored": SKIPPED,
    }


def test_explain_tells_of_the_retry(audit):
    told = audit("explain", REPORTS / "surefire.xml", "SumsTest.passesTheThirdTime").stdout
    assert "Reward 0." in told and "It was retried, and then got 1." in told


def test_googletests_disabled_tests_are_no_passes():
    report = score_results(REPORTS / "googletest.xml")
    assert (report.reward_sum, report.trials, report.missing) == (1, 5, 3)


@pytest.mark.parametrize(("counts", "trials"), [('tests="5"', 1), ('tests="5" failures="1" skipped="1"', 3)])
def test_of_tests_without_a_case_only_those_that_did_not_pass_count(tmp_path, counts, trials):
    (tmp_path / "report.xml").write_text(f'<testsuite {counts}><testcase name="a"/></testsuite>')
    report = score_results(tmp_path / "report.xml")
    assert (report.reward_sum, report.trials) == (1, trials)
    assert "counts 5 tests and lists 1" in report.warnings[0]
