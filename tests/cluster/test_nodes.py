"""Which nodes are used, and for how many machines."""

import os
import subprocess
import sys

import pytest

from tests.cluster.driving import AT_THE_GATE, nodes_of
from tests.cluster.island import ADDRESS, copy_packages

ONE_TASK = '[[task]]\nid = "a"\ntest = "true"\n'
_RESERVED = f"""
import ray
ray.init({ADDRESS!r}, logging_level="error")
groups = [it for it in ray.util.placement_group_table().values() if it["state"] == "CREATED"]
print(sorted((it["bundles"][0]["CPU"], it["bundles"][0]["memory"]) for it in groups))
"""


def test_machines_reserve_their_cpus_and_memory(cluster):
    suite = f'[machine]\ncpus = 0.5\nmemory = "1536M"\n{ONE_TASK}solution = "{AT_THE_GATE}"'
    audit = cluster.start("rerun", suite, "--trials", "4", "--jobs", "4")
    cluster.waiting(audit, cluster.nodes)
    asking = cluster.island.start(
        [sys.executable, "-c", _RESERVED], stdout=subprocess.PIPE, text=True, cwd="/"
    )
    assert asking.communicate()[0].strip() == str([(0.5, float(1536 << 20))] * 2)
    assert list(map(len, cluster.waiting(audit, cluster.nodes))) == [1, 1]
    assert cluster.let_through(audit).status == 0
    assert audit.report()["scores"]["fresh"]["pass_rate"] == 1


def test_nodes_that_differ_are_named_and_left_out(cluster):
    edited = copy_packages(cluster.island.folder / "edited")
    with open(edited / "auditor/runners/grading.py", "a") as file:
        file.write("# another release\n")
    tools = cluster.island.folder / "tools"
    tools.mkdir()
    (tools / "extra-tool").touch()
    other_release = cluster.island.add_node(PYTHONPATH=str(edited))
    other_host = cluster.island.add_node(PATH=f"{os.environ['PATH']}:{tools}")
    try:
        other_release.wait_until_up(), other_host.wait_until_up()
        done, report = cluster.run("rerun", ONE_TASK, "--trials", "20")
    finally:
        other_release.leave(), other_host.leave()

    assert nodes_of(report["attempts"]) == {node.short for node in cluster.nodes}
    assert (report["scores"]["fresh"]["pass_rate"], report["manifest"]["jobs"]) == (1, 4)
    notes = dict(it.split(" was left out. ") for it in report["notes"])
    assert notes.keys() == {f"Node {other_release.short}", f"Node {other_host.short}"}
    assert notes[f"Node {other_release.short}"].startswith("It has eval-auditor")
    assert notes[f"Node {other_host.short}"].startswith("Its host")
    assert f"Node {other_host.short} was left out" in done.stdout


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ("cpus = 3", "No node has 3 CPU(s) to reserve"),
        ('setup = "echo no such package; exit 7"', "`setup` exited with 7"),
    ],
)
def test_a_machine_that_no_node_can_make_is_one_error(cluster, machine, message):
    done = cluster.start("order", f"[machine]\n{machine}\n{ONE_TASK}").finish()
    assert (done.status, done.stderr.count(message)) == (2, 1), done.stderr
    assert not (cluster.folder / "run").exists()
