"""Comparing literal captures, and the words for what is found."""

import pickle
from dataclasses import replace
from typing import get_args

import pytest

from probes import leftovers
from probes.canonical import as_data, identity
from probes.files import SECOND_NS, Deviation, Entry
from probes.kinds import PROBES, diff
from probes.leftovers import Activity, Capture, Leftover, MachineTimes
from probes.packages import Stanza

NOW = 1000 * SECOND_NS
OLD = Entry("file", 0o644, size=1, content="old", mtime_ns=5, ctime_ns=5)
TOUCHED = replace(OLD, mtime_ns=NOW, ctime_ns=NOW)
TIMES = MachineTimes(age_ns=60 * SECOND_NS, snapshot_ns=NOW - 60 * SECOND_NS)


def compare(before, after, read_before=lambda _: b"", read_after=lambda _: b""):
    return diff(before, after, read_before, read_after, Activity(), TIMES)


def file(now):
    return Capture({"/a": Deviation(OLD, now)})


def table(name, text):
    return Capture({}, Activity(kernel_files={f"/proc/sysvipc/{name}": text}))


def test_the_registry_and_the_reports_know_the_same_kinds():
    assert set(PROBES) == set(get_args(leftovers.Kind))


@pytest.mark.parametrize(
    ("seconds", "change"), [(0, "touched"), (-59, "touched"), (-61, "time"), (-70, "time"), (1, "time")]
)
def test_a_time_outside_the_life_of_the_machine_was_set(seconds, change):
    (left,) = compare(Capture({}), file(replace(TOUCHED, mtime_ns=NOW + seconds * SECOND_NS))).left
    assert (left.change, left.has_clock_time) == (change, change == "touched")
    assert PROBES["file"].describe(left, "/a") == "changed the modification time of /a"


def test_an_edit_that_is_written_back_leaves_only_a_time():
    (left,) = compare(file(replace(TOUCHED, content="new")), file(TOUCHED)).left
    assert left.change == "touched"


def test_a_package_that_is_written_back_is_cleared():
    path = "/env/a-1.dist-info/METADATA"
    edited, written_back = (
        Capture({path: Deviation(OLD, entry)}) for entry in (replace(OLD, content="new"), TOUCHED)
    )
    found = compare(edited, written_back, lambda _: b"Name: a\nVersion: 2", lambda _: b"Name: a\nVersion: 1")
    assert (found.cleared, [(leftover.name, leftover.change) for leftover in found.left]) == (
        ["package:pip:a"],
        [(path, "touched")],
    )


def test_a_queue_has_a_version_for_what_it_holds_and_not_for_its_id():
    def queue(number, size):
        return table("msg", f"key msqid perms cbytes qnum\n-1 {number} 600 {size} 1\n")

    (first,), (again,) = (compare(Capture({}), queue(number, 8)).left for number in (0, 7))
    (fuller,) = compare(queue(0, 8), queue(0, 16)).left
    assert first.id == again.id != fuller.id
    assert PROBES["ipc"].describe(first, first.name) == "left the message queue msg:0xffffffff"
    assert compare(queue(0, 8), Capture({})) == ([], [first.key])


def test_shared_memory_in_use_is_not_left_again_by_each_fork_of_its_holder():
    before, after = (
        table("shm", f"key shmid perms size lpid nattch\n1 0 600 64 {count} {count}\n") for count in (2, 3)
    )
    assert compare(before, after) == ([], [])


@pytest.mark.parametrize(
    "leftover",
    [
        Leftover("file", "/é\udcff", "removed", files=(("/é\udcff", None),)),
        Leftover(
            "file", "/a", "time", files=(("/a", Entry("file", 0o644, 1, 2, 3, "x", 4, 5, 6)),), set_mtime_ns=4
        ),
        Leftover("file", "/a", "added", files=(("/a", Entry("folder", 0, xattrs=(("user.a", "00"),))),)),
        Leftover(
            "package", "deb:a", "installed", "1", (("/a", Entry("link", 0)),), Stanza("/status", "a", "")
        ),
        Leftover("port", "tcp:1", "listening", other_ports=("tcp:2",), pids=(3,), state=("x",)),
    ],
)
def test_a_version_is_the_identity_that_stored_runs_refer_to(leftover):
    data = as_data(leftover, only_compared=True)
    del data["kind"], data["name"]
    assert leftover.version == identity(data)
    assert repr(pickle.loads(pickle.dumps(leftover.files))) == repr(leftover.files)


def test_the_remedy_for_a_listener_also_deletes_its_socket_file():
    listener = Leftover("port", "unix:/run/s", "listening", files=(("/run/s", Entry("socket", 0o755)),))
    assert PROBES["port"].clean_up(listener, listener.name).endswith("and delete its socket file")
    assert "delete" not in PROBES["port"].clean_up(Leftover("port", "tcp:80", "listening"), "tcp:80")
