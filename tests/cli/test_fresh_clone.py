"""The README's commands, in a copy of the project that has never been set up."""

import os
import shutil
import subprocess

from tests.pages import blocks_of, run_blocks
from tests.wheel import ROOT


def test_its_commands_work_in_a_fresh_clone(tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "*.egg-info", "audit-runs", "build"))
    blocks = blocks_of(ROOT / "README.md")
    # That one is running now.
    others = [block for block in blocks if not block.commands[0].startswith("make test")]
    assert len(others) == len(blocks) - 1
    run_blocks(others, clone, {"PATH": os.environ["PATH"], "MAKEFLAGS": ""})
    subprocess.run(["make", "--dry-run", "test"], cwd=clone, check=True, capture_output=True)
