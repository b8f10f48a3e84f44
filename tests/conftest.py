import json
import signal
from collections import Counter
from pathlib import Path

import pytest

from tests.command import run_audit

pytest_plugins = ["tests.engine_fixtures"]

TESTS = Path(__file__).parent
# The folders and files of `make test-slow`. They start in this order, so the longest stand first.
SLOW = (
    "guest",
    "cluster",
    "machines/test_conformance.py",
    "certify",
    "harnesses",
    "machines",
    "datasets",
    "running",
    "watch/test_real_harnesses.py",
    "watch/test_labelled.py",
    "watch/test_command.py",
    "mending/test_remedies.py",
    "mending/test_replay_on.py",
    "mending/test_known.py",
    "cli",
    "stored",
    "drift/test_commands.py",
    "order/test_noise.py",
    "tracing/test_contacts.py",
    "probes/test_audits.py",
    "reports/test_firefox.py",
    "reports/test_real_runs.py",
    "reports/test_secrets.py",
    "suites/test_manual.py",
    "suites/test_pytest.py",
    "test_extending.py",
    # These are handed out test by test, so they fill the gaps at the end.
    "harbor",
    "cases",
    "generated",
)
HOSTS = ("engines", "floors", "pythons")
# The tests of a file run in one process, since they often share a costly fixture. These are the exceptions.
FOLDERS_IN_ONE_PROCESS = ("cluster",)
SPREAD_OVER_PROCESSES = ("harbor", "cases", "generated/test_seeded_suites.py")

# A shell's background job ignores Ctrl-C, and so would the audits that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def audit(tmp_path):
    """Run the real command in a scratch folder."""

    def run(*arguments, cwd=tmp_path, **options):
        done = run_audit(arguments, cwd, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def run_suite(audit, tmp_path):
    """Write audit.toml, run a command on it into `run`, and return what it printed and its report.json."""

    def run(text, *arguments, command="order", out="run", **options):
        (tmp_path / "audit.toml").write_text(text)
        done = audit(command, "audit.toml", "--out", out, *arguments, **options)
        assert (tmp_path / out / "report.json").exists(), done.stderr
        return done, json.loads((tmp_path / out / "report.json").read_text())

    return run


def _position(item, places):
    """The index of the first folder or file that holds the test, or None."""
    for index, place in enumerate(places):
        if item.path.is_relative_to(TESTS / place):
            return index
    return None


def _is_in(item, places):
    return _position(item, places) is not None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """This comes first, because `-m` and xdist both read the markers in the same hook."""
    for item in items:
        if _is_in(item, SLOW):
            item.add_marker(pytest.mark.slow)
        if _is_in(item, HOSTS):
            item.add_marker(pytest.mark.hosts)
        if _is_in(item, FOLDERS_IN_ONE_PROCESS):
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
        elif not _is_in(item, SPREAD_OVER_PROCESSES):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))
    items.sort(key=lambda item: _position(item, SLOW) if _is_in(item, SLOW) else len(SLOW))


def pytest_terminal_summary(terminalreporter, config):
    """`--durations N` also lists the N slowest files, which is what the order of SLOW goes by."""
    if not config.option.durations:
        return
    seconds = Counter()
    for reports in terminalreporter.stats.values():
        for report in reports:
            if isinstance(report, pytest.TestReport):
                seconds[report.location[0]] += report.duration
    terminalreporter.section(f"slowest files, of {seconds.total():.0f}s in all")
    for path, total in seconds.most_common(config.option.durations):
        terminalreporter.line(f"{total:8.1f}s {path}")
