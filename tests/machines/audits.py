"""Suites for whole audits, and audits that a test interrupts."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import docker
import psutil

from tests.machines.kinds import container_commands

LEAKY_TASKS = """
[[task]]
id = "writes"
solution = "echo x > /dev/shm/flag; echo x > /tmp/harmless"
test = "true"

[[task]]
id = "reads"
test = "! test -e /dev/shm/flag"
"""
LEAK = [(["writes"], "reads", "false_fail", ["/dev/shm/flag"])]

PAUSING_TASK = """
[[task]]
id = "waits"
test = "sleep $PAUSE"
"""
"""Its pause shows in the host's table of processes."""


def machine_table(kind, image):
    """The start of a suite file."""
    table = '[machine]\nenv = { PAUSE = "${PAUSE:-0}" }\n'
    if kind == "command":
        commands = container_commands(image, "").model_dump(exclude={"folder"})
        return table + "".join(f"{name} = {json.dumps(command)}\n" for name, command in commands.items())
    return table + (f'image = "{image}"\n' if kind == "docker" else "")


def findings_of(report):
    return [
        (
            finding["sources"],
            finding["target"],
            finding["effect"],
            [resource["name"] for resource in finding["resources"]],
        )
        for finding in report["findings"]
        if finding["status"] == "confirmed"
    ]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def is_sleeping(seconds):
    return any(process.info["cmdline"] == ["sleep", seconds] for process in psutil.process_iter(["cmdline"]))


@contextmanager
def paused_audit(folder, text, *arguments):
    """Yields the process and its run's id, once a task is in `sleep $PAUSE`."""
    folder.mkdir(exist_ok=True)
    (folder / "audit.toml").write_text(text)
    pause = str(10_000 + int.from_bytes(os.urandom(3)))
    process = subprocess.Popen(
        [sys.executable, "-m", "auditor", *arguments, "audit.toml", "--out", "run", "--jobs", "1"],
        cwd=folder,
        env=os.environ | {"PAUSE": pause},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    with process:
        try:
            wait_until(lambda: is_sleeping(pause) or process.poll() is not None)
            assert process.poll() is None, process.stdout.read()
            yield process, json.loads((folder / "run/manifest.json").read_text())["run"]
        finally:
            process.terminate()


def on_engine(label=None):
    """The labels of each container, volume and image, by kind and id."""
    filters = {"label": label} if label else {}
    with closing(docker.from_env()) as client:
        found = {
            ("container", container["Id"]): container["Labels"]
            for container in client.api.containers(all=True, filters=filters)
        }
        found |= {
            ("volume", volume["Name"]): volume["Labels"]
            for volume in client.api.volumes(filters)["Volumes"] or ()
        }
        return found | {
            ("image", image["Id"]): image["Labels"] for image in client.api.images(filters=filters)
        }
