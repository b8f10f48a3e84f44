"""Tracing changes no result, and says where it cannot see or may have got in the way."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from auditor.agents.agent import Agent
from auditor.machines.contract import Counters
from auditor.model.lanes import Disturbed, Run
from auditor.model.suite import Phase, Task
from auditor.runners.attempt import AttemptRunner
from probes.files import Entry, Placement
from tests.machines.kinds import Driver, opened
from tests.needs import require
from tests.tracing.driving import names_of, run_traced
from tests.tracing.ways import python

RING_POLLED, RING_OPENAT, RING_EPOLL_CTL = 2, 18, 29
OWN_LISTENER = python(
    "code = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7FFF0000));"
    "libc.prctl(38, 1, 0, 0, 0); call = 317 if os.uname().machine == 'x86_64' else 277;"
    "assert libc.syscall(call, 1, 8, struct.pack('HP', 1, ctypes.addressof(code))) > 0"
)
# It ends at the first call that a signal makes fail.
UNDER_A_TIMER = python(
    "import signal; signal.signal(14, lambda *_: 0); signal.setitimer(0, 2e-4, 2e-4)\n"
    "try: [os.stat('/') for _ in range(20_000)]\n"
    "finally: signal.setitimer(0, 0)"
)


@pytest.fixture
def driver(traced):
    with Driver(traced) as machine:
        yield machine


with_python = pytest.mark.parametrize("traced", ["local", "docker_debian"], indirect=True)


def perform(driver, test, solution="", is_traced=True):
    task = Task(id="task", solution=Phase(script=solution), test=Phase(script=test))
    return AttemptRunner(driver.snapshot, None, driver.machine, Counters(), task, Agent()).perform(
        Run(task.id, "arm"), is_traced
    )


def test_tracing_is_off_unless_asked_for():
    with opened("local") as snapshot, Driver(snapshot) as driver:
        assert (snapshot.can_trace, snapshot.why_untraced) == (False, "tracing is turned off")
        assert run_traced(driver, "true").trace is None
        assert perform(driver, "true").trace is None


def test_an_attempt_has_the_looks_of_its_phases_and_none_of_ours(driver):
    driver.sh("cat /by-a-reset; true")
    driver.machine.write([Placement("/tmp/uploaded", Entry("file", 0o644), b"")])
    driver.machine.capture()
    attempt = perform(driver, "grep ok /tmp/out && ! cat /tmp/b", "cat /tmp/a; echo ok > /tmp/out")
    assert (attempt.outcome, attempt.trace.is_complete) == ("pass", True)
    # The PATH has folders under /tmp too, if this project lies there.
    looks = [look for look in attempt.trace.looks() if not look.name.endswith(("/bin/cat", "/bin/grep"))]
    seen = {look[:3] for look in looks if look.name.startswith(("/tmp/", "/by-"))}
    assert seen == {
        ("/tmp/a", "read", "agent"),
        ("/tmp/out", "write", "agent"),
        ("/tmp/out", "replace", "agent"),
        ("/tmp/out", "mode", "test"),
        ("/tmp/b", "read", "test"),
    }


def test_a_job_that_ends_does_not_make_the_shell_miss_a_file(driver):
    done = run_traced(driver, "for i in $(seq 400); do true & [ -d / ] || echo missed; done; wait")
    assert (done.output, done.disturbance) == (b"", None)


def test_a_daemon_outlives_its_task_and_looks_on_behalf_of_the_next(driver):
    run_traced(
        driver, "mkfifo in out; while read x < in; do echo y > /tmp/kept; cat /tmp/x > out 2>&1; done &"
    )
    trace = perform(driver, "echo > in; grep No out && cat /tmp/kept").trace
    assert {("/tmp/x", "read"), ("/tmp/kept", "read")} <= {look[:2] for look in trace.looks()}
    assert trace.is_complete


def test_a_timeout_ends_the_foreground_and_spares_a_daemon(driver):
    done = run_traced(driver, "sleep 77 & while :; do [ -e /spinning ]; done", timeout=1)
    assert done.timed_out and "/spinning" in names_of(done)
    assert driver.commands() == ["sleep 77"]


def test_a_process_that_waits_for_the_tracer_is_busy(driver):
    run_traced(driver, "while :; do [ -e /spinning ]; done &")
    assert all(process.busy for _ in range(20) for process in driver.machine.activity().processes)


def test_a_command_that_kills_everything_is_traced_to_its_end(driver):
    assert "/after" in names_of(run_traced(driver, "kill -9 -1; [ -e /after ]"))
    assert "/later" in names_of(run_traced(driver, "[ -e /later ]"))


def test_no_trace_is_complete_beside_an_untraced_service(driver):
    driver.sh("sleep 77 &")
    assert "is not traced" in run_traced(driver, "true").trace.why_incomplete
    driver.machine.kill([process.pid for process in driver.machine.activity().processes])
    assert run_traced(driver, "true").trace.is_complete


@with_python
def test_a_setuid_program_keeps_its_rights(driver):
    if driver.snapshot.owner[0]:
        pytest.skip("without root there is no second user")
    as_nobody = python("os.setuid(65534); os.execv('/usr/local/own-id', ['id', '-u'])")
    done = run_traced(driver, f"cp /usr/bin/id /usr/local/own-id; chmod 4755 /usr/local/own-id; {as_nobody}")
    assert done.output == b"0\n" and "/usr/local/own-id" in names_of(done)


@with_python
def test_a_write_that_its_user_may_not_make_is_a_look(driver):
    if driver.snapshot.owner[0]:
        pytest.skip("without root there is no second user")
    done = run_traced(driver, python("os.setuid(65534); open('/tmp/own', 'w'); open('/etc/new', 'w')"))
    assert {look[:2] + look[3:] for look in done.trace.looks() if look.name in ("/tmp/own", "/etc/new")} == {
        ("/tmp/own", "write", 65534),
        ("/tmp/own", "replace", 65534),
        ("/etc/new", "write", 65534),
        ("/etc/new", "lookup", 0),
    }


def use_ring(driver, code, flags=0):
    """`submit` hands the kernel one request with no arguments."""
    setup = (
        f"import mmap; params = ctypes.create_string_buffer(struct.pack('8xI', {flags}), 120)\n"
        "ring = libc.syscall(425, 1, params); print(ring, flush=True)\n"
        "def submit(operation):\n"
        "  mmap.mmap(ring, 64, offset=0x10000000)[0] = operation\n"
        "  mmap.mmap(ring, 64)[struct.unpack_from('I', params, 44)[0]] += 1\n"
        "  assert libc.syscall(426, ring, 1, 0, 0, None, None) == 1\n"
    )
    done = run_traced(driver, python(setup + code))
    if done.output.startswith(b"-1\n"):
        pytest.skip("the engine or the kernel refuses io_uring")
    assert done.exit_status == 0, done.output
    return done.trace


@with_python
def test_a_ring_that_only_waits_for_events_leaves_the_trace_complete(driver):
    assert use_ring(driver, f"submit({RING_EPOLL_CTL})").why_incomplete == ""


@with_python
def test_a_ring_that_the_kernel_polls_leaves_the_trace_incomplete(driver):
    assert "io_uring" in use_ring(driver, "", RING_POLLED).why_incomplete


@with_python
def test_a_ring_that_opens_files_leaves_traces_incomplete_while_its_process_lives(driver):
    assert "io_uring" in use_ring(driver, f"submit({RING_OPENAT}); os.fork() or libc.pause()").why_incomplete
    assert "io_uring" in run_traced(driver, "true").trace.why_incomplete


@pytest.mark.parametrize("traced", ["local"], indirect=True)
def test_nodes_trace_is_complete_and_shows_what_it_read(driver):
    require(shutil.which("node"), "Node is not installed")
    done = run_traced(driver, """node -e 'require("fs").readFile("/for-node", () => console.log("done"))'""")
    assert done.output == b"done\n" and "/for-node" in names_of(done)


@with_python
def test_a_task_with_its_own_listener_gives_no_attempt_and_passes_untraced(driver):
    with pytest.raises(Disturbed, match="seccomp listener"):
        perform(driver, OWN_LISTENER)
    untraced = perform(driver, OWN_LISTENER, is_traced=False)
    assert (untraced.outcome, untraced.trace) == ("pass", None)


@with_python
def test_a_task_that_fails_by_an_interrupted_call_is_never_blamed(driver):
    try:
        attempt = perform(driver, UNDER_A_TIMER)
    except Disturbed as disturbed:
        assert "A signal interrupted" in disturbed.why
        attempt = perform(driver, UNDER_A_TIMER, is_traced=False)
    assert attempt.outcome == "pass"


def test_a_traced_command_has_the_rights_and_descriptors_of_an_untraced_one(driver):
    script = (
        "id; ls /proc/self/fd; cat /proc/self/cgroup | grep -v memory; ls -l /proc/self/ns | cut -d'>' -f2;"
        "grep -E '^(Cap|NoNewPrivs|Seccomp:|SigIgn|SigBlk)' /proc/self/status; unshare -U true; echo $?"
    )
    # The engine's seccomp profile, or the local machine's, is what refuses the new namespace.
    for user in (None, "nobody"):
        traced, plain = run_traced(driver, script, user=user), driver.run(script, user=user)
        assert traced.output == plain.output and b"not permitted" in traced.output


def test_an_unknown_user_fails_as_it_does_untraced(driver):
    traced, plain = run_traced(driver, "true", user="no-one"), driver.run("true", user="no-one")
    assert traced.exit_status == plain.exit_status
    assert traced.trace.is_complete == (plain.exit_status == 0)


def test_an_attempt_is_no_evidence_once_its_supervisor_has_died(driver):
    # A machine's supervisor is the one descendant of ours that holds a listener, while a daemon lives.
    run_traced(driver, "sleep 77 &")
    (supervisor,) = filter(holds_listener, psutil.Process().children(recursive=True))
    supervisor.kill()
    attempt = perform(driver, "cat /etc/passwd")
    assert (attempt.void, attempt.cause, attempt.trace.is_complete) == (True, "machine_died", False)


def holds_listener(process):
    with suppress(OSError):
        return any("seccomp" in os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir())
    return False
