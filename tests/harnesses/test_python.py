"""A harness that is a Python class."""

import pytest

import auditor
from tests.harnesses.suites import MANUAL, shop
from tests.pages import blocks_of, run_blocks
from tests.suites.files import write_files

SUITE = '[harness]\npython = "shop.py:Shop"\n'


def variables(report):
    return {resource.name for finding in report.findings for resource in finding.resources}


def test_the_manuals_gymnasium_example(tmp_path):
    run_blocks(blocks_of(MANUAL, "A harness that is a Python class"), tmp_path)
    assert len(auditor.load_run(tmp_path / "pole-run").causes) == 1


def test_the_starter_is_clean_and_overwrites_nothing(audit, tmp_path):
    assert "new/harness.py" in audit("init", "--python", "new").stdout
    assert audit("order", "new", "--quick").status == 0
    done = audit("init", "--python", "new/other.toml")
    assert done.status == 2 and "harness.py exists" in done.stderr
    assert not (tmp_path / "new/other.toml").exists()


def test_a_dirty_start_moves_no_reward_is_explained_and_its_remedy_works(order, audit, tmp_path):
    report = order(SUITE, {"shop.py": shop("self.orders = ORDERS")})
    (cause,) = report.causes
    assert (
        cause.remedy == "Make `reset` put shop.ORDERS back, so that each task starts as the first does. "
        "To put a cache back, clear it."
    )
    assert {(it.effect, it.status) for it in report.findings} == {("dirty_start", "confirmed")}
    assert {attempt.reward for attempt in report.attempts} == {1}
    explained = audit("explain", "run-0", "a").stdout
    assert '$.b: "open" → "closed"' in explained and "scored the same, in 2 attempts" in explained
    assert "Dirty starts after 1 task 5 of 5, alone 0 of 5." in explained

    done = audit("replay", "run-0", "F1", "--on", "suite")
    assert done.status == 1 and "pass alone, and then pass, from another state" in done.stdout
    write_files(
        tmp_path / "suite", {"shop.py": shop('ORDERS.update(a="open", b="open"); self.orders = ORDERS')}
    )
    done = audit("replay", "run-0", "F1", "--on", "suite")
    assert done.status == 0 and "Gone." in done.stdout


@pytest.mark.parametrize(
    ("reset", "variable"),
    [
        ('self.orders = self.__dict__.get("orders") or dict(ORDERS)', "Shop.orders"),
        ("self.orders = load()", "shop.load"),
    ],
)
def test_the_variable_is_named(order, reset, variable):
    report = order(SUITE, {"shop.py": shop(reset)})
    assert (variables(report), len(report.causes)) == ({variable}, 1)


def test_a_state_that_varies_alone_accuses_nobody(order, audit):
    report = order(SUITE, {"shop.py": shop(state="os.urandom(8).hex()")})
    assert (report.verdict, report.findings) == ("clean", [])
    assert "its state varies even alone" in audit("explain", "run-0", "a").stdout


def test_on_the_host(order):
    report = order(SUITE + 'on = "host"', {"shop.py": shop("self.orders = ORDERS")})
    assert {(it.effect, it.status) for it in report.findings} == {("dirty_start", "confirmed")}
    assert len(report.causes) == 1


def test_a_fault_of_one_episode_is_its_own_infra_failure(order):
    code = """
import sys
RUNS = {"raises": lambda: 1 / 0, "exits": sys.exit, "high": lambda: 200, "none": lambda: None}
class Shop:
    state = "an attribute, and no method"
    def tasks(self): return [*RUNS, "sound"]
    def reset(self, task): pass
    def run(self, task, idle): return RUNS.get(task, lambda: True)()
"""
    report = order(SUITE, {"shop.py": code}, hunt=False)
    assert not report.findings
    assert {(it.task, it.outcome, it.evidence) for it in report.attempts} == {
        ("raises", "infra", "ZeroDivisionError: division by zero"),
        ("exits", "infra", "SystemExit"),
        ("high", "infra", "ValueError: run() must give a reward between 0 and 1, and gave 200."),
        ("none", "infra", "ValueError: run() must give a reward between 0 and 1, and gave None."),
        ("sound", "pass", None),
    }


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('python = "shop.py"', "names no class"),
        ('python = "lost.py:Shop"', "There is no lost.py"),
        ('python = "lost:Shop"', "No module named 'lost'"),
        ('python = "shop.py:Lost"', "shop defines no Lost"),
        ('python = "shop.py:ORDERS"', "has no method `tasks`"),
        ('python = "shop.py:Shop"\nidle = "true"', "takes the place of `idle`"),
    ],
)
def test_a_mistake_gets_a_message(tmp_path, keys, words):
    folder = write_files(tmp_path / "suite", {"audit.toml": f"[harness]\n{keys}", "shop.py": shop()})
    with pytest.raises(auditor.AuditError) as raised:
        auditor.load_suite(folder)
    assert words in str(raised.value) and "audit.toml" in str(raised.value)
    assert "Traceback" not in str(raised.value)
