"""Tasks that run at the same time."""

import sys

import pytest

from tests.harnesses.suites import found, shell_harness, task_tables

REUSED = 'protocol = "reused"\nconcurrency = 2\n'


def colliding(folder):
    return {
        "stages": f"mkdir -p {folder}; echo a > {folder}/a; sleep 0.3; grep a {folder}/a && rm -r {folder}",
        "counts": "echo 2 > n; grep 2 n",
        "sweeps": f"sleep 0.1; rm -rf {folder}",
    }


@pytest.fixture(params=["local", "docker"])
def image(request):
    return f'image = "{request.getfixturevalue("busybox_image")}"\n' if request.param == "docker" else ""


def test_a_collision_through_a_mount_survives_new_machines(order, image):
    text = f'concurrency = 2\n[machine]\n{image}mounts = [{{ target = "/shared" }}]\n'
    tasks = colliding("/shared/stage")
    del tasks["counts"]
    report = order(text + task_tables(tasks), quick=True, jobs=3)
    assert found(report) == [("confirmed", "stages", ["sweeps"], ["file:/shared/stage"])]
    assert (report.findings[0].timing, report.findings[0].survives_fresh) == ("during", True)


def test_a_collision_on_one_machine_is_named_and_replayed(order, audit, tmp_path):
    report = order(REUSED + task_tables(colliding("/tmp/stage")), quick=True, jobs=3)
    assert found(report) == [("confirmed", "stages", ["sweeps"], ["file:/tmp/stage"])]
    (finding,) = report.findings
    assert finding.summary == "stages fails only while sweeps runs. Both use /tmp/stage."
    assert not finding.survives_fresh
    assert "Reproduced" in audit("replay", "run-0", "F1").stdout


def test_the_same_tasks_on_machines_of_their_own_are_clean(order):
    report = order("concurrency = 3\n" + task_tables(colliding("/tmp/stage")), quick=True)
    assert (report.verdict, report.manifest.concurrency) == ("clean", 3)


def test_a_port_that_is_held_only_late_in_a_task_is_found(order):
    program = 'import socket, time; it = socket.create_server(("", 8000)); time.sleep(%s)'
    bind = f"{sys.executable} -S -c '{program}'"
    tasks = {"holds": f"sleep 0.4; {bind % 0.4} || true", "other": "true", "binds": bind % 0}
    report = order(REUSED + task_tables(tasks), jobs=3)
    assert found(report) == [("confirmed", "binds", ["holds"], ["port:tcp:8000"])]


def test_a_task_that_fails_beside_any_use_of_the_cpu_accuses_nobody(order):
    """It asks how many processes can run, which is as a time limit would be, but without the clock."""
    is_quiet = (
        "for i in 1 2 3; do sleep 0.05; [ $(cat /proc/[0-9]*/stat | grep -c 'sh) R') -lt 3 ] && exit; "
        "done; false"
    )
    spins = "for i in 1 2 3 4; do timeout 0.5 sh -c 'while :; do :; done' & done; wait"
    report = order(REUSED + task_tables({"hurried": is_quiet, "spins": spins}), quick=True)
    assert (report.verdict, report.reason_codes, report.findings) == ("inconclusive", ["slowed"], [])


def test_a_harness_is_asked_to_overlap_its_tasks(order):
    text = shell_harness({"a": "x", "b": "x"}, top="concurrency = 2").partition("run =")[0]
    text += """run = '''
a() { echo a > /tmp/name; sleep 0.2; grep a /tmp/name; }
b() { sleep 0.05; echo b > /tmp/name; }
for task in $(cat "$AUDIT_TASKS"); do
  { $task; echo "{\\"task\\": \\"$task\\", \\"pass\\": $(($? == 0))}" >> "$AUDIT_RESULTS/all.jsonl"; } &
  [ "$AUDIT_CONCURRENCY" -gt 1 ] || wait
done; wait'''"""
    report = order(text, quick=True, jobs=3)
    assert found(report) == [("confirmed", "a", ["b"], ["file:/tmp/name"])]
    assert report.findings[0].timing == "during"


def test_only_the_pairs_that_could_collide_are_tried(order):
    tasks = {
        f"own-{it}": f"mkdir -p /tmp/work/{it}; echo {it} >> /tmp/log; echo 1 > out-{it}" for it in range(16)
    }
    report = order(REUSED + task_tables(tasks), quick=True)
    assert report.verdict == "clean"
    assert report.executions == order(task_tables(tasks), quick=True).executions + len(tasks)
