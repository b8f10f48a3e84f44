"""The README's commands, in a copy of the project that has never been set up."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.pages import blocks_of, run_blocks

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_its_commands_work_in_a_fresh_clone(tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "*.egg-info", "audit-runs", "build"))
    blocks = blocks_of(ROOT / "README.md")
    # That one is running now.
    others = [block for block in blocks if not block.commands[0].startswith("make test")]
    assert len(others) == len(blocks) - 1
    run_blocks(others, clone, {"PATH": os.environ["PATH"], "MAKEFLAGS": ""})
    subprocess.run(["make", "--dry-run", "test"], cwd=clone, check=True, capture_output=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w-]", "", it.replace(" ", "-")) for it in headings], link
