"""Runs stored by released versions open whole. Add a folder for each new format, and never edit one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import auditor
from auditor.record.store import FORMAT
from auditor.suites.checksums import checksum, suite_checksum
from auditor.suites.folders import RECORD_FILE


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    """Its folder. The run is unpacked into `run`."""
    folder = Path(__file__).with_name(f"format-{request.param}")
    (tmp_path / "run").mkdir()
    with closing(sqlite3.connect(tmp_path / "run" / RECORD_FILE)) as db:
        db.executescript((folder / "record.sql").read_text())
    return folder


_REWORDED = {
    "A canary, planted without sudo, stands for its channel": (
        "One marker, planted without sudo, stands for each place"
    ),
    "What no probe sees,": "What the audit cannot see,",
    "is tried only by real orders": "is tried only by running the tasks in different orders",
    "A source whose leftovers a task only lists runs by itself before that task only as an extra. Without "
    "that, and among three or more sources, leftovers that cancel each other can hide a leak.": (
        "Leftovers that cancel each other can hide a leak: where three or more tasks leave them, or where a "
        "task only lists their folder and the optional experiments did not run."
    ),
    "by less than the sensitivity can pass unseen": "only a little can be missed",
    "A [harness] would be.": "To audit it, add a [harness] block to the suite.",
    " (sensitivity 0.46)": "",
    "Every exposure was tried, cleared by": "Every combination of tasks was tried, ruled out by",
}
"""Sentences are made anew from the record, in today's words."""


def reworded(text):
    for then, now in _REWORDED.items():
        text = text.replace(then, now)
    return text


def only_fields_of(old, new):
    """Later versions may add fields."""
    if isinstance(old, str) and reworded(old) == new:
        return old
    if isinstance(old, dict):
        return {name: only_fields_of(it, new[name]) for name, it in old.items()}
    if isinstance(old, list):
        return [only_fields_of(*pair) for pair in zip(old, new, strict=True)]
    return pytest.approx(new) if isinstance(new, float) else new


def assert_whole(old, new):
    """The table is derived from the history, so its counts and its limits are those of today's table."""
    derived = set()
    if any("an earlier version" in spot for spot in new["blind_spots"]):
        derived = {"hunt", "blind_spots", "sensitivity"} & old.keys()
        assert all(new[name] for name in derived if old[name])
        assert new.get("sensitivity", 0) >= old.get("sensitivity", 0)
    kept = {name: value for name, value in old.items() if name not in derived}
    assert kept == only_fields_of(kept, new)


def test_its_report_keeps_every_field(stored, audit, tmp_path):
    assert audit("report", "run").status == 0
    old, new = (json.loads((it / "report.json").read_text()) for it in (stored, tmp_path / "run"))
    assert_whole(old, new)


def test_its_saved_leftovers_and_proofs_still_serve(stored, audit, busybox_image):
    assert "+x" in audit("explain", "run", "reads").stdout
    assert audit("replay", "run", "F1").stdout.endswith("Reproduced.\n")


def test_its_suite_file_reads_to_the_same_checksum(stored):
    suite = auditor.load_suite(stored / "audit.toml")
    manifest = json.loads((stored / "report.json").read_text())["manifest"]
    assert suite_checksum(suite, [checksum(it) for it in suite.tasks]) == manifest["suite_checksum"]
