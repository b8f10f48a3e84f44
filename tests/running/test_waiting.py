"""The long wait: jobs are waited for, and servers, steady loops and inert processes are not."""

import shutil

import pytest

import auditor
from auditor.runners.waiting import Waited, wait_for_processes
from probes.threads import parse_thread
from tests.machines.kinds import Driver, opened
from tests.needs import require

PYTHON = "/usr/bin/python3 -S -c"
SETTLED_IN_ANY_IMAGE = (
    "sleep 600",
    "sleep infinity",
    "sh -c 'sleep 700'",
    "flock /tmp/lock sleep 800",
    "touch /tmp/log; tail -f /tmp/log",
    "mkfifo /tmp/fifo; (read line < /tmp/fifo; touch /tmp/never)",
    "while :; do date > /tmp/beat; sleep 0.3; done",
)
SETTLED_ON_THE_HOST = (
    "redis-server --port 6399 --save '' --daemonize yes",
    "timeout -s KILL 900 tail -f /dev/null",
    "(timeout 900 redis-server --port 6398 --save ''; true)",
    "tmux -S /tmp/idle new-session -d",
    "tmux -S /tmp/asleep new-session -d 'sleep 900'",
    f"{PYTHON} 'import signal; signal.pause()'",
    f"{PYTHON} 'import time\nwhile True: time.sleep(0.2)'",
    f"{PYTHON} 'import select, socket; select.select([socket.create_server((\"\", 0))], [], [], 9999)'",
    "node -e 'setInterval(() => {}, 200)'",
)


@pytest.fixture(scope="module", params=["local", "docker_debian", "portable_busybox"])
def snapshot(request):
    kind, _, image = request.param.partition("_")
    spec = {"image": request.getfixturevalue(f"{image}_image")} if image else {}
    with opened(request.param, trace=kind == "local", **spec) as made:
        yield made


@pytest.fixture(scope="module")
def local():
    for program in ("/usr/bin/python3", "redis-server", "tmux", "node"):
        require(shutil.which(program), program)
    with opened("local", trace=True) as made:
        yield made


def in_background(snapshot, scripts, **options):
    """Returns what the wait found, and whether /tmp/late then exists."""
    with Driver(snapshot) as driver:
        before = driver.machine.activity()
        for script in scripts:
            driver.machine.run(driver.command(f"{script} > /dev/null 2>&1 &")._replace(trace=True))
        waited = wait_for_processes(driver.machine, before, "long", **options)
        return waited, bool(driver.machine.read(["/tmp/late"]))


def test_inert_processes_and_loops_are_no_jobs(snapshot):
    assert in_background(snapshot, SETTLED_IN_ANY_IMAGE, limit=12)[0].waiting_jobs == ()


def test_the_servers_and_loops_of_ordinary_suites_are_no_jobs(local):
    assert in_background(local, SETTLED_ON_THE_HOST, limit=12)[0].waiting_jobs == ()


def test_a_job_beside_a_loop_is_waited_for(snapshot):
    script = "(while :; do sleep 0.2; done & sleep 4; touch /tmp/late; wait)"
    assert in_background(snapshot, [script]) == (Waited(has_job_ended=True), True)


@pytest.mark.parametrize(
    "script",
    [
        "tmux -S /tmp/job new-session -d 'sleep 3; touch /tmp/late; exec sh'",
        "(for round in 1 2 3 4; do sleep 0.2; done; sleep 3; touch /tmp/late)",
        """node -e 'setTimeout(() => require("fs").writeFileSync("/tmp/late", ""), 3000)'""",
        "(timeout 3 tail -f /dev/null; touch /tmp/late)",
        "(for round in $(seq 20); do sleep 0.2; done; touch /tmp/late)",
        "(n=0; while :; do sleep 0.2; [ $((n += 1)) = 20 ] && break; done; touch /tmp/late; exec sleep 600)",
        f'{PYTHON} \'import time\nfor _ in range(20): time.sleep(0.2)\nopen("/tmp/late", "w")\'',
        "(timeout 3 sh -c 'while :; do :; done'; touch /tmp/late)",
    ],
)
def test_a_job_is_waited_for(local, script):
    assert in_background(local, [script]) == (Waited(has_job_ended=True), True)


def test_a_loop_is_watched_to_the_limit_only_once_and_a_plainly_endless_one_never(local):
    """Nothing ends these loops, so with the larger limit this test would hang if either were watched."""
    lasting, loops = set(), ["until false; do sleep 0.2; done", "while sleep 0.3; do :; done"]
    assert in_background(local, loops, limit=6, lasting_loops=lasting)[0].waiting_jobs == ()
    assert {command for command, _ in lasting} == {"sleep 0.2"}
    assert in_background(local, loops, limit=10000, lasting_loops=lasting)[0].waiting_jobs == ()


def test_a_job_that_outlasts_the_limit_is_named(snapshot):
    waited, _ = in_background(snapshot, ["sh -c 'while :; do :; done'", "sleep 600"], limit=1.5)
    assert waited.waiting_jobs == ("sh -c while :; do :; done",)


@pytest.mark.parametrize(
    "script",
    [
        "sh -c 'sleep 20000; true'",
        f"{PYTHON} 'import time; time.sleep(20000)'",
        f"{PYTHON} 'import threading; threading.Event().wait(20000)'",
    ],
)
def test_a_job_that_cannot_end_within_the_limit_is_named_without_waiting(local, script):
    (job,) = in_background(local, [script], limit=10000)[0].waiting_jobs
    assert "20000" in job


@pytest.mark.parametrize(
    ("wchan", "state"), [("do_wait", "blocked"), ("hrtimer_nanosleep", "timed"), ("ep_poll", "unknown")]
)
def test_less_is_known_where_a_system_call_cannot_be_read(wchan, state):
    assert parse_thread(7, ["Name:\tjob\nState:\tS (sleeping)\n", "", wchan], "x86_64").state == state


def audit_of_job(folder, seconds, reset=""):
    (folder / "audit.toml").write_text(f"""
        [machine]
        {reset}
        [[task]]
        id = "starts"
        solution = "(sleep {seconds}; touch /tmp/late) > /dev/null 2>&1 & echo $! > /tmp/job"
        test = "true"
        [[task]]
        id = "reads"
        test = "! test -e /tmp/late"
    """)
    return auditor.order(auditor.load_suite(folder / "audit.toml"), auditor.Options(), out=folder / "run")


def test_a_job_that_was_not_seen_to_end_keeps_the_verdict_open(tmp_path):
    report = audit_of_job(tmp_path, 600)
    assert report.verdict == "inconclusive"
    assert any("starts left a job that was still waiting" in reason for reason in report.reasons)


def test_a_job_that_the_reset_kills_does_not_act(tmp_path):
    reset = 'reset = "test ! -e /tmp/job || kill $(cat /tmp/job); rm -f /tmp/job"'
    report = audit_of_job(tmp_path, 2, reset)
    assert report.verdict == "clean"
    assert "/tmp/late" not in [leftover.name for leftover in report.leftovers]
