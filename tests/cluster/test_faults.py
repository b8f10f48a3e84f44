"""Nodes, workers, the head and the audit itself are killed while a task stands at the gate."""

import os
import signal
from collections import Counter
from contextlib import closing

import docker

from tests.cluster.driving import AT_THE_GATE, GATE, findings_of, nodes_of
from tests.cluster.island import wait_for
from tests.engine import load_images

# A machine takes a whole node, so the two reused lanes go to different ones.
THREE_TASKS = f"""
[machine]
cpus = 2

[[task]]
id = "first"
solution = "touch note"
test = "true"

[[task]]
id = "slow"
solution = "{AT_THE_GATE}"
test = "true"

[[task]]
id = "last"
test = "TEST"
"""
QUICK_THEN_SLOW = f"""
[machine]
cpus = 2

[[task]]
id = "quick"
test = "true"

[[task]]
id = "slow"
solution = "{AT_THE_GATE}"
test = "true"
"""


def deaths(report):
    return [it for it in report["attempts"] if it["cause"] == "machine_died"]


def test_a_lost_node_costs_one_attempt_its_score_and_changes_no_finding(cluster):
    audit = cluster.start("order", THREE_TASKS.replace("TEST", "test ! -e note"))
    cluster.waiting(audit, cluster.nodes)
    cluster.second.kill()
    done, report = cluster.let_through(audit), audit.report()

    assert done.status == 1
    assert findings_of(report) == [("confirmed", "false_fail", ["first"], "last", ["/workspace/note"], False)]
    assert (report["flaky"], report["coverage"]) == ([], 1)
    (lost,) = deaths(report)
    assert (lost["task"], lost["reward"], nodes_of([lost])) == ("slow", 0, {cluster.second.short})
    assert {arm: it["infra"] for arm, it in report["scores"].items() if it["infra"]} == {lost["arm"]: 1}
    # The lane ran again from its start. The attempts that had a score keep it; the third gets its first.
    again = [(it["task"], it["outcome"]) for it in report["attempts"] if it["arm"] == "resumed"]
    assert len(again) == 2
    assert again[1] == ("slow", "pass")
    assert report["scores"][lost["arm"]]["pass_rate"] == (1 if lost["arm"] == "reused-forward" else 2) / 3
    cluster.wait_until_bare()


def test_a_lost_worker_is_replaced_and_the_audit_is_not_called_clean(cluster):
    audit = cluster.start("order", THREE_TASKS.replace("TEST", "true"))
    _, (doomed,) = cluster.waiting(audit, cluster.nodes)
    (worker,) = cluster.second.workers()
    worker.kill()
    wait_for(lambda: not doomed.is_running(), "the end of the lost worker's machine")
    cluster.waiting(audit, [cluster.second])
    done, report = cluster.let_through(audit), audit.report()

    assert (done.status, report["findings"], report["flaky"], report["coverage"]) == (3, [], [], 1)
    assert report["reasons"][0].startswith(
        f"Machines died when the worker on node {cluster.second.short} was"
    )
    assert all(f"{cluster.second.short} was lost" in it for it in report["reasons"])
    assert len(deaths(report)) == 1


def test_a_task_that_keeps_losing_its_worker_is_given_up_and_the_run_goes_on(cluster):
    audit = cluster.start("rerun", QUICK_THEN_SLOW, "--trials", "1", "--jobs", "1")
    killed = set()

    def kill_its_worker():
        for node in cluster.nodes:
            if waiting := set(node.in_machines(*GATE)) - killed:
                killed.update(waiting)
                for worker in node.workers():
                    worker.kill()
        return audit.has_ended()

    wait_for(kill_its_worker, "the audit's end")
    assert (audit.finish().status, len(killed)) == (0, 3)
    score = audit.report()["scores"]["fresh"]
    assert (score["trials"], score["infra"], score["pass_rate"]) == (2, 1, 0.5)


def test_machines_end_with_the_audit_and_resuming_repeats_nothing(cluster):
    audit = cluster.start("rerun", QUICK_THEN_SLOW, "--trials", "2", "--jobs", "8")
    held = [it for found in cluster.waiting(audit, cluster.nodes) for it in found]
    os.killpg(audit.process.pid, signal.SIGINT)
    done = audit.finish()
    assert done.status == 130
    assert "audit resume run" in done.stderr
    assert not any(it.is_running() for it in held)
    assert (audit.report()["complete"], deaths(audit.report())) == (False, [])

    audit = cluster.audit("resume", "run")
    cluster.waiting(audit, cluster.nodes)
    audit.process.kill()
    audit.finish()
    cluster.wait_until_bare()

    audit = cluster.audit("resume", "run")
    assert cluster.let_through(audit).status == 0
    attempts = Counter((it["task"], it["arm"], it["outcome"]) for it in audit.report()["attempts"])
    assert attempts == {("quick", "fresh", "pass"): 2, ("slow", "fresh", "pass"): 2}


def test_the_containers_of_a_killed_worker_are_removed(cluster, busybox_image):
    load_images(cluster.second_engine, (busybox_image,))
    suite = QUICK_THEN_SLOW.replace("cpus = 2", f'cpus = 2\nimage = "{busybox_image}"')
    with closing(docker.DockerClient(cluster.second_engine)) as second:
        audit = cluster.start("rerun", suite, "--trials", "4", "--machine", "docker")
        wait_for(lambda: len(second.api.containers()) > 1, "a machine on the second node")
        # Stopped, the audit starts no other worker there, which would remove them too.
        audit.process.send_signal(signal.SIGSTOP)
        (worker,) = cluster.second.workers()
        worker.kill()
        wait_for(lambda: not second.api.containers(all=True), "the removal of its containers")
    audit.process.kill()
    audit.finish()
    cluster.wait_until_bare()


def test_a_machine_that_fails_in_a_lane_is_a_fault_of_that_lane_alone(cluster):
    suite = """
    [machine]
    reset = "test ! -e hang || sleep 1000"
    reset_timeout = 3

    [[task]]
    id = "makes-the-reset-hang"
    test = "touch hang"

    [[task]]
    id = "other"
    test = "true"
    """
    done, report = cluster.run("order", suite, "--no-hunt")
    assert (done.status, report["complete"]) == (3, True)
    assert any("`reset` was still running" in it for it in report["reasons"])


def test_a_lost_head_ends_the_audit_with_a_report_and_no_verdict(cluster):
    audit = cluster.start("rerun", QUICK_THEN_SLOW, "--trials", "1", "--jobs", "1")
    wait_for(lambda: any(node.in_machines(*GATE) for node in cluster.nodes), "a task at the gate")
    cluster.head.kill()
    done, report = audit.finish(), audit.report()
    assert done.status == 2
    assert "audit resume run" in done.stderr
    assert (report["complete"], report["attempts"][0]["outcome"]) == (False, "pass")
