"""An audit through Harbor is interrupted at seeded points, and resumed."""

import os
import shutil
from pathlib import Path

from tests.harbor.datasets import task, write_dataset
from tests.harbor.running import harbor_environment
from tests.harbor.tasks import BASH, passes_if
from tests.interrupting import check_interrupted_audit

SEED = os.environ.get("AUDIT_TEST_SEED", "0")


def test_an_environment_that_reuses_its_container(tmp_path, debian_image):
    tasks = {
        "leaves": task(debian_image, files={"solution/solve.sh": f"{BASH}touch /tmp/solved /tmp/lock"}),
        "minds": task(debian_image, files={"tests/test.sh": passes_if("[ ! -e /tmp/lock ]")}),
    }
    write_dataset(tmp_path / "tasks", tasks)
    (tmp_path / "plugins").mkdir()
    shutil.copy(Path(__file__).with_name("plugins.py"), tmp_path / "plugins/users.py")
    env = harbor_environment(tmp_path) | {"PYTHONPATH": str(tmp_path / "plugins")}
    arguments = ["tasks", "--no-hunt", "--harness=harbor", "--", "--env", "users:KeepsItsContainer"]
    check_interrupted_audit(tmp_path, arguments, f"harbor{SEED}", env)
