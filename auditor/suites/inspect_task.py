"""Make each sample of an Inspect task a task, which real Inspect runs on this host."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from auditor.errors import InputError
from auditor.model.suite import Harness, MachineSpec, Suite
from auditor.suites.harness import ListTasks, with_tasks

_DRIVER = Path(__file__).with_name("drivers") / "run_inspect.py"
_SECONDS_A_SAMPLE = 3600


def read_inspect(task: str, arguments: Sequence[str], list_tasks: ListTasks) -> Suite:
    """`task` and `arguments` are as for `inspect eval`."""
    file = Path(task.partition("@")[0])
    if file.suffix == ".py" and not file.is_file():
        raise InputError(f"{file} does not exist. Name the file of an Inspect task.")
    command = shlex.join([_python_with_inspect(), str(_DRIVER), task, *arguments])
    harness = Harness(
        kind="inspect", run=command, timeout=_SECONDS_A_SAMPLE, on="host", folder=str(Path.cwd())
    )
    suite = Suite(
        name=task.partition("@")[2] or file.stem,
        path=str(file.resolve()) if file.is_file() else task,
        protocol="reused",
        machines=(MachineSpec(harness=harness),),
        tasks=(),
    )
    concurrency, digest, *ids = list_tasks(suite, f"AUDIT_LIST=1 {command}").splitlines() or ["1", ""]
    if digest:
        harness = harness.model_copy(update={"run": f"AUDIT_SAMPLES={digest} {command}"})
    spec = MachineSpec(harness=harness, concurrency=int(concurrency))
    return with_tasks(suite.model_copy(update={"machines": (spec,)}), ids, {})


def _python_with_inspect() -> str:
    """The user's own environment comes first: it has their solver and their model's client."""
    if program := shutil.which("inspect"):
        for python in (Path(program).resolve().with_name(name) for name in ("python", "python3")):
            if python.exists():
                return str(python)
    if find_spec("inspect_ai"):
        return sys.executable
    raise InputError(
        "Inspect is not on PATH. Activate the environment that has it, or run `pip install inspect-ai`."
    )
