"""The lanes that plant canaries and look for them, and the channel table that each gives."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from auditor.certify.canaries import Action, Canaries
from auditor.certify.certification import Certification, Parameters, why_failed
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
    def runs_as_trials(self) -> bool:
        """The runner makes a machine for each step, so each step is a trial of one of its jobs."""
        return self.parameters.runner(self.machine).makes_machines

    @property
    def is_in_users_sandbox(self) -> bool:
        return self.parameters.traits(self.machine).is_users_own

    @property
    def mount_labels(self) -> set[str]:
        return {f"Mount {mount.target}" for mount in self.parameters.suite.machines[self.machine].mounts}

    @property
    def canaries(self) -> Canaries:
        spec = self.parameters.suite.machines[self.machine]
        mounts = [posixpath.normpath(mount.target) for mount in spec.mounts]
        token = self.parameters.token + digest_of(self.tasks[0].id.encode(errors="replace"))[:6]
        return Canaries(token, mounts, self.runs_as_trials or self.is_in_users_sandbox)

    def _step(self, *actions: Action) -> Inspect:
        return Inspect(self.tasks[0].id, "isolation", script=self.canaries.script(*actions))

    def _lane(self, *separators: Step) -> Lane:
        """The first look is the control."""
        steps: list[Step] = [self._step("plant"), self._step("look")]
        for separator in separators[:-1]:
            steps += [separator, self._step("look", "plant")]
        return Lane(self.machine, (*steps, separators[-1], self._step("look", "remove_all")), wait="idle")

    def by_protocol(self) -> Lane:
        """Crosses what the user's harness puts between two tasks."""
        if self.runs_as_trials:
            return self._in_one_job()
        if self.is_in_users_sandbox and self.parameters.suite.protocol == "fresh":
            return self._round_the_pool()
        return self._lane(self.parameters.between_tasks)

    def _in_one_job(self) -> Lane:
        steps = [self._step("plant", "look")]
        if self.parameters.runner(self.machine).may_reuse_machines and self._has_the_first_trial():
            steps += [self._step("look", "plant")] * (POOL - 1)
        return Lane(self.machine, (*steps, self._step("look", "remove_all")), by_harness=True)

    def _has_the_first_trial(self) -> bool:
        """One task's trials are enough to go round a pool."""
        tasks = self.parameters.suite.tasks
        first = next(task for task in tasks if self.parameters.runner(task.machine).makes_machines)
        return first is self.tasks[0]

    def in_separate_jobs(self) -> list[Lane]:
        return [Lane(self.machine, (step,)) for step in self._in_one_job().steps]

    def _round_the_pool(self) -> Lane:
        return self._lane(*[NewMachine()] * POOL)

    def on_new_sandboxes(self, is_late: bool) -> list[Lane]:
        """Late in a run, a provider has had time to reuse sandboxes, so more of them are searched."""
        if not self.is_in_users_sandbox:
            return []
        lanes = [self._round_the_pool()]
        if is_late:
            steps = (NewMachine(), self._step("look", "remove_all")) * POOL
            lanes.append(Lane(self.machine, steps[1:]))
        return lanes

    def seen_on_new_sandboxes(self, certification: Certification, is_late: bool) -> list[Attempt]:
        return [
            attempt for lane in self.on_new_sandboxes(is_late) for attempt in certification.attempts(lane)
        ]

    def table(self, attempts: Sequence[Attempt]) -> list[Channel]:
        token = self.canaries.token

        def seen(inspections: Sequence[Attempt]) -> dict[str, str]:
            return {name: place.replace(token, "*") for name, place in printed("seen", inspections)}

        # A trial plants and takes its control in one step.
        planting, control, *looks = [attempts[0], *attempts] if self.runs_as_trials else attempts
        unusable, is_searched = dict(printed("unusable", [planting])), not why_failed(looks)
        rows = channel_table(seen([control]), unusable, seen(looks), is_searched, self.canaries.mounts)
        return [row.model_copy(update={"tasks": ids(self.tasks)}) for row in rows]

    def leaks(self, attempts: Sequence[Attempt]) -> list[str]:
        return [row.label for row in self.table(attempts) if row.status == "leaks"]


def groups(parameters: Parameters) -> list[CanaryLanes]:
    return [
        CanaryLanes(parameters, tasks)
        for tasks in parameters.task_groups()
        if parameters.traits(tasks[0].machine).can_be_replaced
    ]
