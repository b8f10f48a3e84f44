"""On the local machine, an ordinary user's task has the rights that it would have had on the host."""

import json
import os
import subprocess
import sys

from tests import ordinary_user

SCRIPTS = {
    "writes-a-read-only-file": "touch f; chmod 444 f; echo x > f",
    "reads-a-closed-file": "touch g; chmod 0 g; cat g",
    "writes-in-a-read-only-folder": "mkdir -m 555 d; touch d/f",
    "opens-its-own-file-again": "touch h; chmod 0 h; chmod 600 h; echo x > h",
    "gives-a-file-away": "touch i; chown 0 i",
    "changes-its-root": "/usr/sbin/chroot / true",
    "has-a-capability": "grep -E 'Cap(Prm|Eff|Amb):.*[1-9a-f]' /proc/self/status",
    "binds-a-low-port": "python -c \"import socket; socket.create_server(('127.0.0.1', 81))\"",
    **{
        f"may-write-{path}": f"test -w {path}" for path in ("/", "/etc", "/etc/hosts", "/usr", "/run", "/tmp")
    },
}
IDS = 'echo "$(id -u):$(id -g):$(id -un):$(touch mine; stat -c %u:%g mine)"'


def as_user(folder, *command):
    return subprocess.run(
        [*ordinary_user.prefix(folder), *command],
        cwd=folder,
        env=os.environ | {"AUDIT_SCRATCH": str(folder)},
        capture_output=True,
        text=True,
    )


def audit_as_user(folder, tasks, *arguments):
    (folder / "audit.toml").write_text(
        "".join(f"[[task]]\nid = '{name}'\ntest = {json.dumps(script)}\n" for name, script in tasks.items())
    )
    done = as_user(folder, sys.executable, "-m", "auditor", *arguments, "audit.toml", "--out=run")
    assert (folder / "run/report.json").exists(), done.stderr
    return json.loads((folder / "run/report.json").read_text())


def test_a_task_may_do_what_the_user_may_and_no_more(tmp_path):
    tasks = {name.replace("/", "-"): script for name, script in SCRIPTS.items()}
    each = "".join(f"({script}) >/dev/null 2>&1 && echo pass || echo fail\n" for script in tasks.values())
    ids, *outcomes = as_user(tmp_path, "sh", "-c", f"{IDS}\n{each}").stdout.split()
    on_host = dict(zip(tasks, outcomes, strict=True))
    assert (on_host["writes-a-read-only-file"], on_host["opens-its-own-file-again"]) == ("fail", "pass")
    report = audit_as_user(tmp_path, tasks | {"ids": f'test "$({IDS})" = {ids}'}, "rerun", "--trials=1")
    assert {attempt["task"]: attempt["outcome"] for attempt in report["attempts"]} == on_host | {
        "ids": "pass"
    }


def test_a_leak_through_closed_files_is_found_and_nothing_stays_behind(tmp_path):
    tasks = {
        "closes": "mkdir -p box && echo x > box/note && chmod 0 box/note box",
        "writes": "mkdir -p box && echo y > box/other",
    }
    report = audit_as_user(tmp_path, tasks, "order")
    (finding,) = [found for found in report["findings"] if found["target"] == "writes"]
    assert (finding["sources"], finding["status"]) == (["closes"], "confirmed")
    assert finding["resources"][0]["name"].startswith("/workspace/box")
    assert not list(tmp_path.glob("eval-auditor-*/[0-9]*"))


def test_closed_files_are_probed_read_and_written(tmp_path):
    program = """
from probes.files import Placement
from tests.machines.kinds import Driver, opened

with opened("local") as snapshot, Driver(snapshot) as first, Driver(snapshot) as second:
    first.sh("mkdir box; echo secret > box/note; chmod 0 box/note box")
    files = first.machine.capture().files
    paths = ["/workspace/box", "/workspace/box/note"]
    data = first.machine.read(paths)
    second.machine.write([Placement(path, files[path].now, data.get(path, b"")) for path in paths])
    print(second.sh("stat -c %a box; chmod 700 box; stat -c %a box/note; chmod 600 box/note; cat box/note"))
"""
    root = os.path.dirname(os.path.dirname(ordinary_user.__file__))
    done = as_user(tmp_path, "env", f"PYTHONPATH={root}", sys.executable, "-c", program)
    assert done.stdout.split() == ["0", "0", "secret"], done.stderr
