import json

import pytest

from tests.command import run_audit
from tests.mending.suites import flag_suite


@pytest.fixture(scope="session")
def flag_run(tmp_path_factory):
    """The run folder of an audit in which `reads` fails after `writes`."""
    folder = tmp_path_factory.mktemp("flag")
    (folder / "audit.toml").write_text(flag_suite())
    done = run_audit(["order", "audit.toml", "--out", "run"], folder)
    assert done.status == 1, done.stderr
    assert len(json.loads((folder / "run/report.json").read_text())["findings"]) == 1
    return folder / "run"


@pytest.fixture
def replay_on(audit, tmp_path):
    """Write a mended suite, and try F1 of a run on it."""

    def replay(run, text, *arguments):
        (tmp_path / "mended.toml").write_text(text)
        return audit("replay", run, "F1", "--on", "mended.toml", *arguments)

    return replay
