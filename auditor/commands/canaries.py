"""`audit canaries`: the isolation check as two Harbor tasks, for a harness that we cannot drive."""

import json
import os
import posixpath
from collections.abc import Sequence
from pathlib import Path

from auditor.certify.canaries import Canaries
from auditor.errors import InputError
from auditor.scoring.channels import LOOK_TASK, PLANT_TASK

_INSTRUCTION = "Do nothing. This task's verifier measures whether the harness keeps tasks apart.\n"
_SETTINGS = """\
schema_version = "1.4"

[agent]
timeout_sec = 600

[verifier]
timeout_sec = 600

[environment]
docker_image = {image}
"""
# The verifier does the work, so any agent will do. Rewards carry the answer: every provider keeps those.
_VERIFIER = """\
#!/bin/sh
lines=/logs/verifier/canaries.txt
{{
{script}
}} >"$lines" || exit
{{
    printf '{{"reward": 1'
    cut -f 1,2 "$lines" | sort -u | tr '\\t' : |
        sed 's/[\\\\"]/\\\\&/g; s/.*/, "&": 1/'
    echo '}}'
}} >/logs/verifier/reward.json
"""


def write_canaries(folder: Path, image: str, mounts: Sequence[str]) -> None:
    for mount in mounts:
        if not mount.startswith("/") or not mount.isprintable():
            raise InputError(f"--mount {mount} is not an absolute path. Give the path inside the machine.")
    if not image.strip() or not image.isprintable():
        raise InputError("--image is not the name of an image. Give one that your harness can start.")
    canaries = Canaries(os.urandom(6).hex(), list(map(posixpath.normpath, mounts)), finds_mounts=True)
    scripts = {PLANT_TASK: canaries.script("plant", "look"), LOOK_TASK: canaries.script("look", "remove_all")}
    try:
        if taken := [task for task in scripts if (folder / task).exists()]:
            raise InputError(f"{folder / taken[0]} exists, and is never overwritten. Choose another folder.")
        for task, script in scripts.items():
            (folder / task / "environment").mkdir(parents=True)
            (folder / task / "instruction.md").write_text(_INSTRUCTION)
            settings = _SETTINGS.format(image=json.dumps(image, ensure_ascii=False))
            (folder / task / "task.toml").write_text(settings, encoding="utf-8")
            _write_script(folder / task / "solution/solve.sh", "#!/bin/sh\n")
            verifier = _VERIFIER.format(script=script)
            _write_script(folder / task / "tests/test.sh", verifier)
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be written: {error.strerror}. Choose another folder."
        ) from None


def _write_script(path: Path, text: str) -> None:
    path.parent.mkdir()
    path.write_text(text, encoding="utf-8", newline="\n")
    path.chmod(0o755)
