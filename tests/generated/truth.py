"""What a suite's tasks really do after one another, found by running them.

This shares no belief with the analysis. It starts machines and runs commands: nothing is probed, saved or
restored, and every sequence gets a new machine.
"""

import json
import os
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import product

from auditor.machines.choice import make_snapshot
from auditor.machines.contract import Command
from auditor.machines.snapshot import Site

MOST_SOURCES = 2
RESET = None
"""As the first step of a sequence: the reset runs on a machine that no task has used."""


class Unsteady(Exception):
    """The suite has no truth to hold an audit to."""


class Truth(ExitStack):
    """Keeps each result in the file `cache`, and makes a snapshot only if one is missing there."""

    def __init__(self, suite, cache):
        super().__init__()
        self._suite, self._cache = suite, cache
        self._tasks = {it.id: it for it in suite.tasks}
        (self._spec,) = suite.machines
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
        """For each task that up to MOST_SOURCES sources can flip, the shortest sequence that does."""
        found = {}
        # The longest go first, since their runs also answer for every shorter sequence.
        for length in range(MOST_SOURCES, -1, -1):
            for *sources, target in product(self._tasks, repeat=length + 1):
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
            for position, name in enumerate(steps):
                if position and self._spec.reset:
                    self._succeeds(machine, self._spec.reset)
                if name is RESET:
                    continue
                self._succeeds(machine, self._tasks[name].solution.script)
                passed = self._succeeds(machine, self._tasks[name].test.script)
                # Many sequences begin alike, so each beginning is run many times and must always agree.
                if self._passed.setdefault(steps[: position + 1], passed) != passed:
                    raise Unsteady(f"{name} both passed and failed after {list(steps[:position])}")

    def _succeeds(self, machine, script):
        done = machine.run(Command(script, self._snapshot.env, self._snapshot.workdir, 60))
        if done.timed_out:
            raise Unsteady(f"this command hung: {script}")
        return done.exit_status == 0
