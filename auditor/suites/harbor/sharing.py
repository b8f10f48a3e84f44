"""Decide which Harbor tasks share a machine."""

import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from auditor.model.suite import Limits, MachineSpec, Task
from auditor.suites.checksums import checksum
from auditor.suites.harbor.environment import Environment

_STAGING_FOLDER = "/tmp/.audit-environment"
_STRICTEST_FIRST = ("none", "allow", "open")


class Sharing(NamedTuple):
    machines: tuple[MachineSpec, ...]
    tasks: tuple[Task, ...]
    notes: tuple[str, ...] = ()


def by_environment(pairs: Iterable[tuple[Task, Environment]]) -> Sharing:
    """Environments are the same if they say the same, wherever their folders lie."""
    numbers: dict[tuple[str, str | None], int] = {}
    machines, tasks = [], []
    for task, environment in pairs:
        key = checksum(environment.machine.model_copy(update={"build_timeout": None})), environment.workdir
        if key not in numbers:
            numbers[key] = len(numbers)
            machines.append(environment.machine)
        tasks.append(task.model_copy(update={"machine": numbers[key], "workdir": environment.workdir}))
    return Sharing(tuple(machines), tuple(tasks))


def on_one_image(pairs: Sequence[tuple[Task, Environment]], image: str) -> Sharing:
    tasks = tuple(_carrying(task, environment) for task, environment in pairs)
    asked = [environment.machine for _, environment in pairs]
    workdirs = sorted({task.workdir for task in tasks if task.workdir})
    network = min((spec.network for spec in asked), key=_STRICTEST_FIRST.index)
    hosts = sorted({host for spec in asked for host in spec.allowed_hosts}) if network == "allow" else []
    machine = MachineSpec(
        image=image,
        workdir=None,
        setup=shlex.join(["mkdir", "-p", "--", *workdirs]) if workdirs else None,
        limits=Limits.model_validate(
            {name: _loosest([getattr(spec.limits, name) for spec in asked]) for name in ("cpus", "memory")}
        ),
        network=network,
        allowed_hosts=tuple(hosts),
        runs_entrypoint=True,
    )
    notes = [f"Every task ran on {image}, without what its own image or Dockerfile provides."]
    if len({spec.limits for spec in asked}) > 1:
        notes.append("The tasks ask for different CPU or memory limits. Their one machine has the largest.")
    if len({(spec.network, spec.allowed_hosts) for spec in asked}) > 1:
        policy = "no network" if network == "none" else "one allow-list, of every host that any task allows"
        notes.append(f"The tasks ask for different network policies. Their one machine has {policy}.")
    return Sharing((machine,), tasks, tuple(notes))


def _loosest(limits: list[float | None]) -> float | None:
    return None if None in limits else max(filter(None, limits))


def _carrying(task: Task, environment: Environment) -> Task:
    """Move into the task the files, variables and workdir that its own machine would have given it."""
    setup = task.setup
    if files := environment.machine.files:
        # The files are uploaded elsewhere and copied, because an upload's target is removed afterwards.
        script = f"cp -R {_STAGING_FOLDER}/. . || exit\n{setup.script}"
        staged = files.model_copy(update={"target": _STAGING_FOLDER})
        setup = setup.model_copy(update={"script": script, "upload": staged})
    workdir = environment.workdir or environment.dockerfile_workdir
    return task.model_copy(update={"env": environment.machine.env, "workdir": workdir, "setup": setup})
