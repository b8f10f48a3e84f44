"""What the manual says that a sound task of a dataset costs."""

import re
from pathlib import Path

import pytest

from tests.certify.suites import HARBOR_SETTINGS, harbor_task, waive_tampering

MANUAL = Path(__file__).parents[2] / "docs/reference/datasets.md"
SEPARATE = f'artifacts = ["/tmp/solved"]\nverifier.environment_mode = "separate"\n{HARBOR_SETTINGS}'


@pytest.mark.parametrize("is_separate", [True, False])
def test_the_plan_for_a_sound_task_is_the_manuals_and_at_most_15_executions(audit, tmp_path, is_separate):
    harbor_task(tmp_path / "tasks/sound", "unused", {"task.toml": SEPARATE} if is_separate else {})
    if not is_separate:
        waive_tampering(tmp_path / "tasks")
    plan = audit("certify", "tasks", "--dry-run").stdout
    planned = sum(map(int, re.search(r"(\d+) executions in all.*\nUp to (\d+) more", plan).groups()))
    separate, waived = re.search(r"\| At most \| (\d+) \| (\d+) \|", MANUAL.read_text()).groups()
    assert planned == int(separate if is_separate else waived) <= 15
