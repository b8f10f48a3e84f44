"""`empty` and `isolation` for the user's own harness."""

import pytest

import auditor
from tests.harnesses.suites import shell_harness, shop
from tests.suites.files import write_files

PYTHON = '[harness]\npython = "shop.py:Shop"\n'


@pytest.fixture
def checks(tmp_path):
    def run(suite, code="", **options):
        folder = write_files(tmp_path / "suite", {"audit.toml": suite, "shop.py": code})
        options = auditor.Options(**{"trials": 2, **options})
        report = auditor.certify_suite(auditor.load_suite(folder), options, out=tmp_path / "run")
        return {check.name: check for check in report.checks}

    return run


def statuses(checks):
    return [checks[name].status for name in ("isolation", "order", "reference", "empty")]


def test_a_sound_class_passes_with_all_its_trials(checks):
    assert statuses(checks(PYTHON, shop(), trials=3)) == ["pass"] * 4


def test_with_no_state_doing_nothing_shows_a_reset_that_shares(checks):
    found = checks(PYTHON, shop("self.orders = ORDERS", state=None))
    assert statuses(found) == ["fail", "pass", "pass", "fail"]
    for name in ("isolation", "empty"):
        assert found[name].evidence[0].startswith("a passes with nothing done, once its reference has run")
        assert found[name].remedies[0].startswith("Make the harness's reset")


def test_a_dirty_start_fails_isolation_with_the_findings_remedy(checks):
    found = checks(PYTHON, shop("self.orders = ORDERS"))
    assert statuses(found) == ["fail", "fail", "pass", "fail"]
    assert "put shop.ORDERS back" in found["isolation"].remedies[0]


def test_an_inherited_partial_reward_fails_isolation_alone(checks):
    code = shop("self.orders = ORDERS", None, '(self.orders[task] == "closed") / (1 + idle)')
    found = checks(PYTHON, code)
    assert statuses(found) == ["fail", "pass", "pass", "pass"]
    assert found["isolation"].evidence[0].startswith("a gets 0.5 with nothing done")


def test_a_varying_state_is_no_leak_even_after_one_trial(checks):
    assert statuses(checks(PYTHON, shop(state="os.urandom(8).hex()"), trials=1)) == ["pass"] * 4


def test_a_grader_that_passes_everything_cannot_show_isolation(checks):
    found = checks(PYTHON, shop(state=None, reward="1"))
    assert statuses(found) == ["unknown", "pass", "pass", "fail"]
    assert found["empty"].evidence[0] == "a passes with nothing done, on a new machine."


def test_an_idle_agent_that_raises_has_tried_nothing(checks):
    found = checks(PYTHON, shop(state=None, reward="1 / (not idle)"))
    assert statuses(found) == ["unknown", "pass", "pass", "unknown"]
    assert "ZeroDivisionError" in found["empty"].evidence[0]


def test_forks_that_would_share_a_helper_process_give_way_to_real_starts(checks):
    code = """
import subprocess
class Shop:
    shell = subprocess.Popen("sh", stdin=-1, stdout=-1, text=True, bufsize=1)
    def ask(self, line):
        print(line, file=self.shell.stdin)
        return self.shell.stdout.readline().strip()
    def tasks(self): return ["a", "b"]
    def reset(self, task): pass
    def state(self): return self.ask("echo $LAST")
    def run(self, task, idle): return not idle and self.ask(f"LAST={task}; echo $LAST") == task
"""
    assert statuses(checks(PYTHON, code)) == ["fail", "fail", "pass", "pass"]


def test_a_reference_alone_cannot_show_isolation(checks):
    found = checks(shell_harness({"a": "true", "b": "true"}), trials=3)
    assert statuses(found) == ["unknown", "pass", "pass", "unknown"]
    assert "reports no state, and there is no idle agent" in found["isolation"].evidence[0]


def test_a_budget_that_ends_before_the_lists_passes_neither(checks):
    found = checks(PYTHON, shop(state=None), budget=6)
    assert (found["isolation"].status, found["empty"].status) == ("unknown", "unknown")
