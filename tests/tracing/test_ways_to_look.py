"""Each way of looking makes contact with the real leftover that changes its answer, there or not."""

import os
import subprocess
import sys
from pathlib import Path

from probes.tracing.contacts import LeftoverIndex
from tests import ordinary_user
from tests.machines.kinds import Driver
from tests.needs import require
from tests.tracing.driving import looks_of, run_traced
from tests.tracing.ways import FOLDERS, NO_LOOKS, PYTHON_WAYS, SHELL_WAYS


def try_ways(snapshot, ways):
    """By way: whether the leftover changed the answer, and made contact when absent and when present."""
    leave = "".join(f"cd {FOLDERS[name]}; {way.leave}\n" for name, way in ways.items())
    with Driver(snapshot) as fresh, Driver(snapshot) as used:
        assert run_traced(used, f"set -e; {leave}").exit_status == 0
        left = used.leftovers()
        results = {}
        for name, way in ways.items():
            index, key = LeftoverIndex(), f"port:{way.leftover}"
            index.add(0, left.get(key) or left[f"file:{FOLDERS[name]}/{way.leftover}"])
            absent, present = (run_traced(it, f"cd {FOLDERS[name]}; {way.look}") for it in (fresh, used))
            contacts = [bool(index.contacts(looks_of(it))) for it in (absent, present)]
            results[name] = (absent.output != present.output, *contacts)
        return results


def test_every_way_of_looking_is_seen(traced):
    ways = SHELL_WAYS | (PYTHON_WAYS if traced.has_python else {})
    ways = {name: way for name, way in ways.items() if traced.owner[0] == 0 or not way.needs_root}
    assert {name: it for name, it in try_ways(traced, ways).items() if not all(it)} == {}


def test_what_cannot_tell_makes_no_contact(traced):
    # busybox's touch first asks whether the file is there.
    ways = {name: way for name, way in NO_LOOKS.items() if traced.has_python or name != "touch"}
    assert {name: it for name, it in try_ways(traced, ways).items() if any(it)} == {}


def test_the_same_holds_without_root(tmp_path):
    require(os.geteuid() == 0, "the other tests already run without root")
    folder = Path(__file__).parent
    files = [folder / "test_ways_to_look.py", folder / "test_same_results.py"]
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "local", *files]
    done = subprocess.run([*ordinary_user.prefix(tmp_path), *pytest], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
