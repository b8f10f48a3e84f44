"""What a suite's tasks really do after one another, found by running them.

This shares no belief with the analysis. It starts machines and runs commands: nothing is probed or
traced, and every sequence gets a new machine. Flaky tasks are told not to toss their coins, so here a task
passes if it ever can.
"""

import json
import os
import shlex
import tomllib
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import product

import auditor
from auditor.machines.choice import make_snapshot
from auditor.machines.contract import Command
from auditor.machines.snapshot import Site
from tests.generated.suites import NO_CHANCE

MOST_SOURCES = 2
RESET = None
"""As the first step of a sequence: the reset runs on a machine that no task has used."""


class Unsteady(Exception):
    """The suite has no truth to hold an audit to."""


class Truth(ExitStack):
    """Keeps each result in the file `cache`, and makes a snapshot only if one is missing there."""

    def __init__(self, suite_file, cache):
        super().__init__()
        self._suite, self._cache = auditor.load_suite(suite_file), cache
        (self._spec,) = self._suite.machines
        written = tomllib.loads(suite_file.read_text())
        self._harness = written.get("harness")
        self._tasks = {task["id"]: task for task in written.get("task", ())}
        self._names = self._harness["tasks"] if self._harness else list(self._tasks)
        stored = json.loads(cache.read_text()) if cache.exists() else []
        self._passed = {tuple(steps): passed for steps, passed in stored}

    def __exit__(self, kind, *details):
        if kind is None:
            draft = self._cache.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps(list(self._passed.items())))
            draft.replace(self._cache)
        return super().__exit__(kind, *details)

    def passes_alone(self, target):
        return self._passes((target,))

    def effect(self, sources, target):
        """`false_pass`, `false_fail` or None. The reset follows each source. With none, it runs once."""
        before = sources or [RESET] * bool(self._spec.reset)
        passes = self._passes((*before, target))
        if passes == self.passes_alone(target):
            return None
        return "false_pass" if passes else "false_fail"

    def flips(self):
        """For each task that flips, a shortest sequence that does it.

        It tries every sequence of up to MOST_SOURCES sources, and the whole suite forward and reversed.
        """
        found = {}
        for order in (self._names, self._names[::-1]):
            for position in range(len(order) - 1, MOST_SOURCES, -1):
                if self.effect(order[:position], order[position]):
                    found[order[position]] = order[:position]
        # The longest go first, since their runs also answer for every shorter sequence.
        for length in range(MOST_SOURCES, -1, -1):
            for *sources, target in product(self._names, repeat=length + 1):
                if self.effect(sources, target):
                    found[target] = sources
        return found

    @cached_property
    def _snapshot(self):
        site = Site(os.urandom(6).hex(), self._suite.private_paths)
        return self.enter_context(closing(make_snapshot("local", self._spec, site)))

    def _passes(self, steps):
        if steps not in self._passed:
            self._run(steps)
        return self._passed[steps]

    def _run(self, steps):
        with closing(self._snapshot.start({})) as machine:
            results = self._run_harness(machine, steps) if self._harness else self._run_tasks(machine, steps)
        for position, (name, passed) in enumerate(zip(steps, results, strict=True)):
            # Many sequences begin alike, so each beginning is run many times and must always agree.
            if self._passed.setdefault(steps[: position + 1], passed) != passed:
                raise Unsteady(f"{name} both passed and failed after {list(steps[:position])}")

    def _run_tasks(self, machine, steps):
        results = []
        for position, name in enumerate(steps):
            if position and self._spec.reset:
                self._command(machine, self._spec.reset)
            if name is RESET:
                results.append(None)
                continue
            self._command(machine, self._tasks[name]["solution"])
            results.append(self._command(machine, self._tasks[name]["test"]).exit_status == 0)
        return results

    def _run_harness(self, machine, steps):
        script = f"""
            export AUDIT_TASKS=/tmp/tasks AUDIT_RESULTS=/tmp
            printf '%s\\n' {shlex.join(steps)} > $AUDIT_TASKS
            sh -c {shlex.quote(self._harness["run"])} >/dev/null 2>&1
            tail -n +2 $AUDIT_RESULTS/results.csv
        """
        return [row.endswith(b",1") for row in self._command(machine, script).output.splitlines()]

    def _command(self, machine, script):
        env = {**self._snapshot.env, NO_CHANCE: "1"}
        done = machine.run(Command(script, env, self._snapshot.workdir, 60))
        if done.timed_out:
            raise Unsteady(f"this command hung: {script}")
        return done
