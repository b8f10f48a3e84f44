"""Load a suite. To list tests or a harness's tasks runs the user's code, so it happens where tasks run."""

import os
import shlex
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal

from auditor.errors import InputError
from auditor.model.suite import Suite
from auditor.suites import loading
from auditor.suites.inspect_task import read_inspect
from auditor.suites.pytest_tests import Collection, read_pytest
from auditor.suites.tracking import Track, untracked


def load_suite(
    path: str | Path | Sequence[str | Path],
    *,
    pytest: bool = False,
    image: str | None = None,
    tasks: Sequence[str] = (),
    machine: str | None = None,
    track: Track = untracked,
    harness: Literal["inspect", "harbor"] | None = None,
    harness_arguments: Sequence[str] = (),
) -> Suite:
    """Read a suite in any format, or with `pytest` make one of the tests at one path or several.

    `image` replaces the suite's own. `tasks` are ids or globs, and keep the suite's order.
    `machine` is the kind on which pytest collects; give the same to the run.
    `track` is given each long list of tasks that is read, with a label, so that it can show progress.
    With `harness`, that tool runs the tasks at `path`, and is given `harness_arguments`. So is pytest.
    """
    paths = [str(path)] if isinstance(path, str | Path) else list(map(str, path))
    if len(paths) != 1 and not (pytest and paths):
        raise InputError(f"{len(paths)} paths were given. Name one suite, or with `pytest` one path or more.")
    if pytest:
        suite = read_pytest(paths, harness_arguments, image, partial(_collect, machine))
        return loading.narrow(suite, image, tasks)
    list_tasks = partial(_list_tasks, machine, image)
    if harness == "inspect":
        return loading.narrow(read_inspect(paths[0], harness_arguments, list_tasks), image, tasks)
    return loading.load_suite(
        paths[0],
        list_tasks=list_tasks,
        image=image,
        tasks=tasks,
        track=track,
        harbor_arguments=harness_arguments if harness else None,
    )


def _list_tasks(kind: str | None, image: str | None, suite: Suite, command: str) -> str:
    from auditor.machines.choice import make_snapshot
    from auditor.machines.contract import Command
    from auditor.machines.snapshot import Site
    from auditor.machines.uploads import upload
    from probes.files import Entry, Placement

    (spec,) = loading.narrow(suite, image, ()).machines
    assert spec.harness is not None
    with (
        closing(make_snapshot(kind, spec, Site(os.urandom(6).hex(), suite.private_paths))) as snapshot,
        closing(snapshot.start({})) as machine,
    ):
        folder = machine.invocation_folder
        machine.write([Placement(folder, Entry("folder", 0o777))])
        if spec.harness.upload:
            machine.write([Placement(spec.harness.upload.target, Entry("folder", 0o777))])
            upload(machine, spec.harness.upload, snapshot.workdir, snapshot.owner)
        script = f"exec >{shlex.quote(folder)}/ids; {command}"
        done = machine.run(Command(script, snapshot.env, snapshot.workdir, spec.harness.timeout))
        listed = machine.read_folder(folder).get("ids", b"")
    if done.timed_out or done.exit_status:
        ending = "timed out" if done.timed_out else f"exited with {done.exit_status}"
        raise InputError(
            f"{suite.path}: the command that lists its tasks {ending}. Mend it, and run again. "
            f"Its output ends:\n{done.output[-3000:].decode(errors='replace').strip()}"
        )
    return listed.decode(errors="replace")


def _collect(kind: str | None, suite: Suite, listing: str) -> Collection:
    # Imported late: no other format needs a machine to be read.
    from auditor.machines.choice import make_snapshot
    from auditor.machines.snapshot import Site
    from auditor.machines.uploads import upload
    from auditor.runners.attempt import command_for
    from probes.files import Entry, Placement

    (spec,), (task,) = suite.machines, suite.tasks
    plugin = task.test.upload
    assert plugin is not None
    site = Site(os.urandom(6).hex(), suite.private_paths)
    with (
        closing(make_snapshot(kind, spec, site)) as snapshot,
        closing(snapshot.start({"task": task.id})) as machine,
    ):
        machine.write([Placement(plugin.target, Entry("folder", 0o777))])
        upload(machine, plugin, snapshot.workdir, snapshot.owner)
        done = machine.run(command_for(snapshot, task, task.test))
        found = machine.read([listing]).get(listing, b"")
    return Collection(done.exit_status, done.timed_out, done.output.decode(errors="replace"), found)
