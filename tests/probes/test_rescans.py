"""A probe that looks only where traces point finds what a whole scan finds."""

import os
import random

import pytest

from probes.files import Entry, Placement
from probes.layers import Layer, LayerScanner, Touched
from probes.leftovers import changed_files
from probes.tracing.touched import FEWEST_FILES
from tests.machines.kinds import Driver, opened

SETUP = "mkdir -p a/a b; echo 1 > a/a/a; echo 2 > a/b; echo 3 > c; ln -s a/a link"
PILE = f"mkdir pile; for n in $(seq {FEWEST_FILES}); do : > pile/$n; done"
CHANGES = [
    *["echo {n} > {p}", "echo {n} >> {p}", "mkdir -p {p}", "mkdir -p {p}; echo {n} > {p}/a"] * 2,
    *("rm -rf {p}", "rm -rf {p}; mkdir {p}", "mv {p} {q}", "chmod 750 {p}", "touch -d 2001-01-01 {p}"),
    *("ln -s $PWD/{p} {q}", "ln {p} {q}", "ln {p} t; echo {n} >> t; rm t", "mkdir t; : > t/a; mv t {p}"),
    *("mv {p} t; echo {n} >> t/a; mv t {p}", "echo {n} > /dev/shm/{n}; rm /dev/shm/1*", ": > /tmp/{n}"),
]


def state(capture):
    return {path: it.now for path, it in capture.files.items()}


@pytest.fixture(scope="module")
def snapshot():
    with opened("local", trace=True, setup=SETUP) as it:
        yield it


def check_steps(snapshot, steps):
    """An untraced command makes the next probe a whole scan."""
    with Driver(snapshot) as driver:
        driver.sh(PILE)
        before = driver.machine.capture()
        for step in steps:
            if isinstance(step, str):
                driver.machine.run(driver.command(step)._replace(trace=True))
            else:
                step(driver.machine)
            quick = driver.machine.capture()
            assert changed_files(before.files, quick.files) == changed_files({**before.files}, quick.files)
            driver.sh(":")
            before = driver.machine.capture()
            assert state(quick) == state(before), step


@pytest.mark.parametrize("seed", range(3))
def test_random_changes(snapshot, seed):
    chance = random.Random(seed)

    def path():
        return "/".join(
            [chance.choice(["a", "b", "c", "link"]), *chance.choices("ab", k=chance.randrange(3))]
        )

    def script():
        return "; ".join(
            it.format(n=chance.randrange(20), p=path(), q=path()) for it in chance.choices(CHANGES, k=2)
        )

    check_steps(snapshot, [script() for _ in range(25)])


def test_changes_that_no_look_of_that_command_names(snapshot):
    def place(path, entry):
        return lambda machine: machine.write([Placement(f"{snapshot.workdir}/{path}", entry)])

    steps = [
        "ulimit -c unlimited; cd b; sh -c 'kill -SEGV $$'",
        place("new/file", Entry("file", 0o644)),
        place("new", None),
        "mkfifo in out; exec 7> log; (read x < in; echo late >&7; echo > out) &",
        "echo > in; read x < out",
    ]
    check_steps(snapshot, steps)


def test_a_rescan_passes_only_what_was_touched(tmp_path):
    upper = os.open(tmp_path, os.O_DIRECTORY)
    scanner = LayerScanner([Layer("/top", upper, None, False)], "user.opaque")
    found = scanner.scan()
    (tmp_path / "touched").touch()
    (tmp_path / "other").touch()
    assert set(scanner.rescan(Touched(["/top/touched"], []), found)) - {"/top"} == {"/top/touched"}
    os.close(upper)
