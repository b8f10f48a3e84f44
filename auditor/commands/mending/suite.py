"""Read a mended suite in the way in which a stored run read its own."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from auditor.commands.collecting import load_suite
from auditor.commands.runnable import runnable
from auditor.errors import InputError
from auditor.model.lanes import Lane
from auditor.model.options import Options
from auditor.model.suite import Harness, Suite
from auditor.suites.folders import is_run_folder
from auditor.suites.loading import narrow
from reports.document import Finding

_NOTHING_IS_KNOWN = "So nothing can show that the finding is gone."


class MendedSuite(NamedTuple):
    """What the command line says of it."""

    path: str
    image: str | None = None
    arguments: Sequence[str] = ()
    """For pytest, Harbor or Inspect, in the place of the run's."""


def reload_suite(mended: MendedSuite, recorded: Suite, options: Options) -> Suite:
    """With the recorded suite's harness and, unless others are given, that harness's arguments."""
    if is_run_folder(mended.path):
        raise InputError(f"{mended.path} is a run folder. Give --on the mended suite itself.")
    spec, path, image = recorded.machines[0], mended.path, mended.image
    if spec.harness and spec.harness.kind == "pytest":
        return load_suite(
            path,
            pytest=True,
            image=image or spec.image,
            machine=options.machine,
            harness_arguments=mended.arguments or spec.harness.arguments,
        )
    if spec.harness and spec.harness.kind == "inspect":
        arguments = mended.arguments or _inspect_arguments(spec.harness)
        return load_suite(path, image=image, harness="inspect", harness_arguments=arguments)
    if recorded.harbor and all(task.harbor_folder for task in recorded.tasks):
        arguments = mended.arguments or recorded.harbor.arguments
        return load_suite(path, image=image, harness="harbor", harness_arguments=arguments)
    if mended.arguments:
        raise InputError(
            f"Only a run of pytest, Harbor or Inspect takes ARGS. Leave out {shlex.join(mended.arguments)}."
        )
    suite = load_suite(path, image=image, machine=options.machine)
    names_no_machine = not any(
        now.image or now.dockerfile or now.sandbox or now.is_host or now.harbor for now in suite.machines
    )
    # The run was then most likely given its image by --image, and this host would be another place.
    return narrow(suite, spec.image, ()) if names_no_machine and spec.image else suite


def _inspect_arguments(harness: Harness) -> list[str]:
    """Its command ends with our driver, the task and the user's arguments."""
    words = shlex.split(harness.run)
    driver = next(place for place, word in enumerate(words) if Path(word).name == "run_inspect.py")
    return words[driver + 2 :]


def part_for(
    finding: Finding, lane: Lane, suite: Suite, recorded: Suite, options: Options
) -> tuple[Suite, Options]:
    """The finding's tasks on their one machine, with the run's agent. Raises InputError if one is missing."""
    recordings = {task.id: task.recordings for task in recorded.tasks}
    needed = [run.task for run in lane.runs if run.task in recordings]
    by_id = {task.id: task for task in suite.tasks}
    for task in needed:
        if task not in by_id:
            raise _missing(task, finding, suite)
    # A test file that acts at its import is no task, but its tests show that it is still collected.
    for file in (source for source in finding.sources if source not in recordings):
        tests = [task for task in by_id if task.startswith(f"{file}::")]
        if not tests and any(task.startswith(f"{file}::") for task in recordings):
            raise _missing(file, finding, suite)
        needed += tests
    tasks = [by_id[task] for task in dict.fromkeys(needed)]
    if len({task.machine for task in tasks}) > 1 and not all(task.harbor_folder for task in tasks):
        raise InputError(
            f"{suite.path}: {finding.target} and its sources no longer share an environment, so they cannot "
            "be tried on one machine. Run `audit order` on it, or give them one with --image."
        )
    machine = by_id[finding.target].machine
    part = suite.with_tasks(
        task.model_copy(update={"machine": machine, "recordings": recordings.get(task.id, ())})
        for task in tasks
    )
    part, options = runnable(part, options, "order")
    for task in needed:
        if task in part.not_audited:
            raise _missing(task, finding, part)
    return part, options


def _missing(task: str, finding: Finding, suite: Suite) -> InputError:
    role = f"{task}, {'the target' if task == finding.target else 'a source'} of {finding.id},"
    if task in suite.excluded:
        return InputError(f"{suite.path}: {role} is excluded. {_NOTHING_IS_KNOWN} Remove its `exclude`.")
    if task in suite.not_audited:
        return InputError(f"{suite.path}: {role} cannot be run. {suite.not_audited[task]}")
    return InputError(
        f"{suite.path}: {role} is not among its tasks. {_NOTHING_IS_KNOWN} "
        "Name a suite that has it or, if it was renamed or removed, run `audit order` again."
    )
