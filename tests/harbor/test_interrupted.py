"""An audit through Harbor is interrupted at seeded points, and resumed."""

import os
import shutil

from tests.harbor.datasets import task
from tests.harbor.running import harbor_environment
from tests.interrupting import check_interrupted_audit
from tests.suites.files import write_files

SEED = os.environ.get("AUDIT_TEST_SEED", "0")
# After two trials of the reset, those of the first two lanes fail. No resumed run may forget that.
SETTINGS = """
dataset = "tasks"
[[shared]]
name = "log"
reset = ': > rows; echo >> resets; case $(wc -l < resets) in 3|4) false ;; esac'
dump = "cat rows"
"""


def test_jobs_that_change_shared_state(tmp_path, debian_image):
    env = harbor_environment(tmp_path)
    wrapper = f'#!/bin/sh\necho job >> rows\nexec "{shutil.which("harbor")}" "$@"\n'
    (write_files(tmp_path / "bin", {"harbor": wrapper}) / "harbor").chmod(0o755)
    env["PATH"] = f"{tmp_path / 'bin'}:{env['PATH']}"
    files = {f"tasks/plain/{name}": text for name, text in task(debian_image).items()}
    files["tasks.audit.toml"] = SETTINGS

    def is_reset(folder):
        return (folder / "rows").read_text() == ""

    arguments = ["tasks", "--no-hunt", "--harness=harbor"]
    report = check_interrupted_audit(tmp_path, files, arguments, f"harbor{SEED}", env, is_reset, after=2)
    assert "fault" in report["reason_codes"]
