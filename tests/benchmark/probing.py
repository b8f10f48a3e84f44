"""Seconds to probe a machine after a task that changed ten files."""

import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from auditor.record.masking import Masker
from auditor.record.store import Record
from auditor.runners.watching import Originals, ResetBaseline, Watcher
from tests.machines.kinds import Driver, opened

_REPEATS, _FILES_PER_FOLDER = 15, 1000


def _making(files):
    return (
        f"for folder in $(seq {files // _FILES_PER_FOLDER}); do mkdir -p many/$folder; "
        f"for file in $(seq {_FILES_PER_FOLDER}); do echo $file > many/$folder/$file; done; done"
    )


def _probe_seconds(snapshot, leftover_files=0):
    with (
        TemporaryDirectory() as folder,
        closing(Record(Path(folder), Masker(), create=True)) as record,
        Driver(snapshot) as driver,
    ):
        watcher = Watcher(driver.machine, record, Originals(snapshot, record), has_history=False)
        driver.sh(_making(leftover_files) + "; sleep 0.1", timeout=3600)
        watcher.probe(ResetBaseline())
        samples = []
        for repeat in range(_REPEATS):
            driver.sh(f"for folder in $(seq 10); do echo changed-{repeat} > many/$folder/1; done")
            began = time.perf_counter()
            found = watcher.probe(ResetBaseline())
            samples.append(time.perf_counter() - began)
            assert len(found.left) == 10, found
        return median(samples)


def in_a_reused_lane(tasks, kind="local", **spec):
    """All the probing of one machine on which so many tasks each leave ten files."""
    with (
        opened(kind, trace=True, **spec) as snapshot,
        TemporaryDirectory() as folder,
        closing(Record(Path(folder), Masker(), create=True)) as record,
        Driver(snapshot) as driver,
    ):
        watcher = Watcher(driver.machine, record, Originals(snapshot, record), has_history=False)
        seconds = 0
        for task in range(tasks):
            script = f"for file in 0 1 2 3 4 5 6 7 8 9; do echo {task} > out-{task}-$file; done"
            driver.machine.run(driver.command(script)._replace(trace=True))
            began = time.perf_counter()
            found = watcher.probe(ResetBaseline())
            seconds += time.perf_counter() - began
            assert len(found.left) == 10, found
        return seconds


def on_a_base_of(files):
    with opened("local", setup=_making(files)) as snapshot:
        return _probe_seconds(snapshot)


def among_leftovers(files):
    with opened("local") as snapshot:
        return _probe_seconds(snapshot, files)
