"""A real Ray cluster in a network namespace with only loopback. Its nodes cannot see the audit's files."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from auditor.execution.cluster.connection import PACKAGES_FOLDER

ADDRESS = "127.0.0.1:6379"
CPUS, MEMORY = 2, 2 << 30

_PATIENCE = 180
_RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray then takes loopback as its address, and probes for none
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_enable_worker_prestart": "0",
    # So that a death is noticed in seconds.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "300",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "10",
}
_HIDE_AND_RUN = 'mount -t tmpfs hidden "$1" && shift && exec "$@"'


def wait_for(condition, what):
    deadline = time.monotonic() + _PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{what} did not come about"
        time.sleep(0.05)
    return found


def copy_packages(folder):
    for package in ("auditor", "probes", "reports"):
        shutil.copytree(PACKAGES_FOLDER / package, folder / package)
    return folder


class Node:
    def __init__(self, island, name, role, env):
        self.folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=island.folder))
        self.id = os.urandom(28).hex()
        self.short = self.id[:8]
        role = [*role, f"--temp-dir={self.folder}"] if name != "head" else role
        own = {"AUDIT_SCRATCH": str(self.folder), "RAY_OVERRIDE_NODE_ID_FOR_TESTING": self.id}
        start = [
            *(sys.executable, "-u", "-m", "ray.scripts.scripts", "start", "--block", *role),
            *("--node-ip-address=127.0.0.1", "--disable-usage-stats", "--include-log-monitor=false"),
            *(f"--num-cpus={CPUS}", f"--memory={MEMORY}", f"--object-store-memory={100 << 20}"),
            *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
        ]
        with open(self.folder / "log", "wb") as log:
            self.process = island.start(
                ["unshare", "--mount", "sh", "-c", _HIDE_AND_RUN, "sh", island.private, *start],
                env=own | {"ONLY_ON_NODES": "the node's own"} | env,
                stdout=log,
                stderr=log,
                cwd="/",
            )

    def wait_until_up(self):
        def is_up():
            log = (self.folder / "log").read_text()
            assert self.process.poll() is None, log
            return "block forever" in log

        wait_for(is_up, "a node's start")
        return self

    def workers(self):
        found = []
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    found += [process] * "".join(process.cmdline()).startswith("ray::Worker")
        return found

    def cleanups(self):
        """They outlive the workers, to remove their machines. Only this node has this scratch folder."""
        found = []
        for process in psutil.process_iter(["cmdline"]):
            with suppress(psutil.Error):
                is_cleanup = "auditor.execution.cluster.cleanup" in (process.info["cmdline"] or ())
                if is_cleanup and process.environ().get("AUDIT_SCRATCH") == str(self.folder):
                    found.append(process)
        return found

    def in_machines(self, *command):
        found = []
        for worker in self.workers():
            with suppress(psutil.Error):
                for process in worker.children(recursive=True):
                    with suppress(psutil.Error):
                        found += [process] * (process.cmdline() == list(command))
        return found

    def is_bare(self):
        return not (self.workers() or self.cleanups() or any(self.folder.glob("eval-auditor-*/[0-9]*")))

    def leave(self):
        """In good order, so that the head knows at once."""
        self.process.terminate()
        self.process.wait()

    def kill(self):
        if self.process.poll() is None:
            family = psutil.Process(self.process.pid).children(recursive=True)
            os.killpg(self.process.pid, signal.SIGKILL)
            for process in family:  # Ray gives some of them groups of their own
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()


class Island:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))  # short, for Ray's sockets
        self.private = self.folder / "private"
        self.private.mkdir()
        # With this file, Ray does not ask the clouds' metadata services where it runs.
        (self.folder / "home").mkdir()
        (self.folder / "home/ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        inherited = {name: it for name, it in os.environ.items() if not name.startswith("RAY_")}
        self._env = inherited | _RAY_SETTINGS
        self._env |= {"HOME": str(self.folder / "home"), "RAY_TMPDIR": str(self.folder)}
        self._env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(32).hex()}
        # A copy, so that an edit during the tests does not make nodes differ from the audit.
        self._env["PYTHONPATH"] = str(copy_packages(self.folder / "packages"))
        self._keeper = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "ip link set lo up && echo up && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._keeper.stdout.readline() == b"up\n"
        self._processes, self._nodes = [], []

    def start(self, command, env=None, **options):
        process = subprocess.Popen(
            ["nsenter", f"--net=/proc/{self._keeper.pid}/ns/net", *map(str, command)],
            env=self._env | (env or {}),
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            **options,
        )
        self._processes.append(process)
        return process

    def add_head(self, **env):
        with suppress(FileNotFoundError):
            (self.folder / "ray/ray_current_cluster").unlink()
        role = ["--head", "--port=6379", "--include-dashboard=false", "--no-monitor"]
        return self._add("head", role, env)

    def add_node(self, **env):
        # Ray lets no node join with the probe switched off. Here it has no route, so nothing is sent.
        return self._add("node", [f"--address={ADDRESS}"], env | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"})

    def _add(self, name, role, env):
        self._nodes.append(Node(self, name, role, env))
        return self._nodes[-1]

    def close(self):
        for node in reversed(self._nodes):
            node.kill()
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        wait_for(lambda: not any(node.cleanups() for node in self._nodes), "the end of the clean-up")
        self._keeper.communicate()
        shutil.rmtree(self.folder)
