"""The tasks of `audit canaries` under real Harbor, and the channel table that `audit score` makes."""

import json
import shlex
import subprocess

import pytest

from auditor.scoring.channels import LABELS
from tests.harbor.running import harbor_environment
from tests.harbor.tasks import COMPOSE


@pytest.mark.parametrize("is_shared", [False, True])
def test_only_a_shared_mount_leaks(audit, tmp_path, debian_image, is_shared):
    environment = harbor_environment(tmp_path)
    advice = audit("canaries", "canaries", "--image", debian_image).stdout.splitlines()
    run, score = map(shlex.split, advice[1:])
    (tmp_path / "offline.yaml").write_text(COMPOSE)
    # Without --no-delete, Harbor removes the image that the other tests need.
    run += ["--extra-docker-compose", "offline.yaml", "--no-delete", "--yes", "--quiet"]
    shared = tmp_path / "shared"
    shared.mkdir()
    if is_shared:
        run += ["--mounts", json.dumps([{"type": "bind", "source": str(shared), "target": "/cache"}])]
    done = subprocess.run(run, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(audit(*score[1:], "--json").stdout)
    expected = dict.fromkeys(LABELS, "cleared") | ({"mount:/cache": "leaks"} if is_shared else {})
    assert {row["name"]: row["status"] for row in report["channels"]} == expected
    assert (report["infra"], report["warnings"]) == (0, [])
    assert list(shared.iterdir()) == []
