"""Each way of looking makes contact with the real leftover that changes its answer, there or not."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from auditor.model.suite import Mount
from probes.tracing.contacts import LeftoverIndex
from tests import ordinary_user
from tests.machines.kinds import Driver, opened
from tests.needs import require
from tests.tracing.driving import looks_of, run_traced
from tests.tracing.ways import FOLDERS, NO_LOOKS, PYTHON_WAYS, SHELL_WAYS

BREAK = "next-way"
# These must meet remembered paths, look at every port, or end all remembering.
ALONE = (*(name for name in SHELL_WAYS if name.endswith("meanwhile")), "table of sockets", "chroot")


def try_ways(snapshot, ways):
    """By way: whether the leftover changed the answer, and made contact when absent and when present."""
    leave = "".join(f"cd {FOLDERS[name]}; {way.leave}\n" for name, way in ways.items())
    with Driver(snapshot) as fresh, Driver(snapshot) as used:
        assert run_traced(used, f"set -e; {leave}").exit_status == 0
        left = used.leftovers()
        results = {}
        # A way's looks cannot reach another's folder or port, so most can share a command.
        together = [name for name in ways if name not in ALONE]
        for names in [together, *([name] for name in ALONE if name in ways)]:
            script = "".join(
                f"echo {BREAK}; (cd {FOLDERS[name]}; {ways[name].look}) 2>&1\n" for name in names
            )
            runs = [run_traced(driver, script) for driver in (fresh, used)]
            index = LeftoverIndex()
            for number, name in enumerate(names):
                leftover = ways[name].leftover
                index.add(number, left.get(f"port:{leftover}") or left[f"file:{FOLDERS[name]}/{leftover}"])
            absent, present = (done.output.split(BREAK.encode())[1:] for done in runs)
            contacts = [index.contacts(looks_of(done)) for done in runs]
            for number, name in enumerate(names):
                results[name] = (absent[number] != present[number], *(number in met for met in contacts))
        return results


def test_every_way_of_looking_is_seen(traced):
    ways = SHELL_WAYS | (PYTHON_WAYS if traced.has_python else {})
    ways = {name: way for name, way in ways.items() if traced.owner[0] == 0 or not way.needs_root}
    assert {name: result for name, result in try_ways(traced, ways).items() if not all(result)} == {}


def test_what_cannot_tell_makes_no_contact(traced):
    # busybox's touch first asks whether the file is there.
    ways = {name: way for name, way in NO_LOOKS.items() if traced.has_python or name != "touch"}
    assert {name: result for name, result in try_ways(traced, ways).items() if any(result)} == {}


@pytest.mark.parametrize("kind", ["local", "docker"])
def test_a_mount_behind_a_link_is_seen(kind, request):
    spec = {"image": request.getfixturevalue("debian_image")} if kind == "docker" else {}
    mounts = [Mount(target="/var/run/kept")]  # Debian's /var/run is a link
    with opened(kind, trace=True, mounts=mounts, **spec) as snapshot, Driver(snapshot) as driver:
        run_traced(driver, "echo left > /var/run/kept/f")
        index = LeftoverIndex()
        (leftover,) = [left for key, left in driver.leftovers().items() if key.endswith("/kept/f")]
        index.add(0, leftover)
        assert index.contacts(looks_of(run_traced(driver, "cat /var/run/kept/f")))


def test_the_same_holds_without_root(tmp_path):
    require(os.geteuid() == 0, "the other tests already run without root")
    folder = Path(__file__).parent
    files = [folder / "test_ways_to_look.py", folder / "test_same_results.py"]
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "local", *files]
    done = subprocess.run([*ordinary_user.prefix(tmp_path), *pytest], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
