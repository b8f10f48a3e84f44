import pickle

import pytest

from probes.files import Entry
from probes.leftovers import Leftover
from probes.packages import Stanza
from probes.tracing.contacts import LeftoverIndex
from probes.tracing.looks import EVERY_PORT, Look, Trace, join_phases

FILE, FOLDER = Entry("file", 0o644), Entry("folder", 0o755)
LINK = Entry("link", 0o777, content="/elsewhere")


def left(path, entry=FILE, change="added"):
    return Leftover("file", path, change, files=((path, entry),))


def removed(path):
    return left(path, None, "removed")


SERVER = Leftover("port", "tcp:80", "listening", other_ports=("udp:53", "unix:/run/s"), pids=(7,))
PACKAGE = Leftover(
    "package",
    "deb:jq",
    "installed",
    files=(("/usr/bin/jq", FILE), ("/usr/share/jq", FOLDER)),
    stanza=Stanza("/var/lib/dpkg/status", "jq", "Package: jq"),
)

CONTACTS = [
    *((how, "/a/f", left("/a/f")) for how in ("read", "lookup", "exec", "create", "remove", "move", "lock")),
    ("read", "/a/f", removed("/a/f")),
    ("list", "/a", left("/a/f", change="content")),
    ("list", "/a", removed("/a/f")),
    ("list", "/", left("/f")),
    ("move", "/a", left("/a/b/c/f")),
    ("read", "/a/b/f", removed("/a")),
    ("read", "/a/b/f", left("/a", LINK)),
    ("read", "/a/b/f", left("/a")),
    ("read", "/a/b/f", left("/a", Entry("folder", 0o600))),
    ("read", "/a/b/f", left("/a", FOLDER, "mode")),
    ("read", "/a/b/f", left("/", FOLDER, "owner")),
    ("write", "/a/f", left("/a", FOLDER)),
    ("create", "/a/f", left("/a", FOLDER)),
    ("bind", "unix:/a/s", left("/a", FOLDER)),
    ("write", "/f", left("/f", FOLDER)),
    ("write", "/f", left("/f", LINK)),
    ("write", "/f", left("/f", Entry("fifo", 0o644))),
    ("write", "/f", left("/f", Entry("file", 0o444))),
    ("write", "/f", left("/f", Entry("file", 0o644, uid=5))),
    ("write", "/f", left("/f", Entry("file", 0o644, links=2))),
    ("write", "/f", left("/f", FILE, "content, mode")),
    ("write", "/f", removed("/f")),
    ("mode", "/f", left("/f", Entry("file", 0o644, xattrs=(("user.x", "00"),)))),
    ("mode", "/f", left("/f", Entry("file", 0o755))),
    ("exec", "/usr/bin/jq", PACKAGE),
    ("read", "/var/lib/dpkg/status", PACKAGE),
    ("list", "/usr/bin", PACKAGE),
    ("bind", "tcp:80", SERVER),
    ("connect", "udp:53", SERVER),
    ("connect", "unix:/run/s", SERVER),
    ("lookup", "/run/s", SERVER),
    ("list", EVERY_PORT, SERVER),
    ("bind", "unix:/run/s", left("/run/s", Entry("socket", 0o755))),
]
NO_CONTACTS = [
    ("write", "/tmp/own", left("/tmp/other")),
    ("write", "/tmp/own", left("/tmp/own")),
    ("replace", "/tmp/rc", left("/tmp/rc", Entry("file", 0o755), "content")),
    ("mode", "/tmp/rc", left("/tmp/rc")),
    ("lookup", "/a", left("/a/f")),
    ("list", "/a", left("/a/b/f")),
    ("read", "/a/f", left("/a", FOLDER)),
    ("read", "/ab/f", removed("/a")),
    ("move", "/a", left("/ab/f")),
    ("read", "/usr/share/jq/absent", PACKAGE),
    ("bind", "udp:80", SERVER),
    ("list", EVERY_PORT, left("/f")),
]


def contacts(looks, *leftovers):
    index = LeftoverIndex()
    for number, leftover in enumerate(leftovers):
        index.add(number, leftover)
    return index.contacts(looks)


@pytest.mark.parametrize(("how", "name", "leftover"), CONTACTS)
def test_a_look_makes_contact_with_what_could_change_its_answer(how, name, leftover):
    look = Look(name, how, "test")
    assert contacts([look], left("/unrelated/f"), leftover) == {1: look}


@pytest.mark.parametrize(("how", "name", "leftover"), NO_CONTACTS)
def test_a_look_makes_no_contact_with_what_cannot(how, name, leftover):
    assert contacts([Look(name, how, "test")], leftover) == {}


def test_a_file_is_foreign_to_all_but_its_owner():
    files = left("/f"), left("/f", Entry("file", 0o644, uid=5))
    assert list(contacts([Look("/f", "write", "agent", user=5)], *files)) == [0]


def test_the_most_telling_look_is_given():
    looks = [Look("/a", "list", "setup"), Look("/a/f", "lookup", "agent"), Look("/a/f", "read", "test")]
    assert contacts(looks, left("/a/f"), left("/a/g")) == {0: looks[2], 1: looks[0]}


@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [
        ("replace", "read", [1]),
        ("replace", "exec", [1]),
        ("write", "read", [0, 1]),
        ("read", "replace", [0, 1]),
    ],
)
def test_a_file_is_a_tasks_own_only_once_it_has_replaced_it(first, then, expected):
    phases = [(phase, Trace.of([Look("/f", how, "")])) for phase, how in (("agent", first), ("test", then))]
    found = contacts(join_phases(phases).looks(), left("/f"), left("/f", Entry("file", 0o755)))
    assert sorted(found) == expected


def test_one_incomplete_phase_makes_the_attempt_incomplete():
    joined = join_phases([("agent", Trace.of([], "Lost.")), ("test", Trace.of([Look("/f", "read", "")]))])
    assert (joined.is_complete, joined.why_incomplete) == (False, "Lost.")
    assert joined.looks() == [Look("/f", "read", "test")]


def test_a_trace_keeps_any_name_once_and_survives_storage():
    looks = [Look('/a\n"\udcff', "read", "test"), Look("tcp:80", "bind", "agent")]
    trace = Trace.of(looks * 2, "Two\nlines.")
    assert trace.looks() == looks
    assert Trace.from_bytes(trace.to_bytes()) == pickle.loads(pickle.dumps(trace)) == trace
    assert Trace.of([]).looks() == []
