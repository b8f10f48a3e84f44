"""Each kind of remedy is followed to the letter, and `replay --on` then says that the finding is gone."""

import pytest

from tests.harnesses.suites import shell_harness
from tests.mending.suites import RESET, flag_suite, suite

FRESH = 'protocol = "fresh"\n'
MOUNT = '[machine]\nmounts = [{ target = "/cache" }]\n'
IN_CACHE = {"writes": "touch /cache/flag", "reads": "test ! -e /cache/flag"}
HOLDS, NEEDS = "touch /tmp/lock; sleep 0.25; rm /tmp/lock", "sleep 0.1; test ! -e /tmp/lock"
TWO_AT_ONCE = 'protocol = "reused"\nconcurrency = 2\n'
DAMAGING = '[machine]\nsetup = "touch /tmp/data"\nreset = "rm -f /tmp/data"\n'
NEEDS_DATA = {"reads": "test -e /tmp/data"}
# No probe sees when a folder was last read.
UNSEEN = {"writes": "touch -a -d @1 /opt/dir", "reads": "test $(stat -c %X /opt/dir) != 1"}
WITH_FOLDER = 'protocol = "reused"\n[machine]\nsetup = "mkdir -p /opt/dir"\n'
IN_MEMORY = {"sets": "mode=strict", "reads": 'test -z "$mode"'}
ANEW_FOR_EACH_TASK = {task: f"({script})" for task, script in IN_MEMORY.items()}
FILLS = dict.fromkeys("abcd", "used=x$used; test ${#used} -lt 3")
ON_THE_HOST = {"top": '[[shared]]\nname = "db"\nreset = ": > db"\ndump = "cat db"', "keys": 'on = "host"'}
IN_DATABASE = {"writes": "echo row >> db", "reads": "test ! -s db"}

# The leaky suite, its remedy, and a mended suite for each way that the remedy offers.
CASES = {
    "reset": (
        flag_suite(),
        "Use a new machine for every attempt, or make the reset delete /tmp/flag.",
        [flag_suite(FRESH + RESET), flag_suite('[machine]\nreset = "rm -rf ./* /tmp/flag"\n')],
    ),
    "fresh already": (
        flag_suite(""),
        "Keep giving each task a new machine, which stops this. "
        "Before you reuse a machine, delete /tmp/flag between tasks.",
        [flag_suite('[machine]\nreset = "rm -f /tmp/flag"\n')],
    ),
    "mount": (
        suite(MOUNT, **IN_CACHE),
        "A new machine does not stop this. Give every attempt its own copy of what machines share, "
        "or delete /cache/flag as each task's `setup` begins.",
        [
            suite('[machine]\nsetup = "mkdir /cache"\n', **IN_CACHE),
            suite(MOUNT, **IN_CACHE).replace("test =", 'setup = "rm -f /cache/flag"\ntest ='),
        ],
    ),
    "overlap": (
        suite(TWO_AT_ONCE, a=HOLDS, b=NEEDS),
        "Give each task its own /tmp/lock, give each a machine of its own, or run them one at a time.",
        [
            suite(TWO_AT_ONCE, a=HOLDS.replace("lock", "a"), b=NEEDS.replace("lock", "b")),
            suite(f"{FRESH}concurrency = 2\n", a=HOLDS, b=NEEDS),
            suite('protocol = "reused"\n', a=HOLDS, b=NEEDS),
        ],
    ),
    "harmful reset": (
        suite(DAMAGING, **NEEDS_DATA),
        "Make the reset leave the machine as `setup` did, or use a new machine for every attempt.",
        [suite(DAMAGING.replace("rm -f", "touch"), **NEEDS_DATA), suite(FRESH + DAMAGING, **NEEDS_DATA)],
    ),
    "unseen": (
        suite(WITH_FOLDER, **UNSEEN),
        "Use a new machine for every attempt. To look for what carries it, replay with --shell.",
        [suite(WITH_FOLDER.replace("reused", "fresh"), **UNSEEN)],
    ),
    "memory": (
        shell_harness(IN_MEMORY),
        "Make sets undo what it changes, or start the harness anew for each task.",
        [shell_harness(IN_MEMORY | {"sets": "mode=strict; mode="}), shell_harness(ANEW_FOR_EACH_TASK)],
    ),
    "memory that fills": (
        shell_harness(FILLS),
        "Make the harness reset all that it keeps from one task to the next, "
        "or start the harness anew for each task.",
        [shell_harness({task: f"used=; {script}" for task, script in FILLS.items()})],
    ),
    "shared state": (
        shell_harness(IN_DATABASE, **ON_THE_HOST),
        "A new machine does not stop this. Give every attempt its own copy of what machines share, "
        "or reset db between attempts.",
        [shell_harness({task: f": > db; {script}" for task, script in IN_DATABASE.items()}, **ON_THE_HOST)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_remedy_ends_its_finding(case, run_suite, replay_on):
    leaky, remedy, mended_suites = CASES[case]
    _, report = run_suite(leaky)
    assert [cause["remedy"] for cause in report["causes"]] == [remedy]
    unmended = replay_on("run", leaky)
    assert (unmended.status, unmended.stdout.splitlines()[-1][:9]) == (1, "Not gone."), unmended
    for mended in mended_suites:
        done = replay_on("run", mended)
        assert (done.status, done.stdout.splitlines()[-1][:5]) == (0, "Gone."), (mended, done)
