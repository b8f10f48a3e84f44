"""Limits on Docker: enforced and read back, or said not to be, and each cause told apart by evidence."""

from pathlib import Path

import pytest

from auditor.errors import ProbeError
from auditor.machines.limits import MOST_PROCESSES
from auditor.model.suite import Limits
from tests.machines.kinds import Driver, opened

INFRA_SUITE = Path(__file__).parents[1] / "cases" / "infra.toml"
LIMITS = Limits(cpus=0.5, memory=64 << 20, memory_guaranteed=32 << 20, processes=40, disk=1 << 30)


def test_each_way_to_end_is_told_apart(run_suite, debian_image):
    done, report = run_suite(INFRA_SUITE.read_text(), "--trials", 1, "--image", debian_image, command="rerun")
    attempts = {attempt["task"]: attempt for attempt in report["attempts"]}
    assert {task: (attempt["outcome"], attempt["cause"]) for task, attempt in attempts.items()} == {
        "passes": ("pass", None),
        "wrong-answer": ("fail", None),
        "out-of-memory": ("infra", "oom"),
        "survives-oom": ("pass", None),
        "exits-137-itself": ("fail", None),
        "setup-breaks": ("infra", "setup_failed"),
        "test-hangs": ("infra", "test_timeout"),
        "slow-but-right": ("pass", None),
    }
    assert "for memory" in " ".join(attempts["survives-oom"]["notes"])
    assert "timed out" in " ".join(attempts["slow-but-right"]["notes"])
    score = report["scores"]["fresh"]
    assert (done.status, score["pass_rate"], score["pass_rate_dropping_infra"]) == (0, 0.375, 0.6)
    assert report["manifest"]["machines"][0]["limits"]["memory"]["enforced"]
    assert attempts["out-of-memory"]["usage"]["peak_memory_bytes"] > 100 << 20


def test_a_kill_or_a_refused_fork_does_not_taint_later_tasks(run_suite, busybox_image):
    tasks = {
        "hungry": "dd if=/dev/zero of=/dev/null bs=200M count=1",
        "wrong": "false",
        "forks": "(for i in $(seq 60); do sleep 1 & done); sleep 1.5; false",
        "wrong-too": "false",
    }
    text = f'[machine]\nimage = "{busybox_image}"\nmemory = "64M"\nprocesses = 40\n'
    text += "".join(f'[[task]]\nid = "{name}"\ntest = "{script}"\n' for name, script in tasks.items())
    _, report = run_suite(text, "--no-hunt")
    reused = [attempt for attempt in report["attempts"] if attempt["arm"] == "reused-forward"]
    assert [attempt["cause"] for attempt in reused] == ["oom", None, "pid_limit", None]
    assert len({attempt["machine"] for attempt in reused}) == 1
    assert report["findings"] == []


@pytest.fixture(scope="module", params=["docker", "portable"])
def limited(request, busybox_image):
    with opened(request.param, image=busybox_image, limits=LIMITS) as snapshot:
        yield snapshot


def test_a_limit_is_called_enforced_only_if_the_container_has_it(limited):
    said = limited.facts().limits
    assert set(said) == set(LIMITS.asked()) and all(limit.detail for limit in said.values())
    assert all(said[name].enforced for name in ("cpus", "memory", "processes"))
    with Driver(limited) as driver:
        guarantee = driver.run(
            "cat /sys/fs/cgroup/memory.low /sys/fs/cgroup/memory/memory.soft_limit_in_bytes"
        )
        assert said["memory_guaranteed"].enforced == (b"%d\n" % (32 << 20) in guarantee.output)
        assert said["disk"].enforced == (int(driver.sh("echo $(($(stat -f -c '%S * %b' /)))")) < 2 << 30)
        # Work for about a second of one CPU, however busy the host is.
        spent = driver.run("ulimit -t 1; while :; do :; done").counters
        assert spent.cpu_seconds > 0.5 and spent.throttled_seconds is not None


def test_a_fork_bomb_is_counted_and_the_machine_still_answers(limited):
    with Driver(limited) as driver:
        done = driver.run("while :; do (while sleep 1000 & do :; done); done", timeout=1)
        assert done.counters.refused_forks > 0


def test_processes_are_bounded_where_the_suite_sets_no_limit(busybox_image):
    with opened("docker", image=busybox_image) as snapshot, Driver(snapshot) as driver:
        assert driver.sh("cat $(find /sys/fs/cgroup/ -name pids.max)") == str(MOST_PROCESSES)


def test_a_task_that_deletes_the_tools_fails_the_portable_probe_and_is_never_called_clean(debian_image):
    with opened("portable", image=debian_image) as snapshot, Driver(snapshot) as driver:
        driver.sh("rm -rf /usr/bin")
        with pytest.raises(ProbeError):
            driver.machine.capture()
