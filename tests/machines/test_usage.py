"""Each command on a local machine has its own peak of memory, under this host's real cgroups."""

import os
import sys

import pytest

from auditor.model.suite import Limits
from tests.machines.kinds import Driver, opened
from tests.needs import require

MIB = 1 << 20


@pytest.fixture(scope="module")
def snapshot():
    with opened("local", limits=Limits(memory=256 * MIB)) as made:
        require(made.limits["memory"].enforced, "the host offers no cgroup")
        yield made


@pytest.fixture
def machine(snapshot):
    with Driver(snapshot) as driver:
        yield driver


def peak(machine, script):
    done = machine.run(script)
    assert done.exit_status == 0, done.output
    return done.counters.peak_memory_bytes / MIB


@pytest.mark.parametrize(
    "script", ["dd if=/dev/zero of=/dev/null bs=100M count=1", "head -c 100M /dev/zero >f"]
)
def test_a_later_command_does_not_inherit_a_peak(machine, script):
    assert peak(machine, script) > 100
    assert peak(machine, "true") < 20


def test_memory_that_an_earlier_command_still_holds_is_counted(machine):
    machine.sh("head -c 60M /dev/zero >/dev/shm/held")
    assert 95 < peak(machine, "dd if=/dev/zero of=/dev/null bs=40M count=1") < 120


def test_a_daemon_that_grows_for_a_moment_is_counted(machine):
    daemon = "open('ask').read(); b'x' * (100 << 20); open('answer', 'w')"
    machine.sh(f'mkfifo ask answer; {sys.executable} -S -c "{daemon}" &')
    assert peak(machine, ": >ask; cat answer") > 95
    assert peak(machine, "true") < 30


def test_kills_add_up_and_ended_commands_leave_no_cgroup(machine):
    scripts = ("tail /dev/zero", "true", "tail /dev/zero", "true")
    assert [machine.run(script).counters.oom_kills for script in scripts] == [1, 1, 2, 2]
    assert len(next(os.walk(machine.machine.cgroup.whole.folders["memory"]))[1]) == 1
