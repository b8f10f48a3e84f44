"""What a killed audit through Harbor leaves in the temporary folder."""

import json
import subprocess
import sys
import time

import psutil

from tests.command import run_audit
from tests.harbor.datasets import task, write_dataset
from tests.harbor.running import harbor_environment
from tests.harnesses.test_interrupted_on_the_host import is_alive


def test_clean_removes_its_jobs_folder_and_its_copies_of_mounts(tmp_path, debian_image):
    write_dataset(tmp_path / "tasks", {"a": task(debian_image)})
    for name in ("tmp", "scratch", "cache"):
        (tmp_path / name).mkdir()
    temporary = tmp_path / "tmp"
    env = harbor_environment(tmp_path) | {
        "TMPDIR": str(temporary),
        "AUDIT_SCRATCH": str(tmp_path / "scratch"),
    }
    mounts = json.dumps([{"type": "bind", "source": str(tmp_path / "cache"), "target": "/cache"}])
    arguments = ["rerun", "tasks", "--out=run", "--harness=harbor", "--", "--mounts", mounts]
    with subprocess.Popen([sys.executable, "-m", "auditor", *arguments], cwd=tmp_path, env=env) as audit:
        while not any(temporary.glob("audit-*/output")):
            assert audit.poll() is None, "it ended before it could be killed"
            time.sleep(0.02)
        started = psutil.Process(audit.pid).children(recursive=True)
        audit.kill()
    while any(map(is_alive, started)):
        time.sleep(0.1)
    assert any(temporary.glob("audit-*/mount")) and any(temporary.glob("audit-*/plan.json"))
    # Without the engine, it leaves alone the containers of other tests' killed audits.
    run_audit(["clean"], tmp_path, env | {"DOCKER_HOST": f"unix://{tmp_path}/no-engine"})
    assert not any(temporary.glob("audit-*"))
