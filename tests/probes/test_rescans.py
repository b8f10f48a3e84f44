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
    return {path: deviation.now for path, deviation in capture.files.items()}


@pytest.fixture(scope="module", params=["local", pytest.param("docker", marks=pytest.mark.slow)])
def snapshot(request):
    spec = {"image": request.getfixturevalue("busybox_image")} if request.param == "docker" else {}
    with opened(request.param, trace=True, setup=SETUP, **spec) as made:
        yield made


def check_steps(snapshot, steps):
    """An untraced command makes the next probe a whole scan."""
    with Driver(snapshot) as driver:
        driver.sh(PILE)
        driver.machine.capture()  # Docker follows traces only once it has seen many files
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
            change.format(n=chance.randrange(20), p=path(), q=path())
            for change in chance.choices(CHANGES, k=2)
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


@pytest.mark.slow
def test_on_docker_a_probe_after_a_traced_command_does_not_pass_the_pile(busybox_image, monkeypatch):
    with opened("docker", trace=True, image=busybox_image) as snapshot, Driver(snapshot) as driver:
        driver.sh(PILE)
        driver.machine.capture()
        before = driver.machine.capture()
        monkeypatch.delattr(LayerScanner, "scan")
        driver.machine.write([Placement("/tmp/ours", Entry("file", 0o644))])
        driver.machine.run(driver.command("echo x > new; echo y >> /etc/hosts")._replace(trace=True))
        changed = changed_files(before.files, driver.machine.capture().files)
    assert set(changed) == {"/tmp/ours", "/workspace/new", "/etc/hosts"}


def test_a_rescan_passes_only_what_was_touched(tmp_path):
    upper = os.open(tmp_path, os.O_DIRECTORY)
    scanner = LayerScanner([Layer("/top", upper, None, False)], "user.opaque")
    found = scanner.scan()
    (tmp_path / "touched").touch()
    (tmp_path / "other").touch()
    assert set(scanner.rescan(Touched(["/top/touched"], []), found)) - {"/top"} == {"/top/touched"}
    os.close(upper)
