"""Two tasks that only read a file can still collide through a lock on it, so each lock is a look."""

import os
from contextlib import closing

import pytest

from auditor.machines.contract import Command
from auditor.machines.host.machine import HostMachine
from auditor.machines.host.notes import HostNotes
from tests.machines.kinds import Driver, opened
from tests.tracing.driving import looks_of, run_traced
from tests.tracing.ways import python

COMMANDS = ["F_GETLK", "F_SETLK", "F_SETLKW", "F_OFD_GETLK", "F_OFD_SETLK", "F_OFD_SETLKW"]
# A `struct flock` of zeros asks for a read lock on the whole file.
LOCKS = python(f"""import fcntl
def file(name):
    open(name, "w").close()
    return open(name)
fcntl.flock(file("flock"), fcntl.LOCK_EX)
for name in {COMMANDS}:
    fcntl.fcntl(file(name), getattr(fcntl, name), bytes(32))
for name in ("F_GETFL", "F_SETFD", "F_DUPFD"):
    fcntl.fcntl(file(name), getattr(fcntl, name), 0)
""")


def locked_files(done):
    assert done.exit_status == 0, done.output
    return [os.path.basename(look.name) for look in looks_of(done) if look.how == "lock"]


def test_every_kind_of_lock_is_a_look_and_no_other_use_of_fcntl():
    with opened("local", trace=True) as snapshot, Driver(snapshot) as driver:
        assert locked_files(run_traced(driver, LOCKS)) == ["flock", *COMMANDS]


@pytest.mark.parametrize("method", ["supervisor", "debugger"])
def test_the_same_holds_on_the_host(method, tmp_path):
    notes = HostNotes(tmp_path / "notes", str(tmp_path))
    notes.change_method(method)
    with closing(HostMachine(notes)) as machine:
        done = machine.run(Command(LOCKS, {}, str(tmp_path), 60, trace=True))
    assert locked_files(done) == ["flock", *COMMANDS]
