"""Run audits on the island, and hold their tasks at a gate, so that no test depends on timing."""

import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.cluster.island import ADDRESS, wait_for
from tests.command import Finished

GATE = ("sleep", "86401")
AT_THE_GATE = f"{' '.join(GATE)} || true"


class Audit:
    """The real command, on the island, in a folder that no node can see."""

    def __init__(self, island, folder, arguments, env):
        self._run = folder / (arguments[arguments.index("--out") + 1] if "--out" in arguments else "run")
        self.process = island.start(
            [sys.executable, "-m", "auditor", *arguments],
            env,
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def has_ended(self):
        return self.process.poll() is not None

    def finish(self):
        stdout, stderr = self.process.communicate(timeout=600)
        assert "Traceback" not in stderr, stderr
        self.done = Finished(self.process.returncode, stdout, stderr)
        return self.done

    def report(self):
        assert (self._run / "report.json").exists(), self.done.stderr
        return json.loads((self._run / "report.json").read_text())


class Cluster:
    """Two nodes of two CPUs each. The second has a Docker engine of its own."""

    def __init__(self, island, second_engine):
        self.island, self.second_engine = island, second_engine
        self.head = self.second = None

    def mend(self):
        if self.head is None or self.head.process.poll() is not None:
            if self.second:
                self.second.kill()
            self.head = self.island.add_head().wait_until_up()
        if self.second is None or self.second.process.poll() is not None:
            self.second = self.island.add_node(DOCKER_HOST=self.second_engine).wait_until_up()
        self.nodes = [self.head, self.second]
        self.folder = Path(tempfile.mkdtemp(dir=self.island.private))

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def audit(self, *arguments, **env):
        return Audit(self.island, self.folder, arguments, env)

    def start(self, command, text, *arguments, **env):
        self.write({"audit.toml": text})
        return self.audit(command, "audit.toml", "--out", "run", "--cluster", ADDRESS, *arguments, **env)

    def run(self, command, text, *arguments, **env):
        audit = self.start(command, text, *arguments, **env)
        return audit.finish(), audit.report()

    def waiting(self, audit, nodes):
        """Returns once a task stands at the gate on each of these nodes, with those that do."""

        def at_gates():
            assert not audit.has_ended(), audit.finish()
            found = [node.in_machines(*GATE) for node in nodes]
            return all(found) and found

        return wait_for(at_gates, "a task at the gate")

    def let_through(self, audit, nodes=None):
        """Opens the gate to every task until the audit ends."""

        def has_ended():
            for process in (it for node in nodes or self.nodes for it in node.in_machines(*GATE)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            return audit.has_ended()

        wait_for(has_ended, "the audit's end")
        return audit.finish()

    def wait_until_bare(self):
        wait_for(lambda: all(node.is_bare() for node in self.nodes), "the end of workers and their files")


def nodes_of(attempts):
    return {it["machine"].rpartition("@")[2] for it in attempts}


def findings_of(report):
    return sorted(
        (
            it["status"],
            it["effect"],
            it["sources"],
            it["target"],
            [r["name"] for r in it["resources"]],
            it["survives_fresh"],
        )
        for it in report["findings"]
    )
