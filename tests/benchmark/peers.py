"""What an execution costs elsewhere: seconds for each, one at a time."""

import subprocess
import tempfile
import time
from pathlib import Path

from tests.benchmark.audits import SOLUTION, TEST
from tests.engine import BUSYBOX_IMAGE, DEBIAN_IMAGE
from tests.harbor.running import harbor_environment
from tests.harbor.tasks import BASH, COMPOSE, passes_if

_SCRIPT = f"{SOLUTION}; {TEST}".format(number=0)


def seconds_each(command, times, **options):
    began = time.perf_counter()
    for _ in range(times):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
    return (time.perf_counter() - began) / times


def docker_run(times):
    return seconds_each(
        ["docker", "run", "--rm", "--network=none", BUSYBOX_IMAGE, "sh", "-c", _SCRIPT], times
    )


def bare_namespaces(times):
    """The floor: new namespaces and an overlay, with no probe, record or report."""
    with tempfile.TemporaryDirectory() as folder:
        script = (
            f"mount -t tmpfs none {folder} && cd {folder} && mkdir upper work root && "
            "mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work none root && "
            'exec chroot root sh -c "$0"'
        )
        namespaces = ["unshare", "--mount", "--pid", "--net", "--ipc", "--uts", "--fork"]
        return seconds_each([*namespaces, "sh", "-c", script, _SCRIPT], times)


def harbor_trial(times):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = {
            "task.toml": f'[environment]\ndocker_image = "{DEBIAN_IMAGE}"\n',
            "instruction.md": "Write a file.",
            "environment/docker-compose.yaml": COMPOSE,
            "solution/solve.sh": BASH + SOLUTION.format(number=0),
            "tests/test.sh": passes_if(TEST.format(number=0)),
        }
        for name, text in files.items():
            (folder / "task" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "task" / name).write_text(text)
        options = {"cwd": folder, "env": harbor_environment(folder)}

        def job(trials):
            command = ["harbor", "run", "--path=task", "--agent=oracle", "--n-concurrent=1"]
            return seconds_each(
                [*command, f"--n-attempts={trials}", "--no-delete", "--yes", "--quiet"], 1, **options
            )

        job(1)  # Python compiles Harbor on its first start
        # Its own start takes seconds, and is not a trial's cost.
        seconds = (job(times + 1) - job(1)) / times
        rewards = [path.read_text().strip() for path in folder.glob("jobs/*/*/verifier/reward.txt")]
        assert rewards == ["1"] * (times + 3), rewards
        return seconds
