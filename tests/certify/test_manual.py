"""The pages on certification say what the product does."""

import re
from pathlib import Path

import yaml

import auditor
from tests.certify.suites import require_limits
from tests.pages import Block, blocks_of, run_blocks

PAGE = Path(__file__).parents[2] / "docs/datasets.md"
REFERENCE = Path(__file__).parents[2] / "docs/reference/certification.md"


def test_the_commands_and_the_ci_job(tmp_path):
    first, *others = blocks_of(PAGE, "Try it on a small suite") + blocks_of(REFERENCE)
    run_blocks([first], tmp_path)
    require_limits(auditor.load_run(tmp_path / "refused"))
    run_blocks(others, tmp_path)

    (workflow,) = re.findall(r"(?s)```yaml\n(.*?)```", PAGE.read_text())
    steps = [step["run"] for step in yaml.safe_load(workflow)["jobs"]["certify"]["steps"] if "run" in step]
    commands = [step.replace(" --machine docker", "") for step in steps if "install" not in step]
    run_blocks([Block(commands, "")], tmp_path, {"GITHUB_STEP_SUMMARY": str(tmp_path / "shown.md")})
    assert "**Certified.**" in (tmp_path / "shown.md").read_text()
    assert (tmp_path / "certification/junit.xml").exists()
