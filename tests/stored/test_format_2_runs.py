"""A run, a card and interrupted runs in record format 2. Never edit their files.

Their hunts hold Hold steps, which put saved leftovers in place or run a source again for its process.
The folder and the image's id are put in as in test_released_runs.py.
"""

import json
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from auditor.suites.folders import RECORD_FILE
from tests.stored.test_formats import assert_whole
from tests.stored.test_released_runs import LEAK, released_digest, unpack

RESTORED, INTERRUPTED, CERTIFIED = (
    Path(__file__).with_name(f"format-2-{name}") for name in ("restored", "interrupted", "certified")
)


def read(path):
    return json.loads(path.read_text())


def findings_of(report):
    return [
        (
            finding["status"],
            finding["target"],
            finding["sources"],
            [one["name"] for one in finding["resources"]],
        )
        for finding in report["findings"]
    ]


def has_a_hold(run):
    with closing(sqlite3.connect(run / RECORD_FILE)) as db:
        return any(
            b'"hold"' in zlib.decompress(data).lower() for (data,) in db.execute("select data from lanes")
        )


def test_a_run_with_restored_attempts_opens_whole(audit, tmp_path):
    unpack(RESTORED / "record.sql", tmp_path)
    assert has_a_hold(tmp_path / "run")
    (tmp_path / "run").rename(tmp_path / "finished")  # the report's commands name the folder
    done = audit("report", "finished")
    assert done.status == 0
    assert "No evidence: an earlier version made 8 attempts with restored leftovers" in done.stdout
    old, new = read(RESTORED / "report.json"), read(tmp_path / "finished/report.json")
    assert len(new["contacts"]) == len(old.pop("contacts"))  # they no longer cite the restored attempts
    assert_whole(old, new)
    assert findings_of(new) == [LEAK]


def test_its_finding_is_explained_and_replayed(audit, tmp_path, image_id):
    unpack(RESTORED / "record.sql", tmp_path, image_id)
    assert "+x" in audit("explain", "run", "reads").stdout
    assert audit("replay", "run", "F1").stdout.endswith("Reproduced.\n")


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("order-in-hunt", "contaminated"), ("order-in-proofs", "contaminated"), ("certify-in-hunt", "refused")],
)
def test_a_run_that_was_stopped_after_its_hunt_began_resumes(audit, tmp_path, image_id, name, verdict):
    before = unpack(INTERRUPTED / f"{name}.sql", tmp_path, image_id)
    assert has_a_hold(tmp_path / "run")
    done = audit("resume", "run")
    assert done.status == 1, done.stderr
    report = read(tmp_path / "run/report.json")
    assert (report["complete"], report["verdict"], findings_of(report)) == (True, verdict, [LEAK])

    def scored(attempts):
        return sorted(
            (attempt["task"], attempt["arm"], attempt["machine"], attempt["outcome"])
            for attempt in attempts
            if attempt["arm"].startswith(("fresh-", "reused-"))
        )

    # Every arm had ended, and each attempt keeps the machine that it ran on, so none was run again.
    assert len(scored(before)) == 12 and scored(report["attempts"]) == scored(before)


def test_the_card_is_written_again_from_its_record(audit, tmp_path):
    unpack(CERTIFIED / "record.sql", tmp_path)
    assert audit("report", "run").status == 0
    old = read(CERTIFIED / "card.json")
    assert_whole(old, read(tmp_path / "run/card.json"))


def test_the_card_verifies_on_its_own_image(audit, tmp_path, image_id):
    card = read(CERTIFIED / "card.json")
    certificate = card["certificate"]
    certificate["parts"]["image"] = released_digest([["docker", image_id]])
    certificate["digest"] = released_digest(certificate["parts"])
    (tmp_path / "card.json").write_text(json.dumps(card))
    done = audit("certify", CERTIFIED / "audit.toml", "--verify", "card.json")
    assert done.status == 0 and "Its verdict: certified." in done.stdout
    assert "does not cover them: conditions and grader." in done.stdout
