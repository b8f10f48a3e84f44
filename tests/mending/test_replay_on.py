"""`replay --on` says "gone" only of a finding that is."""

import pytest

from tests.mending.suites import READS, RESET, WRITES, flag_suite, suite


@pytest.mark.parametrize(
    ("mended", "status", "words"),
    [
        (suite(RESET, writes=WRITES), 2, "reads, the target of F1, is not among its tasks"),
        (suite(RESET, reads=READS), 2, "writes, a source of F1, is not among its tasks"),
        (flag_suite() + 'exclude = "it leaks"\n', 2, "reads, the target of F1, is excluded"),
        (flag_suite(reads="false"), 3, "Inconclusive. reads now fails alone too"),
        (flag_suite(writes=f"false && {WRITES}"), 3, "Inconclusive. The source writes now fails"),
        (flag_suite(writes="true") + 'setup = "false"\n', 3, "reads had an infra failure (setup_failed)"),
        (flag_suite(reads="test -e /tmp/flag"), 1, "Not gone. The result of reads still depends"),
        (flag_suite(writes="true"), 0, "Gone. In 5 rounds, reads did as it does alone."),
    ],
)
def test_only_a_remedy_ends_a_finding(flag_run, replay_on, mended, status, words):
    done = replay_on(flag_run, mended)
    assert done.status == status, done
    assert words in done.stdout + done.stderr


def test_a_false_pass_is_gone_once_the_target_passes_alone(run_suite, replay_on):
    _, report = run_suite(flag_suite(reads="test -e /tmp/flag"))
    assert [finding["effect"] for finding in report["findings"]] == ["false_pass"]
    done = replay_on("run", flag_suite(reads=f"{WRITES}; test -e /tmp/flag"))
    assert done.status == 0
    assert "Trying reads alone, and after writes and the reset, on one machine:" in done.stdout
    assert "Round 5: pass alone, and then pass" in done.stdout


def test_a_dry_run_names_the_commands_on_the_host_and_runs_none(flag_run, replay_on, tmp_path):
    done = replay_on(flag_run, flag_suite() + '[[shared]]\nname = "db"\nreset = "touch wiped"\n', "--dry-run")
    assert done.status == 0
    assert "touch wiped" in done.stdout
    assert not (tmp_path / "wiped").exists()


def test_a_suite_without_on_is_refused(flag_run, audit):
    done = audit("replay", flag_run, "F1", "audit.toml")
    assert (done.status, "Put --on before a mended suite" in done.stderr) == (2, True)
