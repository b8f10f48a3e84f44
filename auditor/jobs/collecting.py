"""Load a suite. Collecting pytest's tests imports the user's code, so that part happens in a machine."""

import os
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from auditor.suites import loading
from auditor.suites.model import Suite
from auditor.suites.pytest_tests import Collection
from auditor.suites.tracking import Track, untracked


def load_suite(
    path: str | Path,
    *,
    pytest: bool = False,
    image: str | None = None,
    tasks: Sequence[str] = (),
    machine: str | None = None,
    track: Track = untracked,
) -> Suite:
    """Read a suite in any format, or with `pytest` make one of the tests at `path`.

    `image` replaces the suite's own. `tasks` are ids or globs, and keep the suite's order.
    `machine` is the kind on which pytest collects; give the same to the run.
    `track` is given each long list of tasks that is read, with a label, so that it can show progress.
    """
    collector = partial(_collect, machine) if pytest else None
    return loading.load_suite(path, collector=collector, image=image, tasks=tasks, track=track)


def _collect(kind: str | None, suite: Suite, listing: str) -> Collection:
    # Imported late: no other format needs a machine to be read.
    from auditor.machines.choice import make_snapshot
    from auditor.machines.snapshot import Site
    from auditor.machines.uploads import upload
    from auditor.running.attempt import command_for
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
