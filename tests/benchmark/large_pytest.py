"""An audit of a generated test suite, beside a plain run of it. Both are measured in CPU time."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

FILES, TESTS_IN_A_FILE = 10, 50
_TESTS = f"""
import json, pytest, shop

@pytest.mark.parametrize("number", range({TESTS_IN_A_FILE}))
def test_orders(number):
    orders = [{{"id": each, "price": each * number}} for each in range(4000)]
    assert json.loads(json.dumps(orders)) == orders
"""
_LEAK = {
    0: "def test_target(): assert not shop.cart\n",
    FILES - 1: "def test_source(): shop.cart.append(1)\n",
}


def _cpu_seconds(command, folder, status):
    programs = Path(sys.executable).parent
    # The plug-ins that our own tests need would slow every start.
    (folder.parent / "bin").mkdir(exist_ok=True)
    bare = folder.parent / "bin/pytest"
    bare.write_text(f'#!/bin/sh\nPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec "{programs}/pytest" "$@"\n')
    bare.chmod(0o755)
    env = os.environ | {
        "PATH": f"{bare.parent}:{programs}:{os.environ['PATH']}",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == status, done.stdout + done.stderr
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def plain_and_audited(has_leak):
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        project.mkdir()
        (project / "pyproject.toml").touch()
        (project / "shop.py").write_text("cart = []\n")
        for number in range(FILES):
            (project / f"test_{number}.py").write_text(_TESTS + (_LEAK.get(number, "") if has_leak else ""))
        # The first plain run writes the bytecode.
        plain = min(_cpu_seconds(["pytest", "-q"], project, 0) for _ in range(3))
        return plain, _cpu_seconds(["audit", "order", "--pytest=.", "--out=../run"], project, int(has_leak))
