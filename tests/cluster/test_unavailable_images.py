"""On a cluster too, an image that cannot be had costs only its own tasks."""

import socket
from contextlib import closing

import docker

from tests.certify.suites import HARBOR_SETTINGS, harbor_task
from tests.cluster.driving import nodes_of
from tests.cluster.island import ADDRESS
from tests.engine import load_images
from tests.machines.test_unavailable_images import AS_BASH, BROKEN


def test_the_other_tasks_run_on_every_node_and_their_image_keeps_its_tag(cluster, busybox_image):
    tasks = cluster.folder / "tasks"
    harbor_task(tasks / "broken", busybox_image, dockerfile=BROKEN)
    harbor_task(
        tasks / "sound",
        busybox_image,
        {"solution/solve.sh": "#!/bin/sh\nsleep 1; touch /tmp/solved\n"},
        AS_BASH,
    )
    with closing(docker.DockerClient(cluster.second_engine)) as second, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        settings = f'{HARBOR_SETTINGS}docker_image = "127.0.0.1:{refusing.getsockname()[1]}/absent"\n'
        harbor_task(tasks / "unpullable", busybox_image, {"task.toml": settings})
        load_images(cluster.second_engine, (busybox_image,))
        audit = cluster.audit("rerun", "tasks", "--out", "run", "--cluster", ADDRESS, "--trials", "6")
        audit.finish()
        report = audit.report()
        (image,) = filter(None, (it["pinned_to"] for it in report["manifest"]["machines"]))
        with closing(docker.from_env()) as first:
            assert first.images.get(image).tags == second.images.get(image).tags != []

    assert report["complete"] and {(it["task"], it["outcome"], it["cause"]) for it in report["attempts"]} == {
        ("broken", "infra", "setup_failed"),
        ("unpullable", "infra", "setup_failed"),
        ("sound", "pass", None),
    }
    ran = [it for it in report["attempts"] if it["task"] == "sound"]
    assert nodes_of(ran) == {node.short for node in cluster.nodes}
