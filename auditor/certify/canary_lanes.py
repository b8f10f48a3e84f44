"""The lanes that plant canaries and look for them, and the channel table that each gives."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from auditor.certify.canaries import Action, Canaries
from auditor.certify.certification import Parameters, why_failed
from auditor.certify.remarks import ids
from auditor.certify.scripts import printed
from auditor.model.lanes import Attempt, Inspect, Lane, NewMachine, Step
from auditor.model.suite import Task
from auditor.scoring.channels import channel_table
from probes.files import digest_of
from reports.document import Channel

POOL = 5
"""A provider may hand used sandboxes out in turn, so this many new ones are searched, early and late."""


class CanaryLanes(NamedTuple):
    """The canary lanes of a set of tasks whose agents meet the same machine."""

    parameters: Parameters
    tasks: list[Task]

    @property
    def machine(self) -> int:
        return self.tasks[0].machine

    @property
    def is_harbors(self) -> bool:
        return self.tasks[0].harbor_folder is not None

    @property
    def canaries(self) -> Canaries:
        mounts = [posixpath.normpath(it.target) for it in self.parameters.suite.machines[self.machine].mounts]
        token = self.parameters.token + digest_of(self.tasks[0].id.encode(errors="replace"))[:6]
        return Canaries(token, mounts, self.is_harbors or self.parameters.has_own_sandbox(self.machine))

    def _step(self, *actions: Action) -> Inspect:
        return Inspect(self.tasks[0].id, "isolation", script=self.canaries.script(*actions))

    def _lane(self, *separators: Step) -> Lane:
        """The first look is the control."""
        steps: list[Step] = [self._step("plant"), self._step("look")]
        for separator in separators[:-1]:
            steps += [separator, self._step("look", "plant")]
        return Lane(self.machine, (*steps, separators[-1], self._step("look", "remove_all")), wait="idle")

    def by_protocol(self) -> Lane:
        if self.is_harbors:
            return self._in_one_job()
        is_pooled = (
            self.parameters.has_own_sandbox(self.machine) and self.parameters.suite.protocol == "fresh"
        )
        return self.by_provider() if is_pooled else self._lane(self.parameters.between_tasks)

    def _in_one_job(self) -> Lane:
        """Each step is a trial. One task's are enough to go round a pool."""
        suite = self.parameters.suite
        is_first = next(it for it in suite.tasks if it.harbor_folder) is self.tasks[0]
        is_pooled = is_first and suite.harbor is not None and suite.harbor.has_own_provider
        between = [self._step("look", "plant")] * (POOL - 1) * is_pooled
        steps = (self._step("plant", "look"), *between, self._step("look", "remove_all"))
        return Lane(self.machine, steps, by_harness=True)

    def in_separate_jobs(self) -> list[Lane]:
        return [Lane(self.machine, (step,)) for step in self._in_one_job().steps]

    def by_provider(self) -> Lane:
        return self._lane(*[NewMachine()] * POOL)

    def early(self) -> list[Lane]:
        lanes = [self.by_provider()] * self.parameters.has_own_sandbox(self.machine) + [self.by_protocol()]
        return list(dict.fromkeys(lanes))

    def late(self) -> list[Lane]:
        steps = (NewMachine(), self._step("look", "remove_all")) * POOL
        return [Lane(self.machine, steps[1:])] * self.parameters.has_own_sandbox(self.machine)

    def table(self, attempts: Sequence[Attempt]) -> list[Channel]:
        def seen(inspections: Sequence[Attempt]) -> dict[str, str]:
            return {name: it.replace(token, "*") for name, it in printed("seen", inspections)}

        token = self.canaries.token
        planting, control, *looks = [attempts[0], *attempts] if self.is_harbors else attempts
        unusable, is_searched = dict(printed("unusable", [planting])), not why_failed(looks)
        rows = channel_table(seen([control]), unusable, seen(looks), is_searched, self.canaries.mounts)
        return [it.model_copy(update={"tasks": ids(self.tasks)}) for it in rows]

    def leaks(self, attempts: Sequence[Attempt]) -> list[str]:
        return [row.label for row in self.table(attempts) if row.status == "leaks"]


def groups(parameters: Parameters) -> list[CanaryLanes]:
    return [CanaryLanes(parameters, tasks) for tasks in parameters.task_groups()]
