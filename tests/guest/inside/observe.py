"""Run audits as a caller would, and note the caller's cgroup around them: observe.py FOLDER STEP..."""

import json
import os
import subprocess
import sys
from pathlib import Path

SUITE = str(Path(__file__).with_name("limits.toml"))
COMMANDS = {
    "demo": ["demo", "--quick"],
    "limits": ["order", SUITE, "--no-hunt"],
    "unlimited": ["rerun", str(Path(__file__).with_name("unlimited.toml")), "--trials=1"],
    "docker": ["order", SUITE, "--no-hunt", "--image=busybox"],
}


def own_cgroup():
    path = Path("/proc/self/cgroup").read_text().strip().partition("::")[2]
    folder = Path(f"/sys/fs/cgroup{path}")
    files = ("cgroup.type", "cgroup.subtree_control")
    children = sorted(child.name for child in folder.iterdir() if child.is_dir())
    return {"path": path, "children": children} | {
        name: (folder / name).read_text().strip() for name in files
    }


def use_the_api():
    import auditor

    auditor.order(auditor.load_suite(SUITE), auditor.Options(hunt=False), out="limits")


def main(folder, *steps):
    os.chdir(folder)
    before = own_cgroup()
    for step in steps:
        if step == "api":
            use_the_api()
        else:
            subprocess.run([sys.executable, "-m", "auditor", *COMMANDS[step], "--out", step])
    Path("caller.json").write_text(json.dumps({"uid": os.getuid(), "before": before, "after": own_cgroup()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
