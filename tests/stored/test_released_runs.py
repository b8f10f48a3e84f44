"""A card and interrupted runs, as version 0.1.0 wrote them in record format 1. Never edit their files.

They were made in /srv/example, on an image whose id no other engine gives it. The tests put in the folder
and the id that hold here, and change nothing else.
"""

import hashlib
import json
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from auditor.suites.folders import RECORD_FILE
from tests.stored.test_formats import only_fields_of

CERTIFIED = Path(__file__).with_name("format-1-certified")
INTERRUPTED = Path(__file__).with_name("format-1-interrupted")
FRESH_ARMS = ("fresh-forward", "fresh-reversed", "fresh")
LEAK = ("confirmed", "reads", ["writes"], ["/tmp/flag"])


def unpack(dump, folder, image_id=None):
    """Into `folder`/run, beside its suite file. Returns the attempts that it holds."""
    shutil.copy(dump.with_name("audit.toml"), folder)
    (folder / "run").mkdir()
    script = dump.read_text().replace("/srv/example", str(folder))
    if image_id:
        script = re.sub(r'(?<="pinned_to": ")sha256:\w+', image_id, script)
    with closing(sqlite3.connect(folder / "run" / RECORD_FILE)) as db:
        db.executescript(script)
        return [json.loads(data) for (data,) in db.execute("select data from attempts order by id")]


def released_digest(value):
    return "sha256:" + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def test_the_card_verifies_on_its_own_image(audit, tmp_path, image_id):
    card = json.loads((CERTIFIED / "card.json").read_text())
    certificate = card["certificate"]
    certificate["parts"]["image"] = released_digest([["docker", image_id]])
    certificate["digest"] = released_digest(certificate["parts"])
    (tmp_path / "card.json").write_text(json.dumps(card))
    done = audit("certify", CERTIFIED / "audit.toml", "--verify", "card.json")
    assert done.status == 0 and "Its verdict: certified." in done.stdout
    assert "does not cover them: conditions and grader." in done.stdout


def test_the_card_is_written_again_from_its_record(audit, tmp_path):
    unpack(CERTIFIED / "record.sql", tmp_path)
    assert audit("report", "run").status == 0
    old, new = (json.loads((it / "card.json").read_text()) for it in (CERTIFIED, tmp_path / "run"))
    assert old == only_fields_of(old, new)


@pytest.mark.parametrize(
    ("name", "status", "verdict", "findings", "failing"),
    [
        ("order-in-arms", 1, "contaminated", [LEAK], []),
        ("order-in-proofs", 1, "contaminated", [LEAK], []),
        ("certify", 1, "refused", [LEAK], ["isolation", "order"]),
        ("rerun", 0, None, [], []),
    ],
)
def test_an_interrupted_run_resumes(audit, tmp_path, image_id, name, status, verdict, findings, failing):
    before = unpack(INTERRUPTED / f"{name}.sql", tmp_path, image_id)
    done = audit("resume", "run")
    assert done.status == status, done.stderr
    report = json.loads((tmp_path / "run" / "report.json").read_text())
    assert (report["complete"], report["verdict"]) == (True, verdict)
    assert findings == [
        (it["status"], it["target"], it["sources"], [resource["name"] for resource in it["resources"]])
        for it in report["findings"]
    ]
    assert [it["name"] for it in report["checks"] if it["status"] != "pass"] == failing

    def fresh(attempts):
        return Counter(
            (it["task"], it["arm"], it["trial"], it["machine"]) for it in attempts if it["arm"] in FRESH_ARMS
        )

    # Each attempt keeps the machine that it ran on, so it was not run again in its own place.
    finished, now = fresh(before), fresh(report["attempts"])
    assert finished and finished <= now
    assert len({it[:3] for it in now}) == now.total() == 6
    # A repeat is listed as "resumed", and only a reused lane that was cut short may have any.
    repeats = Counter(it["machine"] for it in report["attempts"] if it["arm"] == "resumed")
    assert list(repeats.values()) == ([2] if name == "order-in-arms" else [])
