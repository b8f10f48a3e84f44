"""Stored leftovers keep their meaning and their identity as the classes grow."""

import json
from dataclasses import dataclass, replace

import pytest

from auditor.record.migrations import format_1_id, format_1_leftover
from probes.encoding import decode, encode
from probes.files import Entry
from probes.leftovers import Leftover

# Rows as release 0.1.0 stored them, each with the version that it computed.
FORMAT_1 = [
    (
        r"""["file", "/\u00e9\udcff'", "added", "",
        [["/\u00e9\udcff'", ["file", 420, 1, 2, 3, "ab", 5.5]]], null, [], [], true]""",
        "5207cc87f635be58",
    ),
    (
        r"""["package", "deb:a", "installed", "1",
        [["/a.py", null],
        ["/__pycache__/a.cpython-311.pyc", ["file", 420, 0, 0, 0, "", 0]]],
        ["/status", "a", "Package: a\n"], [], [], false]""",
        "7fb565e3a76e17d7",
    ),
    (r"""["port", "tcp:80", "stopped", "", [], null, ["tcp:81"], [], false]""", "a05656417c5f2477"),
]
FLAG = Leftover("file", "/flag", "added", files=(("/flag", Entry("file", 0o644, size=1, content="ab")),))


@pytest.mark.parametrize(("text", "version"), FORMAT_1, ids=["file", "package", "port"])
def test_a_row_of_format_1_keeps_its_old_id_and_survives_a_round_trip(text, version):
    row = json.loads(text)
    leftover = decode(format_1_leftover(row))
    assert format_1_id(row) == f"{version}:{leftover.key}"
    again = decode(json.loads(json.dumps(encode(leftover))))
    assert (repr(again), hash(again)) == (repr(leftover), hash(leftover))


def test_defaults_are_left_out():
    entry = {"type": "file", "mode": 0o644, "size": 1, "content": "ab"}
    assert encode(FLAG) == {"kind": "file", "name": "/flag", "change": "added", "files": [["/flag", entry]]}


def test_a_new_field_changes_no_identity_until_it_is_used():
    @dataclass(frozen=True)
    class LaterEntry(Entry):
        colour: str = ""

    @dataclass(frozen=True)
    class LaterLeftover(Leftover):
        weight: int = 0

    entry = LaterEntry("file", 0o644, size=1, content="ab")
    later = LaterLeftover("file", "/flag", "added", files=(("/flag", entry),))
    assert (later.id, encode(later)) == (FLAG.id, encode(FLAG))
    assert replace(later, weight=1).id != FLAG.id
    assert replace(later, files=(("/flag", replace(entry, colour="red")),)).id != FLAG.id


def test_an_identity_is_the_same_in_every_release():
    assert FLAG.id == "4d5571b2481b3b6c:file:/flag"
