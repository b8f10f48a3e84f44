"""Real programs see another day and another number of CPUs, and nothing else about them changes."""

import os
import time

import pytest

from probes.pretending.pretender import Pretence
from tests.machines.kinds import Driver

DAY = 86_400
WAITS = """\
import multiprocessing, queue, threading, time
threading.Event().wait(0.01)
lock = multiprocessing.Lock()
lock.acquire()
print(lock.acquire(timeout=0.01))
"""


def printed(driver, script, **pretence):
    command = driver.command(script, timeout=60)._replace(trace=True, pretence=Pretence(**pretence))
    done = driver.machine.run(command)
    assert (done.exit_status, done.timed_out) == (0, False), done.output
    return done.output.decode().split()


@pytest.mark.parametrize("days", [400, -400, 0])
def test_the_clock_moves_for_every_program_and_for_the_files_that_they_write(traced, days):
    readers = ["date +%s", "(sh -c 'date +%s' &) | cat", "echo > new; stat -c %Y new"]
    if traced.has_python:
        readers.append(
            "python3 -c 'import os, time; print(int(time.time()), int(os.stat(os.curdir).st_mtime))'"
        )
    with Driver(traced) as driver:
        began = int(time.time()) - 1
        seen = printed(driver, "; ".join(readers), clock_seconds=days * DAY)
        assert len(seen) >= len(readers)
        assert all(began <= int(moment) - days * DAY <= time.time() for moment in seen)
        assert began <= int(driver.sh("date +%s")) <= time.time()


def test_a_file_of_the_image_keeps_its_time(traced):
    with Driver(traced) as driver:
        script = "stat -L -c %Y /bin/sh"
        assert printed(driver, script, clock_seconds=400 * DAY) == [driver.sh(script)]


def test_a_wait_until_a_moment_does_not_last_until_the_moved_date(traced):
    script = f"python3 -c '{WAITS}'" if traced.has_python else "timeout 0.1 sleep 9 || echo False"
    with Driver(traced) as driver:
        assert printed(driver, script, clock_seconds=400 * DAY)[-1] == "False"


@pytest.mark.parametrize("count", [1, 64, 0])
def test_every_way_to_count_cpus_gives_the_same_answer(traced, count):
    ways = ["nproc", "grep -c ^processor /proc/cpuinfo"]
    if traced.has_python:
        ways += ["getconf _NPROCESSORS_ONLN", "python3 -c 'import os; print(os.cpu_count())'"]
    with Driver(traced) as driver:
        expected = str(count or len(os.sched_getaffinity(0)))
        assert printed(driver, "; ".join(ways), cpu_count=count) == [expected] * len(ways)


def test_a_program_that_pins_itself_sees_only_those_cpus(traced):
    with Driver(traced) as driver:
        assert printed(driver, "taskset 1 nproc", cpu_count=64) == ["1"]
