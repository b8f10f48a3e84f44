"""The host's second way of tracing sees what the first does, and changes no result."""

import os
from contextlib import closing

import pytest

from auditor.machines.contract import Command
from auditor.machines.host.machine import HostMachine
from auditor.machines.host.notes import HostNotes
from tests.tracing.driving import names_of
from tests.tracing.ways import python


@pytest.fixture
def run(tmp_path):
    notes = HostNotes(tmp_path / "notes", str(tmp_path))
    notes.change_method("debugger")
    with closing(HostMachine(notes)) as machine:
        yield lambda script, timeout=60: machine.run(
            Command(script, {}, os.fspath(tmp_path), timeout, trace=True)
        )


def test_it_follows_children_and_threads(run):
    in_thread = python("import threading; threading.Thread(target=os.access, args=('/by-thread', 0)).start()")
    done = run(f"(cat /by-child) & {in_thread}; wait; exit 7")
    assert (done.exit_status, done.disturbance) == (7, None)
    assert {"/by-child", "/by-thread"} <= names_of(done)


def test_signals_arrive_and_job_control_works(run):
    done = run(
        python(
            "import signal; signal.signal(10, lambda *_: print('handled', flush=True))\n"
            "os.kill(os.getpid(), 10)\n"
            "child = os.fork() or os.kill(os.getpid(), signal.SIGSTOP) or os._exit(3)\n"
            "print(os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])); os.kill(child, signal.SIGCONT)\n"
            "print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))"
        )
        + "; kill -TERM $$"
    )
    assert (done.exit_status, done.output) == (143, b"handled\nTrue\n3\n")


def test_a_command_that_times_out_has_its_trace(run):
    done = run("[ -e /before-it-hung ]; sleep 600", timeout=3)
    assert done.timed_out and "/before-it-hung" in names_of(done)


def test_it_gives_way_to_a_debugger_of_the_commands_own(run):
    traces_itself = python("assert libc.ptrace(0, 0, None, None) == 0")
    assert "debugger of its own" in run(traces_itself).disturbance.why
    again = run(traces_itself)
    assert (again.exit_status, again.disturbance, again.outside) == (0, None, ("untraced",))
