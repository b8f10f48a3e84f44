"""Kill real machines and the auditor at any point, resume, and watch the verdict. It never improves."""

import multiprocessing
import os
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import auditor
from auditor.commands.resume import resume
from auditor.execution.executor import Silent

EXAMPLES = int(os.environ.get("AUDIT_TEST_EXAMPLES", "3"))
SOUND = """
task = [
  { id = "writes", solution = "sleep 0.05; touch /tmp/out", test = "test -e /tmp/out" },
  { id = "looks", solution = "sleep 0.05", test = "ls /tmp" },
  { id = "plain", test = "true" },
]
"""
LEAKING = SOUND.replace("ls /tmp", "test ! -e /tmp/out")


def audit_or_resume(folder, jobs):
    with suppress(KeyboardInterrupt):
        if (folder / "run").exists():
            resume(folder / "run", Silent())
        else:
            suite = auditor.load_suite(folder / "audit.toml")
            auditor.order(suite, auditor.Options(machine="local", jobs=jobs), out=folder / "run")


class Audit(RuleBasedStateMachine):
    """The auditor runs in the background throughout, so every look at it is also `load_run` on a live run."""

    def __init__(self, parent, text):
        super().__init__()
        self.folder, self.leaks = Path(tempfile.mkdtemp(dir=parent)), text == LEAKING
        (self.folder / "audit.toml").write_text(text)
        self.has_killed_a_machine = self.has_seen_a_death = self.was_contaminated = False
        self.process = None

    def start(self):
        context = multiprocessing.get_context("fork")
        self.process = context.Process(target=audit_or_resume, args=(self.folder, self.jobs))
        self.process.start()

    def look(self):
        report = auditor.load_run(self.folder / "run")
        confirmed = [(it.target, it.sources) for it in report.findings if it.status == "confirmed"]
        assert confirmed in ([], [("looks", ["writes"])] * self.leaks)
        self.has_seen_a_death |= any(it.cause == "machine_died" for it in report.attempts)
        self.was_contaminated |= report.verdict == "contaminated"
        if self.was_contaminated:
            assert report.verdict == "contaminated"
        elif self.has_seen_a_death or self.leaks or not report.complete:
            assert report.verdict == "inconclusive"
        return report

    @initialize(jobs=st.integers(2, 3))
    def begin(self, jobs):
        self.jobs = jobs
        self.start()
        while not (self.folder / "run/manifest.json").exists():
            assert self.process.is_alive()
            time.sleep(0.01)

    @rule(executions=st.integers(1, 8), which=st.integers(0, 2))
    def kill_a_machine(self, executions, which):
        self.wait_for(executions)
        with suppress(psutil.Error):
            own = psutil.Process(self.process.pid).children(recursive=True) if self.process.is_alive() else []
            if machines := [it for it in own if it.name() == "init" == it.parent().name()]:
                self.has_killed_a_machine = True
                machines[which % len(machines)].kill()

    @rule(executions=st.integers(0, 8), number=st.sampled_from([signal.SIGKILL, signal.SIGINT]))
    def kill_the_auditor_and_resume(self, executions, number):
        self.wait_for(executions)
        if self.process.is_alive():
            os.kill(self.process.pid, number)
        self.process.join()
        self.look()
        self.start()

    def wait_for(self, executions):
        wanted = self.look().executions + executions
        while self.process.is_alive() and self.look().executions < wanted:
            time.sleep(0.05)

    @invariant()
    def the_verdict_has_not_improved(self):
        self.look()

    def teardown(self):
        if self.process:
            self.process.join()
            if self.process.exitcode:  # a machine was killed while it was being prepared
                assert self.has_killed_a_machine
                audit_or_resume(self.folder, self.jobs)
            report = self.look()
            assert report.complete
            if not self.has_killed_a_machine:
                assert report.verdict == ("contaminated" if self.leaks else "clean")


@pytest.mark.parametrize("text", [SOUND, LEAKING], ids=["sound", "leaking"])
def test_the_verdict_never_improves(text, tmp_path):
    run_state_machine_as_test(
        seed(len(text))(lambda: Audit(tmp_path, text)),
        settings=settings(
            max_examples=EXAMPLES,
            stateful_step_count=5,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
