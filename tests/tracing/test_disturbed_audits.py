"""Where tracing gets in the way, the audit repeats that work another way, and blames nobody."""

import json
from contextlib import closing

import pytest

import auditor
from auditor.execution.executor import Silent
from auditor.record.store import Record
from tests.command import run_audit
from tests.harnesses.conftest import order  # noqa: F401
from tests.harnesses.suites import found, shell_harness, task_tables
from tests.tracing.test_same_results import OWN_LISTENER
from tests.tracing.ways import python

HOST = 'on = "host"'
# It takes 500 signals a second, for 50 of them, and ends at the first call that one makes fail.
SIGNALS_ITSELF = python(
    "import signal; ticks = []; signal.signal(14, lambda *_: ticks.append(1));"
    "signal.setitimer(0, 0.002, 0.002)\n"
    "try:\n"
    "  while len(ticks) < 50: os.stat('/')\n"
    "finally: signal.setitimer(0, 0)"
)
IN_A_POOL = python(
    "import multiprocessing, signal; signal.signal(signal.SIGCHLD, lambda *_: 0)\n"
    "for _ in range(3):\n"
    "  with multiprocessing.Pool(3, maxtasksperchild=1) as pool: assert all(pool.map(os.stat, ['/'] * 9))"
)


def repeats(report):
    return [note for note in report.notes if note.startswith("Our tracing may have disturbed")]


def assert_all_passed(report):
    assert (report.verdict, report.reasons) == ("clean", [])
    assert {attempt.outcome for attempt in report.attempts} == {"pass"}


@pytest.mark.parametrize("keys", ["", HOST], ids=["in a machine", "on the host"])
@pytest.mark.parametrize("script", [SIGNALS_ITSELF, IN_A_POOL], ids=["timer", "pool"])
def test_a_harness_that_gets_many_signals_is_clean(order, keys, script):  # noqa: F811
    assert_all_passed(order(shell_harness({"a": script}, keys=keys), quick=True))


def test_a_host_harness_is_still_watched_after_signals_have_disturbed_it(order):  # noqa: F811
    tasks = {"makes": "[ -e model ] || echo 1 > model", "needs": "cat model"}
    report = order(shell_harness(tasks, f"{SIGNALS_ITSELF} || exit", HOST), quick=True)
    assert repeats(report) and report.reason_codes == ["outside_state"] and "./model" in report.reasons[0]


def test_a_host_harness_that_cannot_be_traced_is_clean_once_the_suite_says_what_it_keeps(order):  # noqa: F811
    report = order(shell_harness({"a": OWN_LISTENER}, keys=HOST), quick=True)
    assert report.reason_codes == ["outside_state"] and 'covers = ["untraced"]' in report.reasons[0]
    block = 'shared = [{ name = "nothing", covers = ["untraced"] }]'
    assert_all_passed(order(shell_harness({"a": OWN_LISTENER}, keys=HOST, top=block), quick=True))


def test_the_repeat_has_a_new_machine_and_a_real_leak_is_still_found(order):  # noqa: F811
    tasks = {"reads": "! test -e mark", "listens": f"touch mark; {OWN_LISTENER}"}
    report = order(task_tables(tasks), jobs=1)
    assert [finding[:3] for finding in found(report)] == [("confirmed", "reads", ["listens"])]
    assert {attempt.outcome for attempt in report.attempts if attempt.task == "listens"} == {"pass"}
    assert len(repeats(report)) == 1 and "fault" not in report.reason_codes


def test_a_disturbed_reset_is_no_fault(order):  # noqa: F811
    report = order(f"[machine]\nreset = {json.dumps(OWN_LISTENER)}\n{task_tables({'a': 'true'})}")
    assert_all_passed(report)
    assert "`reset`" in repeats(report)[0]


def test_a_resumed_run_knows_what_not_to_trace(tmp_path):
    class Interrupting(Silent):
        def attempted(self, attempt):
            raise KeyboardInterrupt

    (tmp_path / "audit.toml").write_text(task_tables({"listens": OWN_LISTENER}))
    with pytest.raises(KeyboardInterrupt):
        suite, options = auditor.load_suite(tmp_path), auditor.Options(jobs=1)
        auditor.order(suite, options, out=tmp_path / "run", progress=Interrupting())
    assert run_audit(["resume", "run"], tmp_path).status == 0
    with closing(Record(tmp_path / "run")) as record:
        assert [entry.subject for entry in record.facts.disturbances] == ["listens"]
