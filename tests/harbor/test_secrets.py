"""What Harbor's arguments give to an agent is not published."""

import random

from tests.harbor.datasets import task, write_dataset
from tests.harbor.running import harbor_environment
from tests.harbor.tasks import BASH
from tests.reports.test_secrets import assert_hidden_now_and_later, new_secret


def test_values_in_harbors_arguments(audit, tmp_path, debian_image):
    randomness = random.Random(0)
    secrets = {place: new_secret(randomness) for place in ("variable", "written", "joined")}
    talks = {"solution/solve.sh": f'{BASH}echo "I have $A and $B and $C."; touch /tmp/solved'}
    write_dataset(tmp_path / "tasks", {"talks": task(debian_image, files=talks)})
    arguments = [
        "--ae",
        "A=${GIVEN}",
        "--ae",
        f"B={secrets['written']}",
        f"--agent-env=C={secrets['joined']}",
    ]
    env = harbor_environment(tmp_path) | {"GIVEN": secrets["variable"]}
    done = audit("rerun", "tasks", "--trials=1", "--out=run", "--harness=harbor", "--", *arguments, env=env)
    (attempt,) = assert_hidden_now_and_later(audit, tmp_path / "run", secrets, done).attempts
    assert "I have *** and *** and ***." in attempt.output
